"""Gathering: the trial loop on every training task, with every trial kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from expel.core.guidance import Guidance
from expel.core.protocols import Index, Pool, StoredRun
from expel.core.records import LABEL, Task, Trajectory, unparsable_share
from expel.core.reports import Problem
from expel.insights.log import InsightLog
from expel.journal import scope
from expel.pool.labels import add_labels, doubts
from expel.pool.regrading import Grader, Regrading
from expel.pool.reports import GatherReport
from expel.retry.trials import TrialLoop
from expel.runners.concurrent import Outcome, Runner
from expel.runners.progress import ProgressTracker
from expel.tasks.examples import Examples


def attempts(task: Task, pool: Pool) -> list[Trajectory]:
    """Its trials, without its label."""
    return [trial for trial in pool.trials(task.key) if not (trial.verdict and trial.verdict.judge == LABEL)]


@dataclass(frozen=True)
class Gathering:
    pool: Pool
    index: Index
    log: InsightLog
    loop: Callable[[int], TrialLoop]
    """For a number of trials."""
    max_trials: int
    grader: Grader
    examples: Examples
    begin: Callable[[Sequence[Task]], StoredRun]
    notes: Callable[[], list[str]]
    progress: ProgressTracker
    seed: int
    concurrency: int
    examples_only: bool
    takes_steps: bool
    """A label is no example for such an agent, since a bare answer would teach it to skip its steps."""
    grades_sets: bool

    async def run(
        self,
        tasks: Sequence[Task],
        max_trials: int | None = None,
        *,
        labels: bool = False,
        guide: Callable[[Task], Guidance] | None = None,
        retry: Callable[[Task], bool] = lambda task: True,
    ) -> GatherReport:
        """Without a `guide`, the agent gets the fixed examples, which join the pool, but no insights or retrieval."""
        loop, run, spent = self.loop(max_trials or self.max_trials), self.begin(tasks), self.progress.spent
        runner, tasks = self.progress.start("gather", self.concurrency), [] if self.examples_only else tasks
        regrading = Regrading(self.grader, loop.evaluator, self.pool, self.log)
        with scope.at("gather", self.seed, run=run.id):
            regraded = await regrading.run(tasks, runner)
            for example in self.examples.solved:
                self.pool.save(example)
            pending = [task for task in tasks if retry(task) and not loop.is_over(task, attempts(task, self.pool))]
            outcome = await self._attempt(tasks, pending, loop, guide or self._fixed, runner)
        stopped = outcome.stopped or regraded.stopped
        if labels and not (stopped or self.takes_steps):
            runner = self.progress.start("label", self.concurrency)
            stopped = await add_labels(
                tasks, loop.evaluator, self.pool, self.index, runner, self.grader, self.grades_sets
            )
        errors = [*outcome.errors, *((task, message) for (task, _), message in regraded.errors)]
        report = _summary([attempts(task, self.pool) for task in tasks], loop.max_trials).replace(
            errors=len(outcome.errors),
            already_done=len(tasks) - len(pending),
            regraded=len(regrading.changed),
            notes=[*regrading.notes(), *doubts(tasks, self.pool), *self.notes()],
            problems=[Problem(id=task.id, message=message) for task, message in errors],
            stopped=stopped,
            usage=self.progress.spent - spent,
        )
        return run.end(report)

    def _fixed(self, task: Task) -> Guidance:
        return Guidance(examples=[one for one in self.examples.for_task(task) if not self.pool.withdrawn_by(one.task)])

    async def _attempt(
        self,
        tasks: Sequence[Task],
        pending: Sequence[Task],
        loop: TrialLoop,
        guide: Callable[[Task], Guidance],
        run: Runner,
    ) -> Outcome[Task]:
        pool, waiting = self.pool, {task.key for task in pending}
        for task in (task for task in tasks if task.key not in waiting):
            pool.mark_done(task)
        pool.mark_pending(pending)

        async def work(task: Task) -> None:
            save = partial(pool.save, grader=self.grader.of(task))
            first = max((one.trial + 1 for one in pool.of_instruction(task) if one.retired == "redone"), default=0)
            await loop.run(task, guide(task), attempts(task, pool), save, first)
            pool.mark_done(task)

        outcome = await run(pending, work)
        for task, message in outcome.errors:
            pool.mark_done(task, error=message)
        return outcome


def _summary(by_task: Sequence[Sequence[Trajectory]], max_trials: int) -> GatherReport:
    first_successes = (next((n for n, trial in enumerate(own) if trial.success), None) for own in by_task)
    wins = [trial for trial in first_successes if trial is not None]
    trials = max(max_trials, max(wins, default=0) + 1)
    return GatherReport(
        tasks=len(by_task),
        solved=len(wins),
        errors=0,
        solved_by_trial=tuple(sum(win <= trial for win in wins) for trial in range(trials)),
        unparsable=unparsable_share(trial for own in by_task for trial in own),
    )
