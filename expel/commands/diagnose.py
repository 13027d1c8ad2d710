"""diagnose: the recurring causes of the stored failures or of a log's, and their fixes on the way to review."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from expel.commands.session import Session
from expel.core.insights import Operation, Revision
from expel.core.protocols import Pool
from expel.core.records import Trajectory
from expel.core.text import digest, plural
from expel.factories.fingerprint import fingerprint
from expel.factories.stores import Store
from expel.factories.tasks import sample
from expel.insights.answer_leaks import labels_of, leaked_task
from expel.insights.log import InsightLog
from expel.insights.proposals import Proposal
from expel.insights.state import State
from expel.insights.votes import Voting, judge
from expel.journal import scope
from expel.learners import diagnosis
from expel.learners.causes import Analyst
from expel.learners.corrections import signals
from expel.learners.diagnosis import Diagnosis, RecurringCause
from expel.pool import recording
from expel.pool.labels import label_of
from expel.redaction.masking import masked_example
from expel.retry.memory import blind
from expel.settings.schema import Settings
from expel.tasks.log_fields import LogFields
from expel.tasks.log_files import read_log
from expel.tasks.logs import check_scale
from expel.tasks.transcripts import setting_of

logger = logging.getLogger(__name__)

_NEWEST_SUCCESSES = 50


def judged(path: Path | None, store: Store, settings: Settings) -> tuple[list[Trajectory], list[Trajectory]]:
    """The failures and the successes of a log, or else of the store. What the store has withdrawn is in neither."""
    pool = store.pool if store.exists() else None
    found = pool.select() if pool and not path else []
    if path:
        check_scale(read_log(path), LogFields({}, settings.pass_score))
        read = recording.read_whole(path, settings.pass_score, pool)
        found = list({one.id: one.redacted(store.db.redact) for one in read}.values())
    kept = [one for one in found if not one.retired]
    if pool and not path:  # A coding agent's failures are the places where it was corrected, or went wrong again.
        noticed = signals.find((one for one in kept if not one.verdict), ())
        excerpts = [signals.excerpt(signal, signals.requests_of(signal, pool)) for signal in reversed(noticed)]
        kept = [
            *(one for one in kept if one.verdict or not setting_of(one)),
            *{one.id: one for one in excerpts}.values(),
        ]
    if waiting := sum(not one.verdict for one in kept):
        logger.warning(
            "Not read, for lack of a verdict: %s. See `expel trajectories judge`.", plural(waiting, "attempt")
        )
    return sample([one for one in kept if one.success is False], settings), [one for one in kept if one.success]


async def diagnose(
    failures: Sequence[Trajectory], successes: Sequence[Trajectory], session: Session, *, apply: bool = False
) -> Diagnosis:
    """As a stored run, which resumes. With `apply`, the failures behind a fix are stored, and it waits for review.

    `apply` retraces the last diagnosis of the same failures, so that a person gets the fixes that they have just read.
    """
    settings, store, writer = session.settings, session.store, session.factory.insight_model()
    if not failures and not store.exists():
        return Diagnosis()
    shown, solved = [masked_example(blind(one)) for one in failures], {_task_of(one): one for one in successes}
    solutions = {}
    for failure, masked in zip(failures, shown, strict=True):
        if settings.labels and failure.task.expected and not failure.recorded:
            solutions[masked.task.key] = label_of(failure.task, whole=settings.grades_sets)
        elif success := solved.get(_task_of(failure)):
            solutions[masked.task.key] = masked_example(blind(success))
    beside = [masked_example(blind(one)) for one in successes[-_NEWEST_SUCCESSES:]]
    analyst = Analyst(writer.reply, session.factory.prompts, "", solutions)
    same = fingerprint(settings, ()) + digest([one.id for one in failures])
    run = session.described(store.runs.resume("diagnose", same, even_if_complete=apply))
    with scope.at("diagnose", settings.seed, run=run.id):
        runner = session.progress.start("diagnose", settings.concurrency)
        report = await diagnosis.diagnose(shown, beside, analyst, runner, settings.seed)
    with session.log.stored.transaction():
        if apply and report.complete:
            sources = {name for cause in report.causes for name in cause.trajectories}
            for failure in (one for one in failures if one.id in sources and not store.pool.is_barred(one)):
                recording.add(failure, store.pool, session.log)
            sent = [propose(cause, writer.name, store.pool, session.log) for cause in report.causes]
            report = report.replace(held=sum(len(revision.held) for revision in sent))
        if report.complete:
            store.runs.supersede("diagnose")
        return run.end(report.replace(usage=session.progress.usage))


def propose(cause: RecurringCause, model: str | None, pool: Pool, log: InsightLog) -> Revision:
    """Holds a cause's fixes for review. One that is listed, waits already, or was turned down before is rejected."""
    sources = [one for one in map(pool.find, cause.trajectories) if one and not one.retired]
    proposals = [Proposal("ADD", None, fix.text, fix.trigger, fix.part) for fix in cause.fixes]
    voting, leaks = Voting(review=True, at_most=len(proposals)), partial(leaked_task, trajectories=sources)

    def decide(state: State) -> list[Operation]:
        return judge(proposals, (), state, voting, leaks, labels_of(sources))

    return log.revise(decide, source="model", model=model, trajectories=[one.id for one in sources])


def _task_of(trajectory: Trajectory) -> str:
    """Conversations with one task id are trials of one task, whatever their words."""
    return trajectory.task.id if trajectory.attempt.is_conversation else trajectory.task.key
