"""`Experience`: the one thing that a front end calls."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from expel.core import scope
from expel.core.calling import in_thread
from expel.core.coercion import as_attempt, verdict_of
from expel.core.errors import InputError
from expel.core.guidance import Guidance
from expel.core.protocols import Writer
from expel.core.records import Attempt, Task, Trajectory, Usage
from expel.core.reports import ExtractReport, GatherReport, LearnReport, Problem, Progress, RunReport, Status
from expel.core.text import digest
from expel.evidence.arms import guidance_by_arm
from expel.evidence.comparison import Comparison
from expel.evidence.evaluate import Plan, evaluate
from expel.learning.batches import new_batches
from expel.learning.browsing import Trajectories
from expel.learning.curation import Insights
from expel.learning.extract import Extraction
from expel.learning.gather import gather
from expel.learning.ledger import Ledger
from expel.learning.recall import Recall
from expel.retry.trials import act
from expel.runners.meter import Meter
from expel.runners.twins import blocking, threaded
from expel.settings import dry_run, sources
from expel.settings.fingerprint import fingerprint
from expel.settings.parts import Parts, read_task, read_tasks, voting
from expel.settings.stores import STORE_SETTINGS, store_of
from expel.settings.values import Settings
from expel.tasks.files import TaskSource

log = logging.getLogger(__name__)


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
        **settings: Any,
    ) -> None:
        self._settings = sources.load(Path(config) if config else None, {"store": store, **settings})
        self._on_progress = on_progress
        self._store = store_of(self._settings)
        if not create and not self._store.exists():
            raise InputError(f"There is no store at {self._settings.store}. Check --store, or run `expel learn` first.")
        self._ledger = Ledger(self._store.log)
        self.insights = Insights(self._ledger, voting(self._settings))
        self.trajectories = Trajectories(self._store.pool, self._store.index)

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
        self._store.close()

    async def agather(self, tasks: TaskSource, **settings: Any) -> GatherReport:
        """Tries each task until it succeeds or `max_trials` is reached, reflecting in between."""
        async with self._parts(settings) as parts:
            return await self._gather(tasks, parts)

    async def aextract(self, **settings: Any) -> ExtractReport:
        """Revises the insight list from the trajectories that it has not learned from yet."""
        async with self._parts(settings) as parts:
            writer = parts.writer()
            self._warn_if_new()
            return await self._extract(writer, parts)

    async def alearn(self, tasks: TaskSource, **settings: Any) -> LearnReport:
        """Gathers, then extracts, under one budget."""
        async with self._parts(settings) as parts:
            writer = parts.writer()
            gathered = await self._gather(tasks, parts)
            if gathered.stopped:
                unstarted = ExtractReport(insights=len(self.insights), stopped="Extraction waits for gathering.")
                return LearnReport(gather=gathered, extract=unstarted)
            return LearnReport(gather=gathered, extract=await self._extract(writer, parts))

    async def aevaluate(self, tasks: TaskSource, **settings: Any) -> Comparison:
        """Attempts each task once in each of the `arms`, and sets the last arm against the first."""
        async with self._parts(settings) as parts:
            chosen = read_tasks(tasks, parts.settings)
            loop = parts.trial_loop(chosen, max_trials=1)
            self._warn_if_new()
            plan = await in_thread(self._plan, chosen, parts)
            run = self._store.runs.resume("eval", fingerprint(parts.settings, chosen) + parts.agent_code())
            with scope.at("eval", parts.settings.seed, run=run.id):
                runner = parts.meter.start("eval", parts.settings.concurrency)
                comparison = await evaluate(plan, loop, self._store.pool, run, runner)
            return run.end(comparison.replace(usage=parts.meter.usage))

    async def arun(self, task: str | Task, **settings: Any) -> RunReport:
        """One attempt with the guidance. It is a new sample every time, and does not join the pool."""
        async with self._parts(settings) as parts:
            chosen = read_task(task, parts.settings)
            agent, attempts = parts.agent([chosen]), []
            self._warn_if_new()
            guidance = await self.arecall(chosen, **settings)
            guidance = guidance.replace(examples=guidance.examples or parts.examples)

            async def attempt(task: Task) -> None:
                attempts.append(await act(agent, task, guidance))

            with scope.at("run", uuid4().hex):
                outcome = await parts.meter.start("run")([chosen], attempt)
            return RunReport(
                attempt=attempts[0] if attempts else Attempt(),
                guidance=guidance,
                usage=parts.meter.usage,
                problems=tuple(Problem(id=task.id, message=message) for task, message in outcome.errors),
                stopped=outcome.stopped,
            )

    def recall(self, task: str | Task, **settings: Any) -> Guidance:
        """The insights, and the `k` most similar successes. No chat model is called."""
        chosen = self._with(settings)
        return self._recall(chosen).guidance(read_task(task, chosen).instruction)

    def record(
        self, task: str | Task, attempt: object, *, success: bool, score: float | None = None, feedback: str = ""
    ) -> Trajectory:
        """Stores work done elsewhere, in any form that an agent may return. The next `extract` takes it."""
        task, work = read_task(task, self._settings), as_attempt(attempt)
        verdict = verdict_of(success, score, feedback)
        with self._store.log.transaction():
            self._store.index.adopt_embedder()
            trial = len(self._store.pool.trials(task.key))
            trajectory = Trajectory(
                id=digest("record", task.key, trial), task=task, trial=trial, attempt=work, verdict=verdict
            )
            self._store.pool.save(trajectory)
        return trajectory

    def status(self) -> Status:
        """Counts, pending work and spending."""
        store = self._store
        waiting = store.batches.pending()
        problems = [*store.pool.errors(), *((batch.id, batch.problem) for batch in waiting if batch.problem)]
        return Status(
            **store.pool.counts(),
            insights=len(self.insights),
            pending_batches=len(waiting) + len(new_batches(store.batches, self._settings.chunk_size)),
            problems=tuple(Problem(id=where, message=message) for where, message in problems),
            embedder=store.vectors.embedder,
            spending=store.journal.spending(),
            runs=tuple(store.runs.summaries()),
        )

    def reindex(self) -> int:
        """Embeds the solved tasks anew, with the `embedder` given to the constructor. Returns their number."""
        return self._store.index.rebuild()

    def read_tasks(self, tasks: TaskSource, **settings: Any) -> list[Task]:
        """The tasks as the other methods would take them."""
        return read_tasks(tasks, self._with(settings))

    def estimate(self, command: dry_run.Command, tasks: TaskSource = (), **settings: Any) -> Usage:
        """Roughly the most that `gather`, `extract`, `learn`, `eval` or `run` would use. Nothing changes."""
        chosen = [] if command == "extract" else self.read_tasks(tasks, **settings)
        return dry_run.estimate(command, chosen, self._with(settings), self._store if self._store.exists() else None)

    gather, extract, learn = blocking(agather), blocking(aextract), blocking(alearn)
    evaluate, run = blocking(aevaluate), blocking(arun)
    arecall, arecord, astatus, areindex = threaded(recall), threaded(record), threaded(status), threaded(reindex)

    async def _gather(self, tasks: TaskSource, parts: Parts) -> GatherReport:
        settings = parts.settings
        chosen = read_tasks(tasks, settings)
        loop, examples = parts.trial_loop(chosen, max_trials=settings.max_trials), parts.examples
        self._store.index.adopt_embedder()
        run = self._store.runs.resume("gather", fingerprint(settings, chosen))
        with scope.at("gather", settings.seed, run=run.id):
            runner = parts.meter.start("gather", settings.concurrency)
            report = await gather(chosen, loop, self._store.pool, runner, examples)
        return run.end(report.replace(usage=parts.meter.usage))

    async def _extract(self, writer: Writer, parts: Parts) -> ExtractReport:
        store, settings = self._store, parts.settings
        run = store.runs.resume("extract", fingerprint="")
        extraction = Extraction(store.pool, store.batches, self._ledger, writer, voting(settings))
        report = await extraction.run(settings.chunk_size, parts.meter.start("extract"))
        return run.end(report.replace(usage=parts.meter.usage))

    def _plan(self, tasks: Sequence[Task], parts: Parts) -> Plan:
        """All guidance is fixed before the first attempt, so that a learner at work cannot change it midway."""
        settings, examples = parts.settings, parts.examples
        recall = self._recall(settings)
        return [(task, guidance_by_arm(task, settings.arms, recall, examples, settings.seed)) for task in tasks]

    def _recall(self, settings: Settings) -> Recall:
        budgets = (settings.k, settings.insight_tokens, settings.example_tokens)
        return Recall(self._ledger.current(), self._store.pool, self._store.index, *budgets)

    def _warn_if_new(self) -> None:
        if not self._store.exists():
            log.warning("There was no store at %s, so nothing has been learned. Check --store.", self._settings.store)

    def _with(self, settings: Mapping[str, Any]) -> Settings:
        if fixed := STORE_SETTINGS & settings.keys():
            raise InputError(f"Give {min(fixed)} to Experience(...), not to one of its methods.")
        return sources.override(self._settings, settings)

    @asynccontextmanager
    async def _parts(self, settings: Mapping[str, Any]) -> AsyncIterator[Parts]:
        parts = Parts(self._with(settings), self._store.journal, Meter(self._on_progress))
        try:
            yield parts
        finally:
            await parts.close()
