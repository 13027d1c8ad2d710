"""What the commands share: the settings, the store, one budget, and models that are made when first needed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from expel.core import metrics
from expel.core.calling import in_thread
from expel.core.insights import Insight
from expel.core.protocols import R, StoredRun
from expel.core.records import Task, Trajectory
from expel.core.reports import Origin, Progress, Report
from expel.evidence import arms, paired
from expel.evidence.arms import Arm
from expel.evidence.comparison import Comparison, Fold, compare
from expel.evidence.rollouts import Results, Rollout, roll_out
from expel.factories import methods
from expel.factories.actors import ExamplesFor, actor_name, agent_code, drafter
from expel.factories.evaluators import evaluator
from expel.factories.factory import Factory
from expel.factories.fingerprint import attempt_identity, fingerprint
from expel.factories.guidance import recall_of, released, runnable_skills
from expel.factories.models import ChatModels, chat_models, model_name
from expel.factories.retrievers import retriever_code, retriever_of
from expel.factories.stores import Store, store_of
from expel.guidance.recall import Recall
from expel.guidance.thoughts import by_thought
from expel.insights.log import InsightLog
from expel.io.extras import require_extra
from expel.journal import scope
from expel.journal.attempts import CachedAttempts, Try
from expel.journal.cache import Cache
from expel.retry.trials import TrialLoop
from expel.runners.prefetch import Prefetcher
from expel.runners.progress import ProgressTracker
from expel.settings.schema import Settings
from expel.skills.library import Library

log = logging.getLogger(__name__)


def open_session(
    store: Store,
    insights: InsightLog,
    settings: Settings,
    on_progress: Callable[[Progress], None] | None = None,
    models: ChatModels | None = None,
) -> "Session":
    """Nothing is called or written yet. It shares the budget of another session's `models`."""
    progress, journal = ProgressTracker(on_progress), Cache(store.journal)
    models = replace(models, journal=journal) if models else chat_models(settings, journal, progress.spend)
    factory = Factory(settings, journal, models, partial(runnable_skills, store, settings), models.budget.count_run)
    session = Session(store, insights, settings, factory, progress, journal, models)
    if not settings.scheduler:
        return session
    require_extra("dask", "--scheduler", "distributed")
    from expel.factories.dask_executor import DaskExecutor

    return replace(session, executor=DaskExecutor(session.factory))


