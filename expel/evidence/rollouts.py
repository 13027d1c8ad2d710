"""Single attempts under planned guidance. They are kept with their run, and never join the pool."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from expel.core.guidance import Guidance
from expel.core.protocols import StoredRun
from expel.core.records import Task, Trajectory
from expel.core.reports import Problem, Told
from expel.core.text import digest, plural
from expel.journal import scope
from expel.retry.trials import TrialLoop
from expel.runners.concurrent import Runner


@dataclass(frozen=True, eq=False)
class Rollout:
    task: Task
    arm: str
    place: tuple[str | int, ...]
    """Tells this sample from the others of the task, in the journal."""
    guidance: Guidance
    adapt: Callable[[TrialLoop], TrialLoop] = lambda loop: loop
    """For an arm with an agent of its own."""

    def key(self, behaviour: str) -> str:
        """What its trials are stored under, with their numbers."""
        return digest(self.task.key, self.arm, self.place, str(self.guidance), behaviour)


@dataclass(frozen=True)
class Results:
    trials: dict[Rollout, Trajectory]
    """First attempts, without the rollouts that met an error, or that a stop kept from starting."""
    notes: list[str]
    problems: tuple[Problem, ...]
    stopped: str | None
    solved_at: dict[Rollout, int] = field(default_factory=dict)
    """The number of the trial that succeeded, if one did."""
    max_trials: int = 1


async def roll_out(
    plan: Sequence[Rollout],
    loop: TrialLoop,
    stored: StoredRun,
    run: Runner,
    behaviour: str,
    *,
    keeps_guidance: bool = False,
) -> Results:
    """`behaviour` stands for the agent and the evaluator. An attempt that was kept under another does not count."""
    trials: dict[Rollout, Trajectory] = {}
    solved_at: dict[Rollout, int] = {}
    kept: list[Trajectory] = []
    turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def attempt(rollout: Rollout) -> None:
        key, told = rollout.key(behaviour), str(rollout.guidance)
        earlier = list(filter(None, (stored.find(f"{key} {number}") for number in range(loop.max_trials))))
        kept.extend(earlier)

        def save(trial: Trajectory) -> None:
            shown = Told.of(rollout.guidance) if keeps_guidance and not trial.trial else None
            stored.write(f"{key} {trial.trial}", rollout.arm, trial, shown)

        async with turns[rollout.task.key, rollout.place, told]:  # Two arms that are told the same pay once.
            with scope.at(*rollout.place):
                tried = await rollout.adapt(loop).run(rollout.task, rollout.guidance, earlier, save)
        trials[rollout] = stored.find(f"{key} 0") or tried[0]  # As first written, before its reflection's cost.
        if tried[-1].success:
            solved_at[rollout] = tried[-1].trial

    outcome = await run(plan, attempt)
    note = f"Kept from the unfinished run before: {plural(len(kept), 'attempt')}. A new --seed starts afresh."
    problems = tuple(Problem(id=f"{r.task.id} ({r.arm})", message=text) for r, text in outcome.errors)
    return Results(trials, [note] if kept else [], problems, outcome.stopped, solved_at, loop.max_trials)
