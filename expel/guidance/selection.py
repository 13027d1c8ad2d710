"""Which insights of the list one task is shown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from expel.core.insights import Insight
from expel.core.protocols import Index, Pool
from expel.core.records import Task
from expel.insights.state import State
from expel.triggers.matcher import on_task
from expel.triggers.passage import Passage
from expel.triggers.phrases import filled


@dataclass(frozen=True)
class InsightSelector:
    state: State
    find_cues: Callable[[], Mapping[str, Sequence[str]]]
    index: Index
    k: int | None

    def __call__(self, task: Task, insights: Sequence[Insight]) -> Sequence[Insight]:
        """The pinned ones, those whose trigger suits the task, and the `k` that fixed the tasks most like it.

        They keep the list's order.
        """
        others = [insight for insight in insights if not (insight.pinned or insight.trigger)]
        if self.k is not None and len(others) > self.k:
            best = self.by_fit(task, others)[: self.k]
            insights = [insight for insight in insights if insight.pinned or insight.trigger or insight in best]
        return list(suited(insights, task))

    def by_fit(self, task: Task, insights: Sequence[Insight]) -> list[Insight]:
        """The best first. An insight goes by the tasks that it fixed, or without those by its own text."""
        cues = [self.cues.get(insight.text) or [insight.text] for insight in insights]
        fits = dict(zip(insights, self.index.closeness(task.instruction, cues), strict=True))
        return sorted(insights, key=lambda insight: -fits[insight])

    def unlearned(self, insights: Sequence[Insight]) -> list[Insight]:
        """Without the verified learner's, unless a person has pinned them."""
        return [insight for insight in insights if not self.state.learner_owns(insight)]

    @cached_property
    def cues(self) -> Mapping[str, Sequence[str]]:
        return self.find_cues()


def suited(insights: Sequence[Insight], task: Task) -> Iterator[Insight]:
    """One whose trigger is on the task alone becomes a plain insight of this task, with its values filled in."""
    passage = Passage(task.instruction if any(one.trigger and one.trigger.task for one in insights) else "")
    for insight in insights:
        if not (insight.trigger and insight.trigger.task):
            yield insight
        elif (values := on_task(insight.trigger.task, passage)) is not None:
            opens = not insight.trigger.at_a_step
            yield insight.replace(text=filled(insight.text, values), trigger=None) if opens else insight


def fixed_tasks(state: State, pool: Pool) -> dict[str, list[str]]:
    """By an insight's text, the instructions of the tasks that it fixed, but for those that a person withdrew."""

    def cues(trajectory_ids: Sequence[str]) -> list[str]:
        found = filter(None, map(pool.find, trajectory_ids))
        return [one.task.instruction for one in found if not pool.withdrawn_by(one.task)]

    return {insight.text: cues(found.fixed) for insight in state.insights if (found := state.evidence(insight))}
