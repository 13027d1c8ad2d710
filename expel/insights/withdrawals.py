"""Flags the insights that were written from a withdrawn trajectory, and suspends those that have no other source."""

from collections.abc import Iterable, Sequence
from math import inf

from expel.core.insights import WORDING, Operation, Revision
from expel.core.text import some
from expel.insights import provenance, versions
from expel.insights.log import InsightLog

WITHDRAWN = "rests on a withdrawn answer"
SUSPENDED = "kept out of guidance until you confirm it"


def flag_sources(trajectory_ids: Iterable[str], log: InsightLog, note: str, until: float = inf) -> list[str]:
    """Gives the ids of the listed insights that were worded from these trajectories, last by version `until`.

    One that has left the list is marked too, since a rollback may bring it back.
    """
    with log.stored.transaction():
        state, withdrawn = log.state(), {*trajectory_ids}
        citing = log.stored.citing(withdrawn) if state.worded else []
        worded = {str(o.insight): None for revision in citing for o in revision.applied if o.verb in WORDING}
        resting = [name for name in worded if state.worded[name] <= until]
        operations, lost = list[Operation](), set[str]()
        for name in resting:
            if new := (standing := _standing_sources(provenance.history(log.stored, name), log)) & withdrawn:
                operations.append(Operation(verb="SUSPEND" if new == standing else "FLAG", insight=name))
                lost |= new
        if operations:
            origin = {"trajectories": sorted(lost), "order": [insight.id for insight in state.insights]}
            log.revise(lambda state: operations, source="withdrawal", note=note, **origin)
    return [insight.id for insight in state.insights if insight.id in resting]


def unflag_sources(trajectory_ids: Iterable[str], log: InsightLog) -> None:
    """Takes back the withdrawals that concerned these trajectories alone."""
    restored, undone = {*trajectory_ids}, log.stored.undone()
    for revision in log.stored.citing(restored):
        if revision.source == "withdrawal" and revision.version not in undone and {*revision.trajectories} <= restored:
            versions.undo(log, revision.version)


def advice(flagged: Iterable[str]) -> list[str]:
    """One line, or none."""
    check = (
        f"Check {some(listed := sorted(flagged), 12)} with `expel insights show`: they were learned from what was "
        "withdrawn. Any that has no other source is kept out of guidance until you upvote or edit it."
    )
    return [check] * bool(listed)


def _standing_sources(history: Sequence[Revision], log: InsightLog) -> set[str]:
    """The trajectories that were shown to whoever wrote or backed an insight, but for those already withdrawn."""
    sources, undone = set[str](), log.stored.undone()
    for revision in history:
        if revision.source == "withdrawal":
            sources -= set() if revision.version in undone else {*revision.trajectories}
        elif any(o.verb in (*WORDING, "UPVOTE") and (o.repeats or not o.rejected) for o in revision.operations):
            sources |= {*revision.trajectories}
    return sources
