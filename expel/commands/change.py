"""After a policy or an evaluator has changed: trajectories regrade, and --redo."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from expel.commands.learn import LearnReport
from expel.commands.session import Session
from expel.core.errors import UnknownScale
from expel.core.protocols import Pool
from expel.core.records import Task, Trajectory
from expel.core.reports import Report
from expel.core.text import digest, plural
from expel.factories.evaluators import evaluator, grader
from expel.factories.remembered import remember_evaluator
from expel.insights import withdrawals
from expel.pool.regrading import Regrading, outdated, passed_by, retire_trials, withdraw_unscaled
from expel.pool.reports import GatherReport, RegradeReport
from expel.pool.withdrawing import without_withdrawn

log = logging.getLogger(__name__)

R = TypeVar("R", GatherReport, LearnReport)


def gradable(pool: Pool) -> list[Trajectory]:
    return [trial for trial in pool.stream() if trial.verdict and trial.retired != "redone"]


async def regrade(session: Session, *, overrule: bool) -> RegradeReport:
    """By default it matches expected answers if every task has one, and otherwise asks the judge."""
    settings, stored = session.settings, gradable(session.store.pool)
    trials = [trial for trial in stored if overrule or not trial.decided]
    tasks = [trial.task for trial in trials]
    judge = evaluator(session.factory, tasks, recorded=not all(task.expected for task in tasks))
    regrading = Regrading(grader(settings), judge, session.store.pool, session.log)
    remember_evaluator(session.store, settings)

    async def work() -> Report:
        runner = session.progress.start("regrade", settings.concurrency)
        try:
            outcome = await runner(list(zip(tasks, trials, strict=True)), regrading.regrade)
        except UnknownScale:
            withdraw_unscaled(regrading.changed, regrading.grader, session.store.pool, session.log)
            raise
        return outcome.noted_in(Report(), lambda stale: stale[1].id)

    done = await session.judging("regrade", work())
    return RegradeReport(
        regraded=regrading.judged,
        changed=len(regrading.changed),
        withdrawn=sum(not trial.success for trial in regrading.changed),
        kept=len(stored) - len(trials),
        flagged=sorted(regrading.flagged),
        notes=regrading.warnings(),
        **dict(done),
    )


@contextmanager
def trusting_known_scales(session: Session) -> Iterator[None]:
    """Once the evaluator shows another scale, none of the successes that it gave stands, from whichever run."""
    try:
        yield
    except UnknownScale as error:
        store, unscaled = session.store, grader(session.settings)
        if not (count := withdraw_unscaled(passed_by(unscaled, store.pool), unscaled, store.pool, session.log)):
            raise
        withdrawn = plural(count, "earlier success", "earlier successes")
        raise UnknownScale(f"{error} Withdrew {withdrawn}, which the same command will then judge again.") from error


async def redoing(
    work: Callable[[Sequence[Task], Session], Awaitable[R]], tasks: Sequence[Task], session: Session
) -> R:
    """With `redo`, the old trials are retired once, however often the command is stopped and run again."""
    store, began = session.store, session.store.redo(digest(sorted(task.key for task in tasks)))
    tasks, skipped = without_withdrawn(tasks, store.pool) if store.exists() else (tasks, [])
    for line in skipped:
        log.warning(line)
    session.trial_loop(tasks, max_trials=1)  # Bad settings are found before anything changes.
    remember_evaluator(store, session.settings)
    if not session.settings.redo:
        return await work(tasks, session)
    with store.log.transaction():
        if not (since := began.chosen):
            began.save(since := str(session.log.state().version))
            retire_trials(tasks, store.pool)
    report = await work(tasks, session)
    if report.complete:
        with store.log.transaction():
            note = "Their tasks were redone, and got other answers."
            flagged = withdrawals.flag_sources(outdated(tasks, store.pool), session.log, note, until=int(since))
            began.forget()
        for line in withdrawals.advice(flagged):
            log.warning(line)
    return report
