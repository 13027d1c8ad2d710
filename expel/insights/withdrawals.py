"""Flags the insights that were written from an answer that has since been withdrawn."""

from collections.abc import Iterable
from math import inf

from expel.core.insights import WORDING, Operation
from expel.core.protocols import Pool
from expel.core.records import Trajectory
from expel.core.text import some
from expel.insights.log import InsightLog

WITHDRAWN = "rests on a withdrawn answer"


def flag_sources(
    trajectory_ids: Iterable[str], pool: Pool, log: InsightLog, note: str, until: float = inf
) -> list[str]:
    """The ids of the listed insights that were last worded, by version `until`, from trials of these tasks."""
    with log.stored.transaction():
        state = log.state()
        trials = {trial.id for name in trajectory_ids for trial in pool.siblings(name)} if state.insights else set()
        citing = (revision for name in trials for revision in log.stored.citing(name))
        worded = {o.insight for revision in citing for o in revision.applied if o.verb in WORDING}
        resting = [
            insight.id for insight in state.insights if insight.id in worded and state.worded[insight.id] <= until
        ]
        if new := [Operation(verb="FLAG", insight=name) for name in resting if name not in state.flagged]:
            log.revise(lambda state: new, source="regrade", note=note, order=[i.id for i in state.insights])
    return resting


def flag_if_overturned(trajectory: Trajectory, pool: Pool, log: InsightLog) -> None:
    """A failure that repeats a stored success word for word corrects that success."""
    earlier = pool.siblings(trajectory.id) if trajectory.outcome == "failed" else ()
    if any(trial.success and trial.attempt == trajectory.attempt for trial in earlier):
        flag_sources([trajectory.id], pool, log, f"A success was recorded again as the failure {trajectory.id[:8]}.")


def advice(flagged: Iterable[str]) -> list[str]:
    """One line, or none."""
    check = f"Check {some(listed := sorted(flagged), 12)} with `expel insights show`: they were learned from the old"
    return [f"{check} verdicts, and stay flagged until you upvote, edit or remove them."] * bool(listed)
