"""`Experience`, the class that the command line, the server and users' programs all call."""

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

from expel.commands import change, diagnose, estimate, judge, learn, report
from expel.commands.audit import audit
from expel.commands.doctor import Checkup, doctor
from expel.commands.evaluate import cross_validate, evaluate
from expel.commands.learn import LearnReport
from expel.commands.online import keep_learning
from expel.commands.recheck import recheck_insights
from expel.commands.record import give_verdict, record
from expel.commands.release import holding, release
from expel.commands.run import RunReport, run
from expel.commands.serving import Serving
from expel.commands.session import Session, open_session
from expel.commands.skills import Skills
from expel.commands.status import Status, status
from expel.commands.sync import Sync, SyncReport
from expel.commands.transfer import transfer
from expel.commands.validate import learn_and_validate
from expel.core.errors import InputError, NotFound
from expel.core.guidance import Guidance
from expel.core.records import Task, Trajectory, Usage
from expel.core.releases import Manifest
from expel.core.reports import ExtractReport, Origin, Progress, Run, RunAttempt
from expel.evidence.agreement import Agreement, with_known_verdicts
from expel.evidence.comparison import Comparison
from expel.factories.guidance import recall_of, served
from expel.factories.learners import paper_learner, voting, with_learner
from expel.factories.releases import open_release
from expel.factories.remembered import with_evaluator
from expel.factories.stores import records_nothing, scope_folders, store_of
from expel.factories.tasks import read_task, read_tasks
from expel.guidance.conversations import Conversations
from expel.insights.curation import Insights
from expel.insights.effects import Audit
from expel.insights.log import InsightLog
from expel.learners.diagnosis import Diagnosis
from expel.learners.verified.recheck import Recheck
from expel.messages.coercion import verdict_of
from expel.pool import recording
from expel.pool.reports import GatherReport, JudgeReport, RegradeReport
from expel.pool.trajectories import Trajectories
from expel.runners.sync import blocking, in_background, threaded
from expel.settings import options, sources, typed
from expel.settings.schema import Settings, Storage
from expel.skills.library import Library
from expel.tasks.files import TaskSource
from expel.tasks.suites import is_suite

log = logging.getLogger(__name__)

_OPEN_SCOPES = 64
_NO_EXAMPLES = "-k has no effect here, because tasks get the insights alone. To get examples too, add --mix both."


