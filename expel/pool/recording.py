"""Work that was done elsewhere: it joins the pool, gets its verdict, or leaves again."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from uuid import uuid4

from expel.core import standing
from expel.core.calling import call
from expel.core.errors import InputError, Undecided
from expel.core.protocols import Evaluator, Log, Pool
from expel.core.records import Task, Trajectory, Verdict
from expel.core.text import canonical, digest
from expel.insights import versions
from expel.insights.log import InsightLog
from expel.insights.withdrawals import flag_sources
from expel.io import limits
from expel.journal import scope
from expel.messages.chat_logs import opening_of, task_and_attempt
from expel.messages.coercion import as_attempt, as_verdict
from expel.messages.formats import events, history
from expel.pool.reports import ImportReport, JudgeReport, Rejection
from expel.runners.concurrent import Runner
from expel.tasks.log_fields import LogFields
from expel.tasks.log_files import Entry, read_log
from expel.tasks.logs import Logged, read_record, unjudged_id

_PER_COMMIT = 200


def add(trajectory: Trajectory, pool: Pool, log: InsightLog, *, renumber: bool = True) -> Trajectory | None:
    """None if it is stored already. A failure that gives a reason or corrects a success is a person's verdict."""
    if trajectory.verdict is None or trajectory.verdict.success or not trajectory.recorded:
        return pool.add(trajectory, renumber=renumber)
    with log.stored.transaction():
        valid = standing.valid_successes(pool.contenders(trajectory.task))
        corrected = [success for success in valid if standing.corrects(trajectory, success)]
        if corrected or trajectory.verdict.feedback:
            trajectory = trajectory.replace(decided=trajectory.decided or trajectory.created)
        if (stored := pool.add(trajectory, renumber=renumber)) and corrected:
            note = f"A success was recorded again as the failure {stored.id[:8]}."
            flag_sources(_overturned(valid, stored.task, pool), log, note)
        return stored


def change_verdict(judged: Trajectory, pool: Pool, log: InsightLog, note: str, grader: str = "") -> list[str]:
    """Saves a stored trajectory's new verdict, and gives the ids of the insights that rested on the old one."""
    with log.stored.transaction():
        before, valid = pool.get(judged.id), standing.valid_successes(pool.contenders(judged.task))
        pool.amend(judged, grader)
        changed = [judged.id] if before.verdict and before.success != judged.success else []
        withdrawn = [*changed, *_overturned(valid, judged.task, pool)]
        return flag_sources(withdrawn, log, note) if withdrawn else []


def restore_verdict(stored: Trajectory, pool: Pool, log: InsightLog) -> None:
    """The insights that the correction flagged are cleared again, unless more was made of the trajectory since."""
    restored = stored.replace(verdict=stored.earlier_verdicts[-1])
    since = [one for one in log.stored.citing([stored.id]) if one.created >= (stored.decided or stored.created)]
    if stored.retired or any(revision.source != "withdrawal" for revision in since):
        change_verdict(restored, pool, log, f"The correction of {stored.id[:8]} was taken back.")
        return
    pool.amend(restored)
    for version in {revision.version for revision in since} - log.stored.undone():
        versions.undo(log, version)


def _overturned(valid_before: Sequence[Trajectory], task: Task, pool: Pool) -> list[str]:
    """The ids of the successes that are no longer valid. If their answer is gone, those of all the task's attempts."""
    valid = standing.valid_successes(pool.contenders(task))
    lost = [one for one in valid_before if one.id not in {success.id for success in valid}]
    answer_is_gone = {one.answer for one in lost} - {success.answer for success in valid}
    kept = {success.id for success in valid}
    return [name for name in pool.alike(task) if name not in kept] if answer_is_gone else [one.id for one in lost]


def checked(trajectory: Trajectory) -> Trajectory:
    limits.check_size(len(trajectory.model_dump_json()), limits.RECORD_BYTES, "The trajectory")
    return trajectory


def recorded(task: Task, work: object, verdict: Verdict | None) -> Trajectory:
    """A task that only repeats how a conversation opened gives way to all that the user went on to ask."""
    attempt = as_attempt(work, task.instruction)
    conversation = events(history(work) or ()) if attempt.users_words else []
    if any(canonical(task.instruction) == canonical(step.observation) for step in opening_of(conversation)):
        asked, whole = task_and_attempt(conversation)
        task = task.replace(instruction=asked, id=task.id if task.has_own_id else "")
        attempt = attempt.replace(steps=whole.steps)
    return Trajectory(id=digest(uuid4().hex), task=task, attempt=attempt, verdict=verdict, recorded=True)


