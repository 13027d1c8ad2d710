"""A proposed change to the list, and the list as it would be with such changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from expel.core.insights import WORDING, Insight, Operation, Revision
from expel.core.records import Task, Trajectory
from expel.insights.contrast import gain
from expel.insights.state import State, fold
from expel.insights.votes import NEW_COUNT
from expel.learners.verified import moments


@dataclass(eq=False)
class Candidate:
    operation: Operation
    failures: list[Trajectory]
    """Those that it was written for."""
    claims: bool = True
    """False if the writer did not say which of the `failures` it is for."""
    mistake: Sequence[str] = ()
    """Phrases of the step that should no longer follow its trigger."""
    replaces: Insight | None = None
    """The insight that it edits or removes."""
    broken: list[Trajectory] = field(default_factory=list)

    @property
    def open(self) -> bool:
        return not (self.operation.rejected or self.operation.held)

    @property
    def tasks(self) -> list[Task]:
        return [failure.task for failure in self.failures]

    def reaches(self, trial: Trajectory) -> bool:
        """Whether it could have changed this attempt."""
        return any(moments.reaches(lesson, trial) for lesson in (self.operation, self.replaces) if lesson)

    def reject(self, reason: str) -> None:
        self.operation = self.operation.replace(rejected=reason, delta=0)


def removal(insight: Insight) -> Operation:
    return Operation(verb="DELETE", insight=insight.id, delta=-insight.count, **dict(insight.lesson))


def changes(before: Mapping[str, Trajectory], after: Mapping[str, Trajectory]) -> dict[str, float]:
    """By the key of each task that did better or worse, the change in its score."""
    moved = {key: gain(before[key], trial) for key, trial in after.items() if key in before}
    return {key: change for key, change in moved.items() if change}


def with_votes(operation: Operation, state: State) -> Operation:
    """Each task that a wording fixed is an upvote, and each that it broke a downvote, but only once for one insight."""
    if operation.verb not in WORDING or not (evidence := operation.evidence):
        return operation
    before = [o.evidence for o in state.verified if o.evidence and o.insight == operation.insight and not o.rejected]
    before = before if operation.verb == "EDIT" else []
    up = {*evidence.fixed}.difference(*(earlier.fixed for earlier in before))
    down = {*evidence.broken}.difference(*(earlier.broken for earlier in before))
    return operation.replace(delta=NEW_COUNT * (operation.verb == "ADD") + max(0, len(up) - len(down)))


def list_with(candidates: Sequence[Candidate], state: State) -> list[Insight]:
    """The list is logged in this order too, so that what is verified is what is served.

    A new insight stands where it would if it fixed all its failures. The order of those with a trigger decides which
    are shown when several fire. New ones come first, in their writer's order, since they are for what the old missed.
    """
    new_ids = state.new_ids()
    operations = [one.operation.replace(insight=one.operation.insight or next(new_ids)) for one in candidates]
    order = dict.fromkeys([*(insight.id for insight in state.insights), *(str(o.insight) for o in operations)])
    listed = fold(state.insights, Revision(source="model", operations=tuple(operations), order=tuple(order)))
    counts = {insight.id: insight.count for insight in state.insights}
    hoped = {o.insight: NEW_COUNT + len(one.failures) for o, one in zip(operations, candidates, strict=True)}
    places = {i.id: i.id in counts if i.trigger else -counts.get(i.id, hoped.get(i.id, 0)) for i in listed}
    return sorted(listed, key=lambda insight: (not insight.pinned, places[insight.id]))


def texts(insights: Sequence[Insight]) -> tuple[str, ...]:
    """Equal for two lists that tell the agent the same."""
    return tuple(insight.model_dump_json(exclude={"id", "count"}) for insight in insights)
