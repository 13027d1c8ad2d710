"""gather, extract, and learn: a learner is given its workspace, and its run is ended."""

import logging
from collections.abc import Sequence
from functools import cache, partial

from expel.commands.session import Session
from expel.core.errors import InputError, ModelError, Stop
from expel.core.protocols import StoredRun
from expel.core.records import Record, Task, Usage
from expel.core.reports import ExtractReport, Report
from expel.core.text import plural, wording
from expel.evidence.validation import Validation
from expel.factories.actors import agent_takes_steps, briefing
from expel.factories.evaluators import grader
from expel.factories.fingerprint import fingerprint
from expel.factories.guidance import recall_of
from expel.factories.learners import learner_name, learner_of, uses_labels, voting
from expel.learners.protocol import Learner
from expel.learners.verified.reports import VerifyReport
from expel.learners.workspace import Services, Workspace
from expel.pool.gather import Gathering
from expel.pool.reports import GatherReport

log = logging.getLogger(__name__)

LABELS_USED = "Labels were used: the training tasks' expected answers can reach the insight model and the examples."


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


async def learn(tasks: Sequence[Task], session: Session) -> LearnReport:
    learner, store = checked_learner(session), session.store
    held = store.pool.reserved("validation") if store.exists() else set()
    if again := sum(wording(task.instruction) in held for task in tasks if held):
        log.warning(
            "Learning from %s that --validate or EvoSkill held back. They can validate no more.", plural(again, "task")
        )
    workspace = workspace_of(learner, tasks, session)
    workspace.services.gathering()  # Bad settings are found before anything is stored.
    store.learner.save(learner_name(session.settings))
    report = await teach(learner, workspace, session, gather_first=True)
    assert workspace.gathered
    verified = report if isinstance(report, VerifyReport) else None
    return LearnReport(
        gather=workspace.gathered,
        extract=verified.as_extraction() if verified else report,
        verify=verified,
        labels=workspace.labels and any(task.expected for task in tasks),
    )


async def teach(learner: Learner, workspace: Workspace, session: Session, *, gather_first: bool = False) -> Report:
    """Has the learner do its work, and ends its run."""
    spent, verdicts = session.progress.spent, session.store.online.verdicts
    try:
        if gather_first and not getattr(learner, "gathers", False):
            await workspace.gather()
    except Stop:
        return ExtractReport(insights=len(session.log.current()), stopped="Extraction waits for gathering.")
    run, stopped, returned = workspace.run, None, None
    try:
        returned = await learner.learn(workspace)
    except (Stop, ModelError) as error:
        stopped = str(error)
    if gather_first and not workspace.gathered:
        workspace.gathered = await workspace.services.gathering().run(())
    report = returned if isinstance(returned, ExtractReport | VerifyReport) else workspace.report(stopped)
    if report.complete:
        session.store.online.caught_up(verdicts)
    gathering = workspace.gathered.usage if workspace.gathered else Usage()
    return run.end(report.replace(usage=session.progress.spent - spent - gathering))


async def extract(learner: Learner, session: Session) -> ExtractReport:
    """From the stored trajectories alone."""
    report = await teach(learner, workspace_of(learner, (), session), session)
    assert isinstance(report, ExtractReport)
    return report


async def gather(tasks: Sequence[Task], session: Session) -> GatherReport:
    return await gathering(tasks, session).run(tasks)


def checked_learner(session: Session, *, has_tasks: bool = True) -> Learner:
    """One of ours needs a model, and its lack is found before anything changes. A user's may do without."""
    learner = learner_of(session.settings, has_tasks=has_tasks)
    if hasattr(learner, "run_name"):
        session.factory.insight_model()
    return learner


def workspace_of(learner: object, tasks: Sequence[Task], session: Session, *, replay: bool = False) -> Workspace:
    """With `replay`, a finished run of the same learning is retraced, and none is begun."""
    store, settings, name = session.store, session.settings, getattr(learner, "run_name", "learn")

    def begin() -> StoredRun:
        if name == "extract":  # Whatever its settings, it goes on with the stored batches.
            return session.described(store.runs.resume(name, fingerprint=""))
        return session.resume(name, tasks, even_if_complete=replay)

    services = Services(
        pool=store.pool,
        batches=store.batches,
        index=store.index,
        log=session.log,
        journal=session.journal,
        prompts=session.factory.prompts,
        progress=session.progress,
        voting=voting(settings),
        writer=session.factory.insight_model,
        gathering=cache(partial(gathering, tasks, session)),
        recall=partial(recall_of, store, session.log, settings),
        briefing=partial(briefing, session.factory, tasks),
        begin=begin,
        save_mix=store.mix.save,
        insight_tokens=settings.insight_tokens,
        seed=settings.seed,
        concurrency=settings.concurrency,
        max_calls=settings.max_calls,
    )
    return Workspace(tasks, uses_labels(learner, settings), services)


def gathering(tasks: Sequence[Task], session: Session) -> Gathering:
    store, settings, examples = session.store, session.settings, session.factory.examples
    loop = cache(lambda max_trials: session.trial_loop(tasks, max_trials=max_trials))
    loop(1)
    if settings.examples_only and not examples.solved:
        raise InputError("--examples-only needs --examples.")

    def begin(chosen: Sequence[Task]) -> StoredRun:
        store.index.adopt_embedder()
        return session.described(store.runs.resume("gather", fingerprint(settings, chosen)), chosen)

    return Gathering(
        pool=store.pool,
        index=store.index,
        log=session.log,
        loop=loop,
        max_trials=settings.max_trials,
        grader=grader(settings),
        examples=examples,
        begin=begin,
        notes=session.notes,
        progress=session.progress,
        seed=settings.seed,
        concurrency=settings.concurrency,
        examples_only=settings.examples_only,
        takes_steps=agent_takes_steps(settings),
        grades_sets=settings.grades_sets,
    )
