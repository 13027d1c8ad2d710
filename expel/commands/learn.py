"""gather, extract, and learn, which is both."""

import logging
from collections.abc import Sequence
from functools import partial

from expel.commands.session import Session
from expel.commands.verify import verify
from expel.core.calling import in_thread
from expel.core.errors import InputError
from expel.core.guidance import within_budget
from expel.core.protocols import StoredRun, Writer
from expel.core.records import Record, Task, Usage
from expel.core.reports import ExtractReport, Problem, Report
from expel.core.text import plural, wording
from expel.evidence.classes import check_metric
from expel.evidence.validation import Validation, hold_back
from expel.factories.actors import agent_takes_steps
from expel.factories.evaluators import evaluator, grader
from expel.factories.fingerprint import fingerprint
from expel.factories.writers import voting, writer_of
from expel.insights import versions
from expel.journal import scope
from expel.learners.paper.batches import lone_batches
from expel.learners.paper.extract import Extraction
from expel.learners.verified.reports import VerifyReport
from expel.pool import gather as gathering
from expel.pool.labels import add_labels
from expel.pool.regrading import Regrading
from expel.pool.reports import GatherReport
from expel.settings.schema import Settings

log = logging.getLogger(__name__)

LABELS_USED = "Labels were used: the training tasks' expected answers can reach the insight model and the examples."

_NO_RETRIES = (
    "--max-trials has no effect here: the verified learner has the right answers, so it retries no task. "
    "To store retries too, run `expel gather` first."
)


class LearnReport(Record):
    gather: GatherReport
    extract: ExtractReport
    validation: Validation | None = None
    verify: VerifyReport | None = None
    """With the verified learner, whose operations `extract` then counts."""
    labels: bool = False
    """Whether the writer and the pool were given expected answers."""

    @property
    def usage(self) -> Usage:
        return sum((report.usage for report in self._phases()), Usage())

    @property
    def complete(self) -> bool:
        return all(report.complete for report in self._phases())

    def troubles(self) -> list[str]:
        return [line for report in self._phases() for line in report.troubles()]

    def __str__(self) -> str:
        return "\n".join([*map(str, self._phases()), *[LABELS_USED] * self.labels])

    def _phases(self) -> list[Report]:
        return [report for report in (self.gather, self.verify or self.extract, self.validation) if report]


async def gather(tasks: Sequence[Task], session: Session, max_trials: int | None = None) -> GatherReport:
    store, settings, examples = session.store, session.settings, session.factory.examples
    loop = session.trial_loop(tasks, max_trials=max_trials or settings.max_trials)
    if settings.examples_only and not examples.solved:
        raise InputError("--examples-only needs --examples.")
    store.index.adopt_embedder()
    run = session.described(store.runs.resume("gather", fingerprint(settings, tasks)), tasks)
    with scope.at("gather", settings.seed, run=run.id):
        runner, tasks = session.progress.start("gather", settings.concurrency), [] if settings.examples_only else tasks
        regrading = Regrading(grader(settings), loop.evaluator, store.pool, session.log)
        regraded = await regrading.run(tasks, runner)
        report = await gathering.gather(tasks, loop, store.pool, runner, examples, regrading.grader)
    report = report.replace(
        usage=session.progress.usage,
        regraded=len(regrading.changed),
        notes=[*regrading.notes(), *session.notes()],
        problems=[*report.problems, *(Problem(id=task.id, message=text) for (task, _), text in regraded.errors)],
        stopped=report.stopped or regraded.stopped,
    )
    return run.end(report)


async def extract(writer: Writer, session: Session) -> ExtractReport:
    store, settings = session.store, session.settings
    run, verdicts = session.described(store.runs.resume("extract", fingerprint="")), store.online.verdicts
    extraction = Extraction(
        store.pool, store.batches, session.log, writer, voting(settings), settings.insight_tokens, settings.width
    )
    labels = settings.uses_labels
    lone = await in_thread(
        partial(lone_batches, labels=labels), store.batches, settings.lone_failures, store.pool, store.index
    )
    report = await extraction.run(settings.chunk_size, lone, session.progress.start("extract"))
    if report.complete:
        store.online.caught_up(verdicts)
    return run.end(report.replace(usage=session.progress.usage))


async def learn(tasks: Sequence[Task], session: Session) -> LearnReport:
    settings, writer = session.settings, writer_of(session.factory)
    held = session.store.pool.reserved("validation") if session.store.exists() else set()
    if again := sum(wording(task.instruction) in held for task in tasks if held):
        log.warning(
            "Learning from %s that --validate or EvoSkill held back. They can validate no more.", plural(again, "task")
        )
    labels, run = settings.uses_labels and any(task.expected for task in tasks), None
    if settings.learner == "verified":
        session.trial_loop(tasks, max_trials=1)  # Bad settings are found before the run is stored.
        run = session.resume("verify", tasks)
        session.store.learner.save("verified")  # Before any work, so that it outlasts an interruption.
    with scope.at(run=run.id if run else 0):
        gathered = await gather_to_learn(tasks, session)
    if not run:
        session.store.learner.save("paper")
    if gathered.stopped:
        unstarted = ExtractReport(insights=len(session.log.current()), stopped="Extraction waits for gathering.")
        verified = run and run.end(
            VerifyReport(insights=unstarted.insights, stopped="Verification waits for gathering.")
        )
        return LearnReport(gather=gathered, extract=unstarted, verify=verified)
    if isinstance(learned := await learn_from_pool(tasks, writer, session), ExtractReport):
        return LearnReport(gather=gathered, extract=learned, labels=labels)
    counts = learned.model_dump(include={"usage", "problems", "stopped", "rejected", "held", "insights"})
    return LearnReport(
        gather=gathered, extract=ExtractReport(applied=learned.admitted, **counts), verify=learned, labels=labels
    )


def learning_trials(tasks: Sequence[Task], settings: Settings) -> int:
    """The verified learner retries only to find the right answer. Where it has that, it makes one trial."""
    known = settings.uses_labels and not agent_takes_steps(settings) and all(task.expected for task in tasks)
    return 1 if known and settings.learner == "verified" else settings.max_trials


async def gather_to_learn(tasks: Sequence[Task], session: Session) -> GatherReport:
    """Adds the labels, but not for an agent that takes steps: a bare answer would teach it to skip them."""
    settings, trials = session.settings, learning_trials(tasks, session.settings)
    if settings.max_trials not in (trials, Settings().max_trials):
        log.warning(_NO_RETRIES)
    gathered = await gather(tasks, session, trials)
    if gathered.stopped or not settings.uses_labels or agent_takes_steps(settings):
        return gathered
    runner = session.progress.start("label", settings.concurrency)
    outcome = await add_labels(
        tasks,
        evaluator(session.factory, tasks),
        session.store.pool,
        runner,
        grader(settings),
        whole=settings.grades_sets,
    )
    return gathered.replace(usage=gathered.usage + session.progress.usage, stopped=outcome.stopped)


async def learn_from_pool(tasks: Sequence[Task], writer: Writer, session: Session) -> ExtractReport | VerifyReport:
    return await (verify(tasks, session) if session.settings.learner == "verified" else extract(writer, session))


async def learn_and_validate(tasks: Sequence[Task], session: Session) -> LearnReport:
    """The old list is the one before any validation that is still undecided, so no change slips through."""
    if session.settings.review:
        raise InputError("Use --review or --validate, not both: changes that wait for review cannot be validated.")
    writer_of(session.factory)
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
    if len({str(within_budget(listed, session.settings.insight_tokens)) for listed in arms.values()}) == 1:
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
