"""How often each lesson's mistake was made before and after the lesson was added. Nothing is tried or controlled."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

from expel.core.insights import WORDING, Insight
from expel.core.records import Record, Step, Text, Trajectory
from expel.core.text import plural
from expel.insights.log import InsightLog
from expel.messages.steps import firings
from expel.triggers.matcher import on_task
from expel.triggers.passage import Passage
from expel.triggers.phrases import Phrase

_IDLE_REQUESTS, _IGNORED = 30, 3
_ADVICE = {
    "retire": "It has never fired. To retire it: expel insights remove {}",
    "reword": "It seems to be ignored. To reword it: expel insights edit {} TEXT",
}


class Share(Record):
    mistakes: int | None
    """The requests in which the mistake was made. None if there is no phrase to tell it by."""
    requests: int


class Observation(Record):
    id: str
    text: Text
    before: Share
    after: Share
    """Since it got its present wording."""
    fired: int | None
    """The later requests in which its trigger holds. None if it has no trigger."""
    proposal: Literal["retire", "reword"] | None

    def __str__(self) -> str:
        before, after, later = self.before, self.after, plural(self.after.requests, "later request")
        counts = (
            f"Mistake in {before.mistakes} of {before.requests:,} earlier requests, and {after.mistakes} of {later}."
        )
        lines = [f"{self.id}: {self.text}", *[counts] * (after.mistakes is not None)]
        lines += [f"Its trigger fired in {self.fired} of {later}."] * (self.fired is not None)
        return "\n    ".join([*lines, *([_ADVICE[self.proposal].format(self.id)] if self.proposal else [])])


def observe(log: InsightLog, trajectories: Iterable[Trajectory]) -> list[Observation]:
    state = log.state()
    insights = state.served()
    since = {one.id: log.stored.revisions(state.worded[one.id] - 1, 1)[0].created for one in insights}
    worded = {
        one.id: [o for r in log.stored.about(one.id) for o in r.applied if o.insight == one.id and o.verb in WORDING]
        for one in insights
    }
    mistakes = {name: next((o.mistake for o in reversed(own) if o.mistake), ()) for name, own in worded.items()}
    counts = {one.id: Counter[str]() for one in insights}
    for trajectory in trajectories if insights else ():
        for insight in insights:
            wrong = makes_mistake(mistakes[insight.id], trajectory.steps)
            if trajectory.created < since[insight.id]:
                counts[insight.id].update(earlier=1, before=bool(wrong))
                continue
            shown = _first_shown(insight, trajectory)
            ignored = shown is not None and any(step > shown for step in wrong)
            counts[insight.id].update(later=1, after=bool(wrong), fired=shown is not None, ignored=ignored)
    return [
        Observation(
            id=one.id,
            text=one.text,
            before=Share(mistakes=own["before"] if mistakes[one.id] else None, requests=own["earlier"]),
            after=Share(mistakes=own["after"] if mistakes[one.id] else None, requests=own["later"]),
            fired=own["fired"] if one.trigger else None,
            proposal=_proposal(one, own),
        )
        for one, own in zip(insights, counts.values(), strict=True)
    ]


def makes_mistake(phrases: Sequence[str], steps: Sequence[Step]) -> list[int]:
    """The steps with one of the phrases, as whole words, in their action or error. A file that names it is none."""
    patterns = [*map(_whole_words, phrases)]
    texts = (f"{step.action}\n{step.observation}" if step.outcome else step.action for step in steps)
    passages = map(Passage, texts) if patterns else ()
    return [n for n, passage in enumerate(passages) if any(True for one in patterns for _ in one.matches(passage))]


@lru_cache(maxsize=1024)
def _whole_words(phrase: str) -> Phrase:
    return Phrase(f"... {phrase} ...")


def _first_shown(insight: Insight, trajectory: Trajectory) -> int | None:
    """The step after which the agent had it. That is -1 if it had it from the start."""
    if insight.trigger and insight.trigger.at_a_step:
        return next(iter(firings(insight.trigger, trajectory)), None)
    phrases = insight.trigger.task if insight.trigger else ()
    return -1 if not phrases or on_task(phrases, Passage(trajectory.task.instruction)) is not None else None


def _proposal(insight: Insight, counts: Counter[str]) -> Literal["retire", "reword"] | None:
    """A lesson is ignored if its mistake is still half as common, or follows half of its firings."""
    usual = 1 if insight.trigger else counts["before"] / max(1, counts["earlier"])
    if counts["ignored"] >= max(_IGNORED, usual * counts["fired"] / 2):
        return "reword"
    return "retire" if counts["later"] >= _IDLE_REQUESTS and not (counts["fired"] or insight.pinned) else None
