"""Single attempts under planned guidance. They are kept with their run, and never join the pool."""

from collections.abc import Sequence
from dataclasses import dataclass

from expel.core import scope
from expel.core.guidance import Guidance
from expel.core.identity import file_source_of, name_of
from expel.core.protocols import Rollouts
from expel.core.records import Task, Trajectory
from expel.core.reports import Problem
from expel.core.text import digest, plural
from expel.retry.trials import TrialLoop
from expel.runners.concurrent import Runner


@dataclass(frozen=True, eq=False)
class Rollout:
    task: Task
    arm: str
    place: tuple[str | int, ...]
    """Tells this sample from the others of the task, in the journal."""
    guidance: Guidance


@dataclass(frozen=True)
class Results:
    trials: dict[Rollout, Trajectory]
    """Without the rollouts that met an error, or that a stop kept from starting."""
    notes: list[str]
    problems: tuple[Problem, ...]
    stopped: str | None


async def roll_out(plan: Sequence[Rollout], loop: TrialLoop, stored: Rollouts, run: Runner) -> Results:
    judge = digest(name_of(loop.evaluator), file_source_of(loop.evaluator))
    trials: dict[Rollout, Trajectory] = {}
    kept: list[Trajectory] = []

    async def attempt(rollout: Rollout) -> None:
        key = digest(rollout.task.key, rollout.arm, rollout.place, str(rollout.guidance), judge)
        if trial := stored.find(key):
            kept.append(trial)
        else:
            with scope.at(*rollout.place):
                [trial] = await loop.run(rollout.task, rollout.guidance)
            stored.write(key, rollout.arm, trial)
        trials[rollout] = trial

    outcome = await run(plan, attempt)
    note = f"Kept from the unfinished run before: {plural(len(kept), 'attempt')}. A new --seed starts afresh."
    problems = tuple(Problem(id=f"{r.task.id} ({r.arm})", message=text) for r, text in outcome.errors)
    return Results(trials, [note] if kept else [], problems, outcome.stopped)