def import_log(entries: Iterable[Entry], fields: LogFields, pool: Pool | None, log: InsightLog | None) -> ImportReport:
    """Commits as it goes. What an interrupted import stored counts as duplicates the next time.

    Without a `log` nothing is stored, and without a `pool` nothing is known to be there.
    """
    rejected: list[Rejection] = []
    counts, seen, tasks, first = Counter[str](), set[str](), set[str](), None
    valid = _valid(entries, fields, rejected)
    while chunk := _next_chunk(valid):
        first = first or chunk[0].trajectory
        with log.stored.transaction() if log else nullcontext():
            for logged in chunk:
                trajectory, numbered, _ = logged
                task, deleted = trajectory.task, bool(pool and was_deleted(logged, pool))
                if deleted or trajectory.id in seen or (pool and stored_id(logged, pool)):
                    counts.update(duplicates=1, deleted=deleted)
                    continue
                counts.update(imported=1, waiting=trajectory.verdict is None)
                tasks.add(task.id if trajectory.attempt.is_conversation else task.key)
                if pool and log:
                    stored = add(trajectory, pool, log, renumber=not numbered)
                    counts.update(excluded=bool(stored and stored.retired == "excluded"))
                else:
                    seen.add(trajectory.id)
    return ImportReport(
        **{name: counts[name] for name in ("imported", "duplicates", "waiting", "deleted", "excluded")},
        rejected=sorted(rejected, key=lambda rejection: rejection.line),
        tasks=len(tasks),
        notes=fields.notes(),
        dry_run=not log,
        first=None if log else first,
    )


def stored_id(logged: Logged, pool: Pool) -> str | None:
    return next((one.id for one in (logged.trajectory, logged.verbatim) if one and pool.has(one.id)), None)


def was_deleted(logged: Logged, pool: Pool) -> bool:
    """A store of format 5 kept only the id of what it deleted, and a log's line gets another id with its verdict."""
    readings = filter(None, (logged.trajectory, logged.verbatim))
    barred = any(pool.is_barred(one, unjudged_id(one, numbered=logged.numbered)) for one in readings)
    return barred and not stored_id(logged, pool)


def read_whole(path: Path, pass_score: float | None = None, pool: Pool | None = None) -> list[Trajectory]:
    """Without storing them. A bad record is an error. A `pool` leaves out what it withdrew, and gives its copies."""
    rejected: list[Rejection] = []
    trajectories = [
        pool.get(stored) if pool and (stored := stored_id(logged, pool)) else logged.trajectory
        for logged in _valid(read_log(path), LogFields({}, pass_score), rejected)
        if not (pool and (was_deleted(logged, pool) or pool.withdrawn_by(logged.trajectory.task)))
    ]
    if rejected:
        raise InputError(f"{path}, line {rejected[0].line}: {rejected[0].reason}")
    return trajectories


async def verdict_on(trajectory: Trajectory, evaluator: Evaluator) -> Verdict | None:
    """None if a judge could not tell."""
    try:
        with scope.at(trajectory.id):
            return as_verdict(await call(evaluator, trajectory.task, trajectory.attempt))
    except Undecided:
        return None


async def judge_waiting(
    waiting: Sequence[Trajectory],
    evaluator: Evaluator,
    pool: Pool,
    log: Log,
    run: Runner,
    grader: Callable[[Task], str],
) -> JudgeReport:
    """A verdict is dropped if feedback came first, or the conversation went on meanwhile."""
    verdicts: list[Verdict | None] = []

    async def judge(trajectory: Trajectory) -> None:
        if (verdict := await verdict_on(trajectory, evaluator)) is None:
            verdicts.append(None)
            return
        with log.transaction():
            if pool.find(trajectory.id) == trajectory:
                by = "" if verdict.judge else grader(trajectory.task)
                verdicts.append(pool.amend(trajectory.replace(verdict=verdict), by).verdict)

    outcome = await run(waiting, judge)
    outcomes = [verdict and verdict.success for verdict in verdicts]
    report = JudgeReport(succeeded=outcomes.count(True), failed=outcomes.count(False), undecided=outcomes.count(None))
    return outcome.noted_in(report, lambda trajectory: trajectory.id)


def _valid(entries: Iterable[Entry], fields: LogFields, rejected: list[Rejection]) -> Iterator[Logged]:
    for line, record in entries:
        try:
            if isinstance(record, InputError):
                raise record
            yield read_record(record, fields)
        except InputError as error:
            rejected.append(Rejection(line=line, reason=str(error)))


def _next_chunk(valid: Iterator[Logged]) -> list[Logged]:
    """Read before the transaction starts, so that other writers wait only for the writing."""
    chunk, size = [], 0
    for item in islice(valid, _PER_COMMIT):
        chunk.append(item)
        if (size := size + len(item.trajectory.transcript())) > limits.RECORD_BYTES:
            break
    return chunk
