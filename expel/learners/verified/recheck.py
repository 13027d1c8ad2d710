"""Whether each verified insight still earns its place: the tasks that it fixed are tried with it and without it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from expel.core.insights import Insight
from expel.core.records import Record, Task
from expel.core.reports import Report
from expel.core.text import estimate_tokens, plural
from expel.insights.state import State
from expel.learners.verified.candidates import changes
from expel.learners.verified.runs import Runs

TASKS = 8


class Earning(Record):
    id: str
    text: str
    tokens: int
    tried: int
    solved_with: int
    solved_without: int
    earns: bool | None
    """None if it could not be tried: it was never verified, or its tasks are gone."""


class Recheck(Report):
    run_name: ClassVar[str] = "recheck"
    insights: tuple[Earning, ...] = ()
    pruned: tuple[str, ...] = ()

    def conclusion(self) -> str:
        earning, idle, untried = (sum(one.earns is fate for one in self.insights) for fate in (True, False, None))
        saved = plural(sum(one.tokens for one in self.insights if one.earns is False), "token")
        rest = f" {untried:,} could not be tried, for which there is `expel insights audit`." * bool(untried)
        return f"{earning:,} of {plural(earning + idle, 'insight')} still fix tasks. The others cost {saved}.{rest}"


async def recheck(
    suspects: Sequence[Insight], state: State, tasks: Mapping[str, Task], runs: Runs, most: int = TASKS
) -> list[Earning]:
    """`tasks` go by their ids in evidence. The last is tried first, and one that is idle stays out for the rest.

    So of two insights that do the same work, one is found to earn its place.
    """
    listed, found = state.served(), []
    for insight in reversed(suspects):
        evidence, others = state.evidence(insight), [other for other in listed if other.id != insight.id]
        own = [tasks[name] for name in (evidence.fixed if evidence else ()) if name in tasks][:most]
        whole, without = await runs.each([(own, state.served()), (own, others)])
        earns = sum(changes(without, whole).values()) > 0 if own and len(whole) == len(without) == len(own) else None
        listed = others if earns is False else listed
        with_it, without_it = (sum(bool(trial.success) for trial in arm.values()) for arm in (whole, without))
        about = {"id": insight.id, "text": insight.text, "tokens": estimate_tokens(insight.text), "tried": len(own)}
        found.append(
            Earning.model_validate(about | {"solved_with": with_it, "solved_without": without_it, "earns": earns})
        )
    return found[::-1]
