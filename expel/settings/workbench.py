"""A store and one command's parts, wired together into the phases that commands are made of."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from expel.core import scope
from expel.core.calling import in_thread
from expel.core.guidance import Guidance
from expel.core.insights import Insight
from expel.core.protocols import Writer
from expel.core.records import Task
from expel.core.reports import ExtractReport, GatherReport, JudgeReport
from expel.evidence import arms, metrics
from expel.evidence.comparison import Comparison, compare
from expel.evidence.rollouts import Results, Rollout, roll_out
from expel.learning import recording
from expel.learning.batches import lone_batches
from expel.learning.extract import Extraction
from expel.learning.gather import gather
from expel.learning.ledger import Ledger
from expel.learning.recall import Recall
from expel.retry.trials import TrialLoop
from expel.settings.fingerprint import fingerprint
from expel.settings.parts import Parts, voting
from expel.settings.stores import Store, store_of
from expel.settings.values import Settings
from expel.stores.runs import SqlRun as SqlRun

log = logging.getLogger(__name__)


def recall_of(store: Store, insights: Sequence[Insight], settings: Settings) -> Recall:
    return Recall(insights, store.pool, store.index, settings.k, settings.insight_tokens, settings.example_tokens)


@dataclass(frozen=True)
class Workbench:
    store: Store
    ledger: Ledger
    parts: Parts
    settings: Settings

    async def gather(self, tasks: Sequence[Task]) -> GatherReport:
        parts, settings = self.parts, self.settings
        loop, examples = parts.trial_loop(tasks, max_trials=settings.max_trials), parts.examples
        self.store.index.adopt_embedder()
        run = self.store.runs.resume("gather", fingerprint(settings, tasks))
        with scope.at("gather", settings.seed, run=scope.current().run or run.id):
            runner = parts.meter.start("gather", settings.concurrency)
            report = await gather(tasks, loop, self.store.pool, runner, examples)
        return run.end(report.replace(usage=parts.meter.usage))

    async def extract(self, writer: Writer) -> ExtractReport:
        store, settings, meter = self.store, self.settings, self.parts.meter
        run = store.runs.resume("extract", fingerprint="")
        extraction = Extraction(
            store.pool, store.batches, self.ledger, writer, voting(settings), settings.insight_tokens
        )
        verdicts = store.online.verdicts
        lone = await in_thread(lone_batches, store.batches, settings.lone_failures, store.pool, store.index)
        report = await extraction.run(settings.chunk_size, lone, meter.start("extract"))
        if report.complete:
            store.online.caught_up(verdicts)
        return run.end(report.replace(usage=meter.usage))

    async def judge(self) -> JudgeReport:
        store, meter, evaluator = self.store, self.parts.meter, self.parts.judge()
        waiting = store.pool.select(waiting=True, limit=self.settings.limit)
        with scope.at("judge", self.settings.seed):
            runner = meter.start("judge", self.settings.concurrency)
            report = await recording.judge_waiting(waiting, evaluator, store.pool, store.log, runner)
        return report.replace(usage=meter.usage)

    def recall(self, insights: Sequence[Insight]) -> Recall:
        return recall_of(self.store, insights, self.settings)

    def lessons_by_arm(self, current: Sequence[Insight]) -> dict[str, Guidance]:
        def listed(arm: str) -> Sequence[Insight]:
            if (version := arms.version_of(arm)) is not None:
                return self.ledger.at(version).insights
            return current if arm in arms.LISTING else ()

        return {arm: self.recall(listed(arm)).lessons for arm in self.settings.arms}

    def plan(self, tasks: Sequence[Task], lessons: Mapping[str, Guidance], repeats: int | None = None) -> list[Rollout]:
        seed, repeats = self.settings.seed, repeats or self.settings.repeats
        return list(arms.plan(tasks, lessons, self.recall(()), self.parts.examples, seed=seed, repeats=repeats))

    def resume(self, command: str, tasks: Sequence[Task]) -> SqlRun:
        """The unfinished run of the same command, tasks and agent, or a new one."""
        return self.store.runs.resume(command, fingerprint(self.settings, tasks) + self.parts.agent_code())

    async def roll_out(self, phase: str, run: SqlRun, plan: Sequence[Rollout], loop: TrialLoop) -> Results:
        with scope.at(phase, self.settings.seed, run=run.id):
            return await roll_out(plan, loop, run, self.parts.meter.start(phase, self.settings.concurrency))

    async def compare(
        self, phase: str, run: SqlRun, plan: Sequence[Rollout], loop: TrialLoop, names: Sequence[str]
    ) -> Comparison:
        results = await self.roll_out(phase, run, plan, loop)
        metric = metrics.choose(self.settings.metric, results.trials.values())
        return compare(plan, results, names, metric).replace(usage=self.parts.meter.usage)

    @contextmanager
    def apart(self, folder: Path) -> Iterator["Workbench"]:
        """The same parts, budget and journal, on another store."""
        embedder = self.settings.embedder or self.store.vectors.embedder
        changes = {"store": folder, "embedder": embedder, "chroma_url": None, "review": False}
        settings = self.settings.model_copy(update=changes)
        with closing(store_of(settings)) as store:
            yield replace(self, store=store, ledger=Ledger(store.log), settings=settings)

    def warn_if_new(self) -> None:
        if not self.store.exists():
            log.warning("There was no store at %s, so nothing has been learned. Check --store.", self.settings.store)
