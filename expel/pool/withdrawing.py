"""A person takes work out of the pool, by excluding or deleting it, or lets it back in."""

from collections.abc import Sequence

from expel.core import standing
from expel.core.protocols import Pool, SkillStore
from expel.core.records import Task, Trajectory
from expel.core.text import plural, some
from expel.insights import provenance
from expel.insights.log import InsightLog
from expel.insights.withdrawals import flag_sources, unflag_sources
from expel.pool.reports import Deletion


def exclude(trajectory: Trajectory, pool: Pool, log: InsightLog, skills: SkillStore) -> None:
    covered = {*pool.withdraw(trajectory)}
    flag_sources(covered, log, f"The task of {trajectory.id[:8]} was excluded.")
    _retire_skills(covered, pool, skills)


def include(trajectory_id: str, pool: Pool, log: InsightLog) -> None:
    restored = pool.restore(trajectory_id)
    redone = (trial.id for name in restored for trial in pool.siblings(name))
    unflag_sources({*restored, *redone}, log)


def bar(doomed: Sequence[Trajectory], pool: Pool, log: InsightLog, skills: SkillStore, *, aged: bool) -> None:
    """Comes before the erasing, so that a crash between the two leaves nothing served."""
    ids, covered = {trajectory.id for trajectory in doomed}, set[str]()
    with log.stored.transaction():
        for trajectory in doomed:
            pool.bar(trajectory, at_any_date=not aged)
            if trajectory.id not in covered and not _spares_its_task(trajectory, ids, pool, aged=aged):
                covered.update(pool.withdraw(trajectory))
        if not aged:
            flag_sources(covered | ids, log, f"{plural(len(ids), 'trajectory was', 'trajectories were')} deleted.")
            _retire_skills(covered | ids, pool, skills)


def what_is_left(doomed: Sequence[Trajectory], pool: Pool, log: InsightLog) -> Deletion:
    state, ids = log.state(), {trajectory.id: None for trajectory in doomed}
    touched = {operation.insight: None for revision in log.stored.citing(ids) for operation in revision.operations}
    return Deletion(
        deleted=tuple(ids),
        insights=[state.find(name) or provenance.as_removed(name, log.stored.about(name)) for name in touched if name],
        changes=[change.id for change in state.waiting if not ids.keys().isdisjoint(change.trajectories)],
        others=sorted({name for trajectory in doomed for name in _others(trajectory, pool)} - ids.keys()),
    )


def without_withdrawn(tasks: Sequence[Task], pool: Pool) -> tuple[list[Task], list[str]]:
    """The tasks that may be learned from, and a note on the others."""
    causes = {task.key: cause[:8] for task in tasks if (cause := pool.withdrawn_by(task))}
    note = (
        f"Skipped {plural(len(causes), 'task')} that a person deleted or excluded. To allow them again: "
        f"expel trajectories include {some(sorted({*causes.values()}), 12).replace(',', '')}"
    )
    return [task for task in tasks if task.key not in causes], [note] * bool(causes)


def _retire_skills(withdrawn: set[str], pool: Pool, skills: SkillStore) -> None:
    """Those that have just lost the last of the trajectories that they were written from."""
    for skill in skills.current():
        if not skill.retired and not withdrawn.isdisjoint(skill.trajectories):
            others = filter(None, map(pool.find, {*skill.trajectories} - withdrawn))
            if all(one.retired == "excluded" for one in others):
                skills.save(skill.replace(retired="All that it was learned from was deleted or excluded."))


def _spares_its_task(doomed: Trajectory, deleted: set[str], pool: Pool, *, aged: bool) -> bool:
    """A task goes on if it keeps a success with other work. It needs only some attempt, after an old or failed one."""
    others = _others(doomed, pool) - deleted
    if aged:
        return bool(others)
    kept = [one for one in map(pool.find, others) if one and one.success]
    if standing.record_marks(doomed)[0] in {standing.record_marks(one)[0] for one in kept}:
        return False
    return bool(kept or (others and doomed.success is False))


def _others(trajectory: Trajectory, pool: Pool) -> set[str]:
    by_id = pool.siblings(trajectory.id) if trajectory.attempt.is_conversation else ()
    return {*pool.alike(trajectory.task), *(trial.id for trial in by_id)}
