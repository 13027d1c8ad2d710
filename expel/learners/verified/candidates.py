"""A proposed change to the list, and the list as it would be with such changes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from expel.core.insights import WORDING, Insight, Operation, Revision
from expel.core.records import Task, Trajectory
from expel.insights.state import State, fold
from expel.insights.votes import NEW_COUNT

Results = dict[str, Trajectory]
"""By a task's key, one attempt at it. A task that met an error is missing."""
UNWRITTEN = Operation(verb="ADD")


@dataclass(eq=False)
class Candidate:
    failures: list[Trajectory]
    """Those that it was written for."""
    operation: Operation = UNWRITTEN
    earlier: "Candidate | None" = None
    """The wording that this one is meant to improve on."""
    results: Results = field(default_factory=dict)
    gain: int = 0
    """The tasks that it fixed, less those that it broke."""

    @property
    def open(self) -> bool:
        return not (self.operation.rejected or self.operation.held)

    @property
    def tasks(self) -> list[Task]:
        return [failure.task for failure in self.failures]

    def reject(self, reason: str) -> None:
        self.operation = self.operation.replace(rejected=reason, delta=0)


def removal(insight: Insight) -> Operation:
    return Operation(verb="DELETE", insight=insight.id, text=insight.text, delta=-insight.count)


def flips(before: Mapping[str, Trajectory], after: Mapping[str, Trajectory]) -> tuple[list[Task], list[Task]]:
    """The tasks that were fixed, and those that were broken."""
    changed = [trial for key, trial in after.items() if key in before and trial.success != before[key].success]
    return [trial.task for trial in changed if trial.success], [trial.task for trial in changed if not trial.success]


def with_votes(operation: Operation, state: State) -> Operation:
    """Each task that a wording fixed is an upvote, and each that it broke a downvote, but only once for one insight."""
    if operation.verb not in WORDING or not (evidence := operation.evidence):
        return operation
    before = [o.evidence for o in state.verified if o.evidence and o.insight == operation.insight and not o.rejected]
    before = before if operation.verb == "EDIT" else []
    up = {*evidence.fixed}.difference(*(earlier.fixed for earlier in before))
    down = {*evidence.broken}.difference(*(earlier.broken for earlier in before))
    return operation.replace(delta=NEW_COUNT * (operation.verb == "ADD") + max(0, len(up) - len(down)))


def list_with(candidates: Iterable[Candidate], state: State) -> Sequence[Insight]:
    """In the order that it would have, so that what is verified is what is served."""
    insights, new_ids = state.insights, state.new_ids()
    for operation in (candidate.operation for candidate in candidates):
        numbered = operation.replace(insight=operation.insight or next(new_ids))
        insights = fold(insights, Revision(source="model", operations=(numbered,)))
    return insights
