"""Gathering: the trial loop on every training task, with every trial kept."""

from collections.abc import Sequence
from functools import partial

from expel.core.guidance import Guidance
from expel.core.protocols import Pool
from expel.core.records import LABEL, Task, Trajectory, unparsable_share
from expel.pool.regrading import Grader
from expel.pool.reports import GatherReport
from expel.retry.trials import TrialLoop
from expel.runners.concurrent import Runner
from expel.tasks.examples import Examples


def attempts(task: Task, pool: Pool) -> list[Trajectory]:
    """Its trials, without its label."""
    return [trial for trial in pool.trials(task.key) if not (trial.verdict and trial.verdict.judge == LABEL)]


async def gather(
    tasks: Sequence[Task], loop: TrialLoop, pool: Pool, run: Runner, examples: Examples, grader: Grader
) -> GatherReport:
    """The agent gets the fixed `examples`, which join the pool, but neither insights nor retrieval."""
    for example in examples.solved:
        pool.save(example)
    pending = []
    for task in tasks:
        if loop.is_over(task, attempts(task, pool)):
            pool.mark_done(task)
        else:
            pending.append(task)
    pool.mark_pending(pending)

    async def work(task: Task) -> None:
        save = partial(pool.save, grader=grader.of(task))
        first = max((trial.trial + 1 for trial in pool.of_instruction(task) if trial.retired == "redone"), default=0)
        shown = [example for example in examples.for_task(task) if not pool.withdrawn_by(example.task)]
        await loop.run(task, Guidance(examples=shown), attempts(task, pool), save, first)
        pool.mark_done(task)

    outcome = await run(pending, work)

    for task, message in outcome.errors:
        pool.mark_done(task, error=message)
    by_task = [attempts(task, pool) for task in tasks]
    first_successes = (next((n for n, trial in enumerate(own) if trial.success), None) for own in by_task)
    wins = [trial for trial in first_successes if trial is not None]
    trials = max(loop.max_trials, max(wins, default=0) + 1)
    report = GatherReport(
        tasks=len(tasks),
        solved=len(wins),
        errors=len(outcome.errors),
        solved_by_trial=tuple(sum(win <= trial for win in wins) for trial in range(trials)),
        already_done=len(tasks) - len(pending),
        unparsable=unparsable_share(trial for own in by_task for trial in own),
    )
    return outcome.noted_in(report, lambda task: task.id)