class Experience:
    """Learn from an agent's attempts at tasks, and give it guidance on new ones.

    ```python
    with Experience("stores/support", model="gpt-4.1-mini") as experience:
        experience.learn("train.csv", agent=my_agent)
        guidance = experience.recall("My card has not arrived")
    ```

    Wherever a method takes `tasks`, pass the path of a task file, or an iterable of `Task`s, dicts or strings.

    Bad input raises `InputError` before anything changes. A spending limit, an outage or an exception in your agent
    does not raise. The method returns a report whose `complete` is false, and calling it again resumes the work.

    Args:
        store: The folder that holds the trajectories, insights and skills. The default is `stores/default`.
        config: A settings file. The default is `expel.toml` in the working folder, if it exists.
        create: If false, raise `InputError` when the store does not exist yet.
        on_progress: A function to call as work advances. It gets one object with `phase`, `done`, `total` and `usage`.
        **settings: Any setting, named like its command-line option: `model`, `agent`, `max_trials` and so on. A setting
            passed to a method overrides one passed here, which overrides `EXPEL_*` variables and `config`.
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
            open_release(self._settings.release, self._settings).serving(self._settings.retriever)
        elif not create and not self._store.exists() and (self.scope or not self._folders.ids()):
            raise InputError(
                f"{self._settings.store_folder} has no scope {scope!r}. See `expel scopes list`."
                if (scope := self._settings.scope)
                else f"There is no store at {self._settings.store_folder}. Check --store, or run `expel learn` first."
            )

    def _open(self, settings: Settings) -> None:
        store = self._store = store_of(settings)
        log = self._log = InsightLog(store.log)
        self._settings, self._background, self._folders = settings, ExitStack(), scope_folders(settings)
        self.insights = Insights(log, store.pool, store.runs, voting(settings), settings.insight_tokens)
        """The insight list, with methods to read, edit and roll it back."""
        own, releases = lambda: recall_of(store, log, settings).stored_examples(), partial(holding, store, settings)
        self.trajectories = Trajectories(
            store.pool, store.index, log, store.skills, store.erase, releases, store.exists, own
        )
        """The stored attempts, with methods to search, import, export and delete them."""
        self.skills = Skills(Library(store.skills, settings.retire_after), self._session)
        """The skill library, with methods to add, run and learn skills."""
        recall, records = partial(served, store, log, settings), not records_nothing(settings)
        conversations = Conversations(store.pool, store.turns, log, recall, records, settings.share_examples)
        self._serving = Serving(conversations, store, log, settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store and stop background learning. Work is saved as it happens, even if you never call this."""
        self._background.close()
        for experience in (self, *([] if self.scope else list(self._scopes.values()))):
            experience._store.close()

    @property
    def folder(self) -> Path:
        """The folder that this experience is stored in."""
        return self._store.folder

    @property
    def scope(self) -> str | None:
        """The name of this experience's scope, or None if it has no scope."""
        return self._settings.scope

    def scoped(self, name: str) -> "Experience":
        """Return the separate experience of one tenant or agent, with the same settings as this one.

        The scope is created when you first write to it. This method is cheap enough to call on every request, and only
        the most recently used scopes are kept open.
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
        """Return the names of the store's scopes."""
        return self._folders.names()

    def delete_scope(self, name: str) -> None:
        """Permanently delete a scope and everything in it."""
        if not (store := self.scoped(name)._store).exists() or not store.folder.is_dir():
            raise NotFound(f"There is no scope {name!r:.80}. See `expel scopes list`.")
        store.index.discard(str(store.vectors.generation))
        store.close()
        self._folders.delete(name)
        self._scopes.pop(name, None)

    async def agather(self, tasks: TaskSource, **settings: Unpack[typed.GatherOptions]) -> GatherReport:
        """Attempt each training task, and store every attempt.

        After a failure, a model reflects on what went wrong and the agent tries again, up to `max_trials` attempts in
        all. Tasks that an earlier call finished are skipped.
        """
        async with self._session(options.GATHER, settings, tasks) as session:
            return await change.redoing(learn.gather, read_tasks(tasks, session.settings), session)

    async def aextract(self, **settings: Unpack[typed.WritingOptions]) -> ExtractReport:
        """Update the insight list from the stored trajectories that have not been learned from yet."""
        async with self._session(options.EXTRACT, settings) as session:
            session.factory.insight_model()
            session.warn_if_new()
            return await learn.extract(paper_learner(session.settings), session)

    async def alearn(
        self, tasks: TaskSource, *, validate: bool = False, **settings: Unpack[typed.LearnOptions]
    ) -> LearnReport:
        """Learn from training tasks: gather attempts, then write insights from them.

        Spending limits apply to both steps together. With `learner="verified"`, each proposed insight is tested on the
        training tasks before it is kept.

        With `validate=True`, a fraction of the tasks (`holdout`) is held out, and the new insight list is kept only if
        it does no worse on them than the old list.
        """
        async with self._session(options.VALIDATE if validate else options.LEARN, settings, tasks) as session:
            work, chosen = learn_and_validate if validate else learn.learn, read_tasks(tasks, session.settings)
            learn.checked_learner(session)  # A missing model is found before `redo` retires anything.
            return await change.redoing(work, chosen, session)

    async def adiagnose(
        self, log: str | PathLike[str] | None = None, *, apply: bool = False, **settings: Unpack[typed.WritingOptions]
    ) -> Diagnosis:
        """Find the recurring causes of the stored failures, or of those in the trajectory file `log`. No agent is run.

        Each cause has a count, its failures and a proposed fix. With `apply=True`, the fixes wait for your review, and
        the failures behind them are stored.
        """
        async with self._session(options.DIAGNOSE, settings) as session:
            found = diagnose.judged(Path(log) if log else None, self._store, session.settings)
            return await diagnose.diagnose(*found, session, apply=apply)

    async def aevaluate(self, tasks: TaskSource, **settings: Unpack[typed.LearnOptions]) -> Comparison:
        """Measure whether the guidance helps on `tasks`, which should not be the training tasks.

        Each task is attempted once for each kind of guidance in `arms`, by default without guidance and with it. The
        result compares the last arm with the first, and has a `difference`, an `interval` and a `verdict`.
        """
        async with self._session(options.EVAL, settings, tasks) as session:
            chosen, folds = read_tasks(tasks, session.settings), session.settings.folds
            return await (cross_validate(chosen, folds, session) if folds else evaluate(chosen, session))

    async def aaudit(self, tasks: TaskSource, *, prune: bool = False, **settings: Unpack[typed.RunOptions]) -> Audit:
        """Measure how much each insight helps or hurts on `tasks`, using `rollouts` attempts in total.

        With `prune=True`, the insights that hurt are removed, unless they are pinned.
        """
        async with self._session(options.AUDIT, settings, tasks) as session:
            return await audit(read_tasks(tasks, session.settings), session, prune=prune)

    async def arecheck(self, *, prune: bool = False, **settings: Unpack[typed.RunOptions]) -> Recheck:
        """Find out which verified insights still fix their training tasks, for example with a new model.

        With `prune=True`, those that fix nothing are removed, unless they are pinned.
        """
        async with self._session(options.RECHECK, settings) as session:
            return await recheck_insights(session, prune=prune)

    async def ajudge(self, **settings: Unpack[typed.JudgeOptions]) -> JudgeReport:
        """Give a verdict to each stored trajectory that has none, using a judge model or your own `evaluator`."""
        async with self._session(options.JUDGE, settings) as session:
            return await judge.judge(session)

    async def aregrade(self, *, overrule: bool = False, **settings: Unpack[typed.JudgeOptions]) -> RegradeReport:
        """Judge the stored attempts again, for example after your evaluator has changed.

        A success that now fails is no longer shown as an example, and the insights written from it are flagged.
        Verdicts that people gave stand, unless you pass `overrule=True`.
        """
        async with self._session(options.REGRADE, settings) as session:
            return await change.regrade(session, overrule=overrule)

    async def async_(
        self,
        transcripts: str | PathLike[str],
        *,
        to: str | PathLike[str] = "AGENTS.md",
        projects: Sequence[str] = (),
        dry_run: bool = False,
        **settings: Unpack[typed.WritingOptions],
    ) -> SyncReport:
        """Learn from the transcripts of Claude Code or Codex, and update the marked block of the file `to`.

        Only conversations that began in the repository of `to`, or in one of the folders `projects`, are read. The
        async twin of `sync` is `async_`, because `async` is a keyword.
        """
        async with self._session(options.SYNC, settings) as session:
            return await Sync(session, self.insights).run(Path(transcripts), Path(to), projects, dry_run=dry_run)

    async def acheck_judge(
        self, log: str | PathLike[str] | None = None, *, blind: bool = False, **settings: Unpack[typed.JudgeOptions]
    ) -> Agreement:
        """Measure how often the judge model, or another `evaluator`, agrees with verdicts that you trust.

        The trusted verdicts come from the trajectory file `log`, or from this store if you give no file. With
        `blind=True`, the judge does not see the expected answers. No stored verdict is changed.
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
        **settings: Unpack[typed.WritingOptions],
    ) -> ExtractReport:
        """Rewrite the insights of another store or file for a new kind of task, and add them to this store.

        Describe the new tasks with the settings `instructions` and `examples`, or pass a suite that has both as `to`.
        `about` describes the tasks that `source` learned from. With `with_examples=False`, no examples are shown.
        """
        if to and not is_suite(to):
            raise InputError(f"{to} is no suite. Describe the new tasks with --instructions and --examples.")
        async with self._session(options.TRANSFER, settings, to or ()) as session:
            return await transfer(Path(source), about, session, with_examples=with_examples)

    async def arun(self, task: str | Task, **settings: Unpack[typed.RunOptions]) -> RunReport:
        """Attempt one task with the guidance, and return a report with the `answer`.

        The model is asked again on every call. The attempt is not stored as a trajectory, so nothing is learned from
        it.
        """
        async with self._session(options.RUN, settings) as session:
            return await run(read_task(task, session.settings), session)

    async def adoctor(self, tasks: TaskSource | None = None, **settings: Unpack[typed.LearnOptions]) -> Checkup:
        """Check that the models, the embedder, the sandbox and the store work.

        If you pass `tasks`, the agent and the evaluator are checked too. The check makes about five calls to each
        model, and stores nothing.
        """
        chosen = self._with(options.DOCTOR, settings, tasks or ())
        return await doctor(None if tasks is None else partial(read_tasks, tasks, chosen), chosen, self._store)

    def release(
        self, path: str | PathLike[str], *, replace: bool = False, **settings: Unpack[typed.RecallOptions]
    ) -> Manifest:
        """Save the current guidance to one read-only file, which `Release` can serve without the store.

        The file holds the insights, the examples, the skills and the recall settings. An existing file is overwritten
        only with `replace=True`.
        """
        return release(Path(path), self._store, self._log, self._with(options.RELEASE, settings), replace=replace)

    def recall(self, task: str | Task | Sequence[Any], **settings: Unpack[typed.RecallOptions]) -> Guidance:
        """Return the guidance for a task: the insights, the relevant skills and the `k` most similar successes.

        Put `str(guidance)` in your agent's prompt. No chat model is called. In a conversation, pass the chat messages
        so far as `task`.
        """
        chosen = self._with(options.RECALL, settings)
        recall = served(self._store, self._log, chosen)
        guidance = recall.guidance(read_task(task, chosen))
        idle_k = recall.mix == "insights" and chosen.k not in (0, Settings.model_fields["k"].default)
        self._warn_once([*guidance.notes, *[_NO_EXAMPLES] * idle_k])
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
        """Store an attempt that your agent made elsewhere, such as in production, for `extract` to learn from.

        `attempt` is anything that an agent may return: text, chat messages or steps. If you do not know the outcome
        yet, leave out `success`, and give the verdict later with `feedback` or `judge`.

        `recall` can show a recorded success at once. By default, a failure is learned from only once the same task has
        a success too. If a stored success turns out to be wrong, record the same answer with `success=False`, and
        `recall` stops showing it.
        """
        task, verdict = read_task(task, self._settings), verdict_of(success, score, feedback)
        return record(task, attempt, verdict, self._store, self._log, self._settings)

    def feedback(
        self, trajectory_id: str, *, success: bool, score: float | None = None, feedback: str = ""
    ) -> Trajectory:
        """Set or correct the verdict of a stored trajectory. `feedback` says in words what went wrong or right."""
        if (verdict := verdict_of(success, score, feedback)) is None:
            raise InputError("success must be true or false.")
        return give_verdict(trajectory_id, verdict, self._store.pool, self._log)

    def learn_in_background(self, every: int | None = None, **settings: Unpack[typed.WritingOptions]) -> None:
        """Run `extract` in the background after every `every` new verdicts, until `close` is called.

        Nothing happens unless you give `every` or the setting `learn_every`. Each scope learns from its own verdicts.
        Spending limits apply to all background extractions together, and `status` reports any that failed.
        """
        chosen = self._with(options.BACKGROUND, {**settings, "learn_every": every})
        if count := chosen.learn_every:
            session = open_session(self._store, self._log, chosen)
            learning = keep_learning(count, learn.checked_learner(session, has_tasks=False), session)
            self._background.enter_context(in_background(learning, session.factory.opened.aclose))

    def status(self) -> Status:
        """Return the store's counts, its pending work and what it has cost so far."""
        return status(self._store, self._log, self._settings)

    def reindex(self) -> int:
        """Embed the solved tasks again with the `embedder` given to the constructor, and return how many there are."""
        return self._store.index.rebuild()

    def read_tasks(self, tasks: TaskSource, **settings: Unpack[typed.ReadTasksOptions]) -> list[Task]:
        """Return the tasks as `learn` and the other methods would read them, so that you can check a file."""
        return read_tasks(tasks, self._with(options.READ_TASKS, settings, tasks))

    def fetch_tasks(
        self, benchmark: str, *, mirror: str | None = None, **settings: Unpack[typed.FetchOptions]
    ) -> list[Path]:
        """Download a benchmark's official files into the `data` folder, and return the paths of the new files."""
        from expel.tasks.benchmarks.fetching import fetch

        chosen = sources.override(self._with(options.FETCH, settings), {"benchmark": benchmark})
        return fetch(benchmark, chosen.data, mirror, chosen.timeout)

    def estimate(
        self, command: estimate.Command, tasks: TaskSource = (), **settings: Unpack[typed.AnyOptions]
    ) -> Usage:
        """Estimate the most calls, tokens and dollars that a command would use, without running it.

        `command` is a name such as `"learn"` or `"eval"`. Use `"validate"` for `learn` with `validate=True`.
        """
        chosen = self._with(options.COMMANDS.get(command, {}), settings, tasks)
        if command == "regrade":
            return estimate.judging(change.gradable(self._store.pool), chosen)
        if command == "diagnose":
            path = Path(tasks) if isinstance(tasks, str | PathLike) else None
            return estimate.diagnosing(*diagnose.judged(path, self._store, chosen), chosen)
        if command == "check-judge":
            return estimate.judging(self._known(tasks if isinstance(tasks, str | PathLike) else None), chosen)
        read = [] if command in ("extract", "recheck", "judge", "voyager", "skillweaver") else read_tasks(tasks, chosen)
        return estimate.estimate(command, read, chosen, self._store if self._store.exists() else None)

    def runs(self, *, run_id: int | None = None, offset: int = 0, limit: int = -1) -> list[Run]:
        """Return the stored runs of earlier commands with their reports, newest first."""
        return self._store.runs.select(run_id=run_id, offset=offset, limit=limit)

    def attempts(self, run_id: int, task_id: str | None = None) -> list[RunAttempt]:
        """Return an evaluation's first attempts in every arm, each with the guidance that it was given."""
        return self._store.runs.attempts(run_id, task_id)

    def html_report(self, result: Comparison | Audit) -> str:
        """Return a self-contained HTML page with the charts for a result of `evaluate` or `audit`."""
        return report.page(result, self.insights.overview(), self._store.runs)

    def export_store(self, path: str | PathLike[str], *, replace: bool = False) -> dict[str, int]:
        """Write the whole store to one portable file, and return the number of rows written from each table."""
        return self._store.export_file(Path(path), replace=replace)

    def import_store(self, path: str | PathLike[str]) -> dict[str, int]:
        """Create this store from a file written by `export_store`. If the import fails, nothing is stored."""
        return self._store.import_file(Path(path), is_scope=bool(self.scope))

    gather, extract, learn = blocking(agather), blocking(aextract), blocking(alearn)
    evaluate, audit, judge, run = blocking(aevaluate), blocking(aaudit), blocking(ajudge), blocking(arun)
    check_judge, transfer, doctor = blocking(acheck_judge), blocking(atransfer), blocking(adoctor)
    arecall, arecord, afeedback = threaded(recall), threaded(record), threaded(feedback)
    astatus, areindex, arelease = threaded(status), threaded(reindex), threaded(release)
    regrade, recheck, diagnose = blocking(aregrade), blocking(arecheck), blocking(adiagnose)
    sync = blocking(async_)

    def _known(self, log: str | PathLike[str] | None) -> list[Trajectory]:
        stored = self._store.pool.select if self._store.exists() else list
        return with_known_verdicts(recording.read_whole(Path(log)) if log else stored())

    def _with(self, taken: options.Options, settings: Mapping[str, Any], tasks: TaskSource = ()) -> Settings:
        """The settings of one call. It warns once of each of the call's own that has no effect."""
        if fixed := Storage.model_fields.keys() & settings.keys():
            raise InputError(f"Give {min(fixed)} to Experience(...), not to one of its methods.")
        chosen = sources.override(self._load(self._given, tasks) if is_suite(tasks) else self._settings, settings)
        chosen = with_evaluator(with_learner(chosen, taken), taken)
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
            with change.trusting_known_scales(session):
                yield replace(session, origin=Origin(tasks=source, command=self._command_line))
        for note in session.journal.take_note(seeded="seed" in taken):
            log.warning(note)
