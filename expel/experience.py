"""`Experience`: the one thing that a front end calls."""

import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from expel.commands import change, estimate, judge, learn, report
from expel.commands.audit import audit
from expel.commands.doctor import doctor
from expel.commands.evaluate import cross_validate, evaluate
from expel.commands.learn import LearnReport
from expel.commands.online import keep_learning
from expel.commands.release import release
from expel.commands.run import run
from expel.commands.session import Session, open_session
from expel.commands.skills import Skills
from expel.commands.status import status
from expel.commands.transfer import transfer
from expel.core.coercion import verdict_of
from expel.core.errors import InputError, NotFound
from expel.core.guidance import Guidance, without_guidance
from expel.core.records import Task, Trajectory, Usage
from expel.core.releases import Manifest
from expel.core.reports import (
    Checkup,
    ExtractReport,
    GatherReport,
    JudgeReport,
    Origin,
    Progress,
    RegradeReport,
    Run,
    RunAttempt,
    RunReport,
    Status,
)
from expel.evidence.agreement import Agreement, with_known_verdicts
from expel.evidence.comparison import Comparison
from expel.factories.guidance import recall_of, served
from expel.factories.providers import endpoint_of
from expel.factories.releases import open_release
from expel.factories.stores import records_nothing, scope_folders, store_of
from expel.factories.tasks import read_task, read_tasks
from expel.factories.writers import voting, writer_of
from expel.insights.curation import Insights
from expel.insights.effects import Audit
from expel.insights.log import InsightLog
from expel.insights.withdrawals import flag_sources
from expel.learning import recording
from expel.learning.conversations import Conversations, Serving
from expel.learning.trajectories import Trajectories
from expel.runners.sync import blocking, in_background, threaded
from expel.settings import options, sources, typed
from expel.settings.schema import Settings, Storage
from expel.skills.library import Library
from expel.tasks.files import TaskSource
from expel.tasks.log_files import read_log
from expel.tasks.suites import is_suite

log = logging.getLogger(__name__)

_OPEN_SCOPES = 64


