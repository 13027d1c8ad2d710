"""The two attempts that show what a tested change did to one training task."""

from collections.abc import Sequence

from expel.core.insights import Revision
from expel.core.records import Trajectory


def gain(old: Trajectory, new: Trajectory) -> float:
    return (new.score - old.score) or bool(new.success) - bool(old.success)


def without_and_with(
    attempts: Sequence[Trajectory], revisions: Sequence[Revision], *, fixed: bool
) -> tuple[Trajectory, Trajectory] | None:
    """Of a task's attempts, the two that differ in this direction and whose lists are the most alike.

    `revisions` end with the change. A candidate has no id while it is tried, so it is known by the round: the attempt
    with it came after all that was logged before that round.
    """
    attempts = [one for one in attempts if one.created <= revisions[-1].created]
    last = max((one.created for one in attempts), default=revisions[-1].created)
    since = max((one.created for one in revisions if one.created < last), default=None)
    adds = revisions[-1].operations[0].verb == "ADD"

    def distance(pair: tuple[Trajectory, Trajectory]) -> tuple[bool, int, float]:
        old, new = ({*one.given.insights} for one in pair)
        return adds and not old < new, len(old ^ new), -pair[1].created.timestamp()

    recent = [one for one in attempts if not since or one.created > since]
    pairs = [(old, new) for old in attempts for new in recent if gain(old, new) * (1 if fixed else -1) > 0]
    return min(pairs, key=distance, default=None)
