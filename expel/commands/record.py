"""record and feedback: an attempt that was made elsewhere, and its verdict."""

import logging

from expel.core.guidance import without_guidance
from expel.core.protocols import Pool
from expel.core.records import Task, Trajectory, Verdict, now
from expel.factories.stores import Store
from expel.factories.tasks import read_task
from expel.insights.log import InsightLog
from expel.pool import recording
from expel.settings.schema import Settings

logger = logging.getLogger(__name__)


def record(
    task: Task, attempt: object, verdict: Verdict | None, store: Store, log: InsightLog, settings: Settings
) -> Trajectory:
    """Guidance that the caller put into the task's text is no part of the task."""
    if task.instruction != (bare := without_guidance(task.instruction)):
        task = task.replace(instruction=read_task(bare, settings).instruction, id=task.id if task.has_own_id else "")
    trajectory = recording.checked(recording.recorded(task, attempt, verdict))
    store.index.adopt_embedder()
    with log.stored.transaction():
        deleted = store.pool.is_barred(trajectory)
        added = None if deleted else recording.add(trajectory, store.pool, log)
    stored = added or trajectory.replace(retired="excluded")
    if stored.retired:
        fate = "was deleted before, so it is not stored" if deleted else "is stored, but its task was withdrawn"
        cause = store.pool.withdrawn_by(stored.task) or stored.id
        logger.warning("This attempt %s. To allow it again: expel trajectories include %s", fate, cause[:8])
    return stored


def give_verdict(trajectory_id: str, verdict: Verdict, pool: Pool, log: InsightLog) -> Trajectory:
    """A verdict that agrees with the stored one keeps its feedback and its score, unless it brings its own."""
    with log.stored.transaction():
        stored = pool.get(trajectory_id)
        if stored.verdict and stored.success == verdict.success:
            score = verdict.score if "score" in verdict.model_fields_set else stored.score
            verdict = verdict.replace(score=score, feedback=verdict.feedback or stored.verdict.feedback)
        note = f"The verdict on {stored.id[:8]} was corrected."
        recording.change_verdict(stored.replace(verdict=verdict, decided=now()), pool, log, note)
        return pool.get(stored.id)