class Experience:
    """An agent's trajectories and insights, kept in the folder `store`.

    `**settings` are the command line's options: `model`, `agent`, `evaluator`, `k` and the rest. Those given to a
    method beat those given here, which beat `EXPEL_*` variables and then `config` (by default `expel.toml`).

    Bad input raises `InputError` before anything changes. A limit, an outage or an exception in an agent does not
    raise: the report has `complete` false, and the same call again goes on from there.
    """

    def __init__(
        self,
        store: str | PathLike[str] | None = None,
        *,
        config: str | PathLike[str] | None = None,
        create: bool = True,
        on_progress: Callable[[Progress], None] | None = None,
        **settings: Unpack[typed.ExperienceOptions],
    ) -> None:
        self._load = partial(sources.load, Path(config) if config else None)
        self._given: dict[str, Any] = {"store": store, **settings}
        self._on_progress, self._warned, self._command_line = on_progress, set[str](), ""
        self._scopes: OrderedDict[str, Experience] = OrderedDict()
        self._open(self._load(self._given))
        sources.warn_of_typos()
        if self._settings.release:
            open_release(self._settings.release, self._settings)
        elif not create and not self._store.exists() and (self.scope or not self._folders.ids()):
            raise InputError(
                f"{self._settings.store} has no scope {scope!r}. See `expel scopes list`."
                if (scope := self._settings.scope)
                else f"There is no store at {self._settings.store}. Check --store, or run `expel learn` first."
            )

    def _open(self, settings: Settings) -> None:
        store = self._store = store_of(settings)
        log = self._log = InsightLog(store.log)
        self._settings, self._background, self._folders = settings, ExitStack(), scope_folders(settings)
        self.insights = Insights(log, store.pool, store.runs, voting(settings), settings.insight_tokens)
        own = partial(recall_of, store, log, settings)
        self.trajectories = Trajectories(store.pool, store.index, log, store.erase, store.exists, own)
        self.skills = Skills(Library(store.skills, settings.retire_after), self._session)
        recall, records = partial(served, store, log, settings), not records_nothing(settings)
        conversations = Conversations(store.pool, store.turns, log, recall, records)
        self._serving = Serving(conversations, settings.store, settings.release, *endpoint_of(settings))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets go of the store. Everything is saved as it happens, so nothing depends on this."""
        self._background.close()
        for experience in (self, *([] if self.scope else list(self._scopes.values()))):
            experience._store.close()

    @property
    def folder(self) -> Path:
        return self._store.folder

    @property
    def scope(self) -> str | None:
        return self._settings.scope

    def scoped(self, name: str) -> "Experience":
        """One tenant's or agent's own experience, with the same settings. It is created when first written to.

        This is cheap enough to call for every request. Only the scopes that were used last are kept open.
        """
        if (found := self._scopes.pop(name, None) if isinstance(name, str) else None) is None:
            found, where = copy(self), {"store": self._folders.root} if self._serving.conversations.records else {}
            found._given = self._given | where | {"scope": "" if name is None else name}
            found._open(sources.override(self._settings, where | {"scope": found._given["scope"]}))
        found._store.db.close_if_deleted()
        self._scopes[str(found.scope)] = found
        for oldest in list(self._scopes)[:-_OPEN_SCOPES]:
            if closed := self._scopes.pop(oldest, None):
                closed._store.close()
        return found

    def scopes(self) -> list[str]:
        """The names of the store's scopes."""
        return self._folders.names()

    def delete_scope(self, name: str) -> None:
        """Deletes all that the scope holds, for good."""
        if not (store := self.scoped(name)._store).exists() or not store.folder.is_dir():
            raise NotFound(f"There is no scope {name!r:.80}. See `expel scopes list`.")
        store.index.discard(str(store.vectors.generation))
        store.close()
        self._folders.delete(name)
        self._scopes.pop(name, None)

    async def agather(self, tasks: TaskSource, **settings: Unpack[typed.GatherOptions]) -> GatherReport:
        """Tries each task until it succeeds or `max_trials` is reached, reflecting in between."""
        async with self._session(options.GATHER, settings, tasks) as session:
            return await change.redoing(learn.gather, read_tasks(tasks, session.settings), session)

    async def aextract(self, **settings: Unpack[typed.ExtractOptions]) -> ExtractReport:
        """Revises the insight list from the trajectories that it has not learned from yet."""
        async with self._session(options.EXTRACT, settings) as session:
            writer = writer_of(session.factory)
            session.warn_if_new()
            return await learn.extract(writer, session)

    async def alearn(
        self, tasks: TaskSource, *, validate: bool = False, **settings: Unpack[typed.LearnOptions]
    ) -> LearnReport:
        """Gathers, then extracts, under one budget. The verified `learner` tries each insight on the tasks.

        With `validate`, a share of the tasks is held back, and the new list stays only if it does no worse on them.
        """
        async with self._session(options.VALIDATE if validate else options.LEARN, settings, tasks) as session:
            work, chosen = learn.learn_and_validate if validate else learn.learn, read_tasks(tasks, session.settings)
            writer_of(session.factory)  # A missing model is found before `redo` retires anything.
            return await change.redoing(work, chosen, session)

    async def aevaluate(self, tasks: TaskSource, **settings: Unpack[typed.EvalOptions]) -> Comparison:
        """Attempts each task in each of the `arms`, and sets the last arm against the first."""
        async with self._session(options.EVAL, settings, tasks) as session:
            chosen, folds = read_tasks(tasks, session.settings), session.settings.folds
            return await (cross_validate(chosen, folds, session) if folds else evaluate(chosen, session))

    async def aaudit(self, tasks: TaskSource, *, prune: bool = False, **settings: Unpack[typed.AuditOptions]) -> Audit:
        """Measures the effect of every insight, in `rollouts` attempts. `prune` removes those that hurt."""
        async with self._session(options.AUDIT, settings, tasks) as session:
            return await audit(read_tasks(tasks, session.settings), session, prune=prune)

    async def ajudge(self, **settings: Unpack[typed.JudgeOptions]) -> JudgeReport:
        """Has a model, or your own `evaluator`, give the trajectories that wait for a verdict one."""
        async with self._session(options.JUDGE, settings) as session:
            return await judge.judge(session)

    async def aregrade(self, **settings: Unpack[typed.RegradeOptions]) -> RegradeReport:
        """Judges every stored attempt anew. A success that now fails is withdrawn, and its insights are flagged."""
        async with self._session(options.REGRADE, settings) as session:
            return await change.regrade(session)

    async def acheck_judge(
        self, log: str | PathLike[str] | None = None, *, blind: bool = False, **settings: Unpack[typed.JudgeOptions]
    ) -> Agreement:
        """Measures the judge, or another `evaluator`, against the verdicts of a log, or else of this store.

        `blind` keeps the expected answers from it. No verdict is changed.
        """
        async with self._session(options.JUDGE, settings) as session:
            return await judge.check_judge(self._known(log), session, blind=blind)

    async def atransfer(
        self,
        source: str | PathLike[str],
        *,
        to: str | PathLike[str] | None = None,
        about: str = "",
        with_examples: bool = True,
        **settings: Unpack[typed.TransferOptions],
    ) -> ExtractReport:
        """Adds the insights of another store or a file, rewritten for the tasks that `instructions` describes.

        The suite `to` can give those instructions and the `examples`. `about` describes the source's tasks.
        """
        if to and not is_suite(to):
            raise InputError(f"{to} is no suite. Describe the new tasks with --instructions and --examples.")
        async with self._session(options.TRANSFER, settings, to or ()) as session:
            return await transfer(Path(source), about, session, with_examples=with_examples)

    async def arun(self, task: str | Task, **settings: Unpack[typed.RunOptions]) -> RunReport:
        """One attempt with the guidance. It is a new sample every time, and does not join the pool."""
        async with self._session(options.RUN, settings) as session:
            return await run(read_task(task, session.settings), session)

    async def adoctor(self, tasks: TaskSource | None = None, **settings: Unpack[typed.DoctorOptions]) -> Checkup:
        """Checks the models, the embedder, the sandbox and the store; with `tasks`, also the agent and the grader.

        It makes about four small calls to each model, and stores nothing.
        """
        chosen = self._with(options.DOCTOR, settings, tasks or ())
        return await doctor(None if tasks is None else partial(read_tasks, tasks, chosen), chosen, self._store)

    def release(
        self, path: str | PathLike[str], *, replace: bool = False, **settings: Unpack[typed.ReleaseOptions]
    ) -> Manifest:
        """Freezes the list, the examples, the skills and the recall settings in one file, for `Release` to serve."""
        return release(Path(path), self._store, self._log, self._with(options.RELEASE, settings), replace=replace)

    def recall(self, task: str | Task | Sequence[Any], **settings: Unpack[typed.RecallOptions]) -> Guidance:
        """The insights, the skills that fit, and the `k` most similar successes. No chat model is called.

        In a conversation, give the chat messages so far as the task.
        """
        chosen = self._with(options.RECALL, settings)
        guidance = served(self._store, self._log, chosen).guidance(read_task(task, chosen))
        self._warn_once(guidance.notes)
        return guidance

    def record(
        self,
        task: str | Task | Sequence[Any],
        attempt: object,
        *,
        success: bool | None = None,
        score: float | None = None,
        feedback: str = "",
    ) -> Trajectory:
        """Stores work done elsewhere, in any form that an agent may return. The next `extract` takes it.

        Without `success` it waits for `feedback` or `judge`.
        """
        task, verdict = read_task(task, self._settings), verdict_of(success, score, feedback)
        if task.instruction != (bare := without_guidance(task.instruction)):
            instruction = read_task(bare, self._settings).instruction
            task = task.replace(instruction=instruction, id=task.id if task.has_own_id else "")
        trajectory = recording.recorded(task, attempt, verdict)
        self._store.index.adopt_embedder()
        return recording.add(trajectory, self._store.pool) or trajectory

    def feedback(
        self, trajectory_id: str, *, success: bool, score: float | None = None, feedback: str = ""
    ) -> Trajectory:
        """Gives a stored trajectory its verdict, or a better one."""
        if (verdict := verdict_of(success, score, feedback)) is None:
            raise InputError("success must be true or false.")
        with self._store.log.transaction():
            stored = self._store.pool.get(trajectory_id)
            if stored.verdict and stored.success == verdict.success and not verdict.feedback:
                verdict = verdict.replace(feedback=stored.verdict.feedback)
            if stored.verdict and stored.success != verdict.success:
                flag_sources([stored.id], self._store.pool, self._log, f"The verdict on {stored.id[:8]} was corrected.")
            return self._store.pool.amend(stored.replace(verdict=verdict))

    def learn_in_background(self, every: int | None = None, **settings: Unpack[typed.BackgroundOptions]) -> None:
        """Until `close`, extracts whenever `every` new verdicts have come. Failures show in `status`.

        Without `every` or the setting `learn_every` it does nothing. Each scope learns from its own verdicts, and
        the limits hold for all extractions together.
        """
        chosen = self._with(options.BACKGROUND, {**settings, "learn_every": every})
        if count := chosen.learn_every:
            session = open_session(self._store, self._log, chosen)
            writer_of(session.factory)  # A missing model is reported here, and not in the background.
            self._background.enter_context(in_background(keep_learning(count, session), session.factory.opened.aclose))

    def status(self) -> Status:
        """Counts, pending work and spending."""
        return status(self._store, self._log, self._settings)

    def reindex(self) -> int:
        """Embeds the solved tasks anew, with the `embedder` given to the constructor. Returns their number."""
        return self._store.index.rebuild()

    def read_tasks(self, tasks: TaskSource, **settings: Unpack[typed.ReadTasksOptions]) -> list[Task]:
        """The tasks as the other methods would take them."""
        return read_tasks(tasks, self._with(options.READ_TASKS, settings, tasks))

    def fetch_tasks(
        self, benchmark: str, *, mirror: str | None = None, **settings: Unpack[typed.FetchOptions]
    ) -> list[Path]:
        """Downloads a benchmark's official files into the folder `data`, and returns those that are new."""
        from expel.tasks.benchmarks.fetching import fetch

        chosen = sources.override(self._with(options.FETCH, settings), {"benchmark": benchmark})
        return fetch(benchmark, chosen.data, mirror, chosen.timeout)

    def estimate(
        self, command: estimate.Command, tasks: TaskSource = (), **settings: Unpack[typed.AnyOptions]
    ) -> Usage:
        """Roughly the most that a command would use; `validate` is `learn` with validation. Nothing changes."""
        chosen = self._with(options.COMMANDS.get(command, {}), settings, tasks)
        if command == "regrade":
            return estimate.judging(change.gradable(self._store.pool), chosen)
        if command == "check-judge":
            return estimate.judging(self._known(tasks if isinstance(tasks, str | PathLike) else None), chosen)
        read = [] if command in ("extract", "judge", "voyager", "skillweaver") else read_tasks(tasks, chosen)
        return estimate.estimate(command, read, chosen, self._store if self._store.exists() else None)

    def runs(self, *, run_id: int | None = None, offset: int = 0, limit: int = -1) -> list[Run]:
        """What commands reported, the newest first."""
        return self._store.runs.select(run_id=run_id, offset=offset, limit=limit)

    def attempts(self, run_id: int, task_id: str | None = None) -> list[RunAttempt]:
        """The first attempts that an evaluation made, in every arm, each with the guidance that it was given."""
        return self._store.runs.attempts(run_id, task_id)

    def html_report(self, result: Comparison | Audit) -> str:
        """One page with the result's charts. It needs no other file."""
        return report.page(result, self.insights.overview(), self._store.runs)

    def export_store(self, path: str | PathLike[str], *, replace: bool = False) -> dict[str, int]:
        """Writes all that the store holds to one file. Returns the number of rows in each table."""
        return self._store.export_file(Path(path), replace=replace)

    def import_store(self, path: str | PathLike[str]) -> dict[str, int]:
        """Creates this store from a file of `export_store`: whole, or not at all."""
        return self._store.import_file(Path(path))

    gather, extract, learn = blocking(agather), blocking(aextract), blocking(alearn)
    evaluate, audit, judge, run = blocking(aevaluate), blocking(aaudit), blocking(ajudge), blocking(arun)
    check_judge, transfer, doctor = blocking(acheck_judge), blocking(atransfer), blocking(adoctor)
    arecall, arecord, afeedback = threaded(recall), threaded(record), threaded(feedback)
    astatus, areindex, arelease = threaded(status), threaded(reindex), threaded(release)
    regrade = blocking(aregrade)

    def _known(self, log: str | PathLike[str] | None) -> list[Trajectory]:
        stored = self._store.pool.select if self._store.exists() else list
        return with_known_verdicts(recording.read_whole(read_log(Path(log)), Path(log)) if log else stored())

    def _with(self, taken: options.Options, settings: Mapping[str, Any], tasks: TaskSource = ()) -> Settings:
        """The settings of one call. It warns once of each of the call's own that has no effect."""
        if fixed := Storage.model_fields.keys() & settings.keys():
            raise InputError(f"Give {min(fixed)} to Experience(...), not to one of its methods.")
        chosen = sources.override(self._load(self._given, tasks) if is_suite(tasks) else self._settings, settings)
        self._warn_once(options.unused(settings, taken, lambda: chosen))
        return chosen

    def _warn_once(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning(warning)

    @asynccontextmanager
    async def _session(
        self, taken: options.Options, settings: Mapping[str, Any], tasks: TaskSource = ()
    ) -> AsyncIterator[Session]:
        session = open_session(self._store, self._log, self._with(taken, settings, tasks), self._on_progress)
        source = str(tasks) if isinstance(tasks, str | PathLike) else ""
        async with session.factory.opened:
            yield replace(session, origin=Origin(tasks=source, command=self._command_line))
        for note in session.journal.take_note(seeded="seed" in taken):
            log.warning(note)