@dataclass(frozen=True)
class Session:
    store: Store
    log: InsightLog
    settings: Settings
    factory: Factory
    progress: ProgressTracker
    journal: Cache
    models: ChatModels
    origin: Origin = field(default_factory=Origin)
    """The task file and the command line, where there are such."""
    executor: Callable[..., Try] | None = None
    """Has other machines make the attempts."""

    @property
    def library(self) -> Library:
        return Library(self.store.skills, self.settings.retire_after)

    def trial_loop(self, tasks: Sequence[Task], *, max_trials: int) -> TrialLoop:
        agent, memory = methods.agent_of(self.factory, tasks), methods.memory(self.settings)
        reflector = methods.reflector(self.factory) if max_trials > 1 and memory.reflections else None
        loop = TrialLoop(agent, evaluator(self.factory, tasks), reflector, max_trials, memory)
        cache = CachedAttempts(self.journal, attempt_identity(self.settings), self.factory.notes)
        return replace(loop, executor=self.executor and self.executor(tasks, revising=True), cache=cache)

    def notes(self) -> list[str]:
        """What a reader of the result must know about how it came about."""
        return [*self.factory.notes, *self.journal.take_note()]

    def resume(self, command: str, tasks: Sequence[Task], *, even_if_complete: bool = False) -> StoredRun:
        """The unfinished run of the same command, tasks and agent, or a new one."""
        self.journal.any_run |= self.settings.reuse and command in ("eval", "audit")
        run = self.store.runs.resume(command, self._fingerprint(tasks), even_if_complete=even_if_complete)
        return self.described(run, tasks)

    def described(self, run: StoredRun, tasks: Sequence[Task] = ()) -> StoredRun:
        """Notes what the run is made with. Without `tasks`, only the writer works in it."""
        settings = self.settings
        agent = (actor_name(settings, tasks) or model_name(settings.agent, settings)) if tasks else ""
        model = settings.model if tasks else settings.insight_model or settings.model
        run.describe(self.origin.replace(agent=agent, model=model_name(model or "", settings)))
        return run

    async def judging(self, command: str, work: Awaitable[R]) -> R:
        """Does it as a run, so that it resumes while it is unfinished, and otherwise asks the judge again."""
        run = self.store.runs.resume(command, fingerprint(self.settings, ()))
        with scope.at(command, self.settings.seed, run=run.id):
            report = (await work).replace(usage=self.progress.usage)
        run.end(Report(usage=report.usage, problems=report.problems, stopped=report.stopped))
        return report

    def unfinished(self, command: str, tasks: Sequence[Task]) -> StoredRun | None:
        return self.store.runs.find(command, self._fingerprint(tasks))

    async def plan(
        self,
        run: StoredRun | None,
        tasks: Sequence[Task],
        lists: Mapping[str, Sequence[Insight]],
        repeats: int | None = None,
    ) -> Prefetcher[Rollout]:
        """The rollouts of the arms in `lists`. Retrieval has begun by the return, and goes on in a thread."""
        repeats = repeats or self.settings.repeats
        plan = Prefetcher(self._planned(run, tasks, lists, repeats), len(tasks) * len(lists) * repeats)
        self.factory.opened.callback(plan.abandon)
        if plan and not await plan.has(0):
            await plan.whole()
        return plan

    async def roll_out(self, phase: str, run: StoredRun, loop: TrialLoop, plan: Sequence[Rollout]) -> Results:
        with scope.at(phase, self.settings.seed, run=run.id):
            runner = self.progress.start(phase, self.settings.concurrency)
            results = await roll_out(plan, loop, run, runner, keeps_guidance=phase == "eval")
        return replace(results, notes=[*self.notes(), *results.notes])

    async def compare(
        self,
        phase: str,
        run: StoredRun,
        loop: TrialLoop,
        plan: Sequence[Rollout],
        names: Sequence[str],
        folds: Sequence[Fold] = (),
    ) -> Comparison:
        results, _ = await asyncio.gather(self.roll_out(phase, run, loop, plan), in_thread(paired.load))
        metric = metrics.choose(self.settings.metric, results.trials.values())
        comparison = compare(plan, results, names, metric, folds).replace(usage=self.progress.usage)
        # Errors that follow the guidance settle a choice of list. An evaluation reports them, and tries them again.
        return comparison.replace(problems=(*results.raised, *results.problems)) if phase == "eval" else comparison

    @contextmanager
    def with_store(self, folder: Path) -> Iterator["Session"]:
        """The same models, budget and journal, on another store."""
        embedder = self.settings.embedder or (self.store.vectors.embedder if self.store.exists() else None)
        changes = {
            "store": folder,
            "scope": None,
            "release": None,
            "embedder": embedder,
            "chroma_url": None,
            "review": False,
        }
        settings = self.settings.model_copy(update=changes)
        with closing(store_of(settings)) as store:
            yield replace(self, store=store, log=InsightLog(store.log), settings=settings)

    def warn_if_new(self) -> None:
        if self.store.exists() or self.settings.release:
            return
        if scope := self.settings.scope:
            log.warning("There was no scope %r, so nothing has been learned in it. Check --scope.", scope)
        else:
            log.warning(
                "There was no store at %s, so nothing has been learned. Check --store.", self.settings.store_folder
            )

    def _fingerprint(self, tasks: Sequence[Task]) -> str:
        return fingerprint(self.settings, tasks) + agent_code(self.settings) + retriever_code(self.settings)

    def _planned(
        self, run: StoredRun | None, tasks: Sequence[Task], lists: Mapping[str, Sequence[Insight]], repeats: int
    ) -> Iterator[Rollout]:
        def retrieve(alike: Sequence[Arm], recall: Recall) -> Iterator[list[Trajectory]]:
            """A task keeps the examples that an unfinished run has paid for."""
            arm = alike[0]
            earlier = run.examples(["audit", *(one.name for one in alike)]) if run and not arm.release else {}
            found = recall.similar(tasks, None if arm.retriever is None else retriever_of(arm.retriever), arm.k)
            return (recall.by_id(earlier.get(t.id, ()), t) or new for t, new in zip(tasks, found, strict=True))

        own, recall = {arm.name: arm for arm in self.settings.compared}, recall_of(self.store, self.log, self.settings)
        named = {name: own.get(name) or arms.arm_of(name) for name in lists}
        sources = ((arm, released(arm, self.settings) or recall) for arm in named.values())
        sides = [(arm, source, source.insights if arm.release else lists[arm.name]) for arm, source in sources]
        thoughts = {arm.name: by_thought(source, arm.k) for arm, source, _ in sides if arm.by_thought}
        for rollout in arms.plan(tasks, sides, retrieve, repeats):
            examples_for = partial(thoughts[rollout.arm], rollout.task) if rollout.arm in thoughts else None
            unrevised = partial(self._unrevised, tasks, examples_for)
            yield replace(rollout, adapt=unrevised) if examples_for or not named[rollout.arm].revises else rollout

    def _unrevised(self, tasks: Sequence[Task], examples_for: ExamplesFor | None, loop: TrialLoop) -> TrialLoop:
        executor = self.executor and self.executor(tasks, revising=False, examples_for=examples_for)
        cache = loop.cache and replace(loop.cache, identity=f"{loop.cache.identity} {bool(examples_for)}")
        return replace(loop, agent=drafter(self.factory, tasks, examples_for), executor=executor, cache=cache)
