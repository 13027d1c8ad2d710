"""learn --validate: the new list is kept only if it does no worse on tasks that were held back."""

from collections.abc import Sequence

from expel.commands.learn import LearnReport, learn
from expel.commands.session import Session
from expel.core.errors import InputError
from expel.core.guidance import within_budget
from expel.core.protocols import StoredRun
from expel.core.records import Task
from expel.core.text import wording
from expel.evidence.classes import check_metric
from expel.evidence.validation import Validation, hold_back
from expel.insights import versions


async def learn_and_validate(tasks: Sequence[Task], session: Session) -> LearnReport:
    """The old list is the one before any validation that is still undecided, so no change slips through."""
    if session.settings.review:
        raise InputError("Use --review or --validate, not both: changes that wait for review cannot be validated.")
    loop = session.trial_loop(tasks, max_trials=1)
    check_metric(session.settings.metric, tasks)
    train, held = hold_back(tasks, session.settings.holdout, session.store.pool if session.store.exists() else None)
    session.store.pool.reserve([wording(task.instruction) for task in held], "validation")
    run = session.resume("validate", tasks)
    since = session.store.runs.open_since("validate")
    learned = await learn(train, session)
    state = session.log.state()
    report = Validation(tasks=len(held), old_version=since, new_version=state.version)
    if learned.extract.stopped:
        return learned.replace(validation=run.end(report.replace(stopped="Validation waits for extraction.")))

    arms = {f"expel@{since}": versions.without_the_model(session.log, since), "expel": state.insights}
    if len({within_budget(listed, session.settings.insight_tokens).key for listed in arms.values()}) == 1:
        return learned.replace(validation=_decide(report, run, session))
    result = await session.compare("validate", run, loop, await session.plan(run, held, arms), list(arms))
    report = report.replace(**{name: getattr(result, name) for name in ("usage", "problems", "stopped", "metric")})
    if result.complete:
        report = report.replace(kept=result.difference >= 0, difference=result.difference, interval=result.interval)
    return learned.replace(validation=_decide(report, run, session))


def _decide(report: Validation, run: StoredRun, session: Session) -> Validation:
    """The way back and the end of the run commit together."""
    with session.log.stored.transaction():
        if report.kept is False:
            note = f"Version {report.new_version} did worse than version {report.old_version} in validation."
            versions.restore(session.log, versions.without_the_model(session.log, report.old_version), note)
        if report.complete:
            session.store.runs.supersede("validate")
        return run.end(report)
