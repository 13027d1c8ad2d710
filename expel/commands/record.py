"""record and feedback: an attempt that was made elsewhere, and its verdict."""

from expel.core.guidance import without_guidance
from expel.core.protocols import Pool
from expel.core.records import Task, Trajectory, Verdict
from expel.factories.stores import Store
from expel.factories.tasks import read_task
from expel.insights.log import InsightLog
from expel.insights.withdrawals import flag_if_overturned, flag_sources
from expel.learning import recording
from expel.settings.schema import Settings


def record(
    task: Task, attempt: object, verdict: Verdict | None, store: Store, log: InsightLog, settings: Settings
) -> Trajectory:
    """Guidance that the caller put into the task's text is no part of the task."""
    if task.instruction != (bare := without_guidance(task.instruction)):
        task = task.replace(instruction=read_task(bare, settings).instruction, id=task.id if task.has_own_id else "")
    trajectory = recording.recorded(task, attempt, verdict)
    store.index.adopt_embedder()
    stored = recording.add(trajectory, store.pool) or trajectory
    flag_if_overturned(stored, store.pool, log)
    return stored


def give_verdict(trajectory_id: str, verdict: Verdict, pool: Pool, log: InsightLog) -> Trajectory:
    """A verdict that agrees with the stored one keeps its feedback, unless it brings its own."""
    with log.stored.transaction():
        stored = pool.get(trajectory_id)
        if stored.verdict and stored.success == verdict.success and not verdict.feedback:
            verdict = verdict.replace(feedback=stored.verdict.feedback)
        if stored.verdict and stored.success != verdict.success:
            flag_sources([stored.id], pool, log, f"The verdict on {stored.id[:8]} was corrected.")
        return pool.amend(stored.replace(verdict=verdict))
