"""Single attempts under planned guidance. They are kept with their run, and never join the pool."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from uuid import uuid4

from expel.core.errors import Stop, Undecided, describe
from expel.core.guidance import Guidance
from expel.core.metrics import RAISED
from expel.core.protocols import StoredRun
from expel.core.records import Attempt, Task, Trajectory, Verdict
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

    @property
    def key(self) -> str:
        """What its result is stored under."""
        return digest(self.task.key, self.arm, self.place, self.guidance.key)


@dataclass(frozen=True)
class Results:
    trials: dict[Rollout, Trajectory]
    """First attempts, without those that are pending, or that a stop kept from starting."""
    notes: list[str]
    problems: tuple[Problem, ...]
    """What left attempts pending."""
    stopped: str | None
    solved_at: dict[Rollout, int] = field(default_factory=dict)
    """The number of the trial that succeeded, if one did."""
    max_trials: int = 1
    pending: frozenset[Rollout] = frozenset()
    """They met an error that the guidance may have had no part in. They are neither solved nor failed."""
    raised: tuple[Problem, ...] = ()
    """The errors that follow the guidance. Their attempts are among the `trials`, as failures."""


async def roll_out(
    plan: Sequence[Rollout], loop: TrialLoop, stored: StoredRun, run: Runner, *, keeps_guidance: bool = False
) -> Results:
    trials: dict[Rollout, Trajectory] = {}
    solved_at: dict[Rollout, int] = {}
    turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    def save(rollout: Rollout, trial: Trajectory) -> None:
        if rollout not in trials:  # As it is before its reflection, whose cost belongs to the retry.
            told = Told.of(rollout.guidance) if keeps_guidance else None
            trials[rollout] = stored.write(rollout.key, rollout.arm, trial, told)

    async def attempt(rollout: Rollout) -> None:
        async with turns[rollout.task.key, rollout.place, rollout.guidance.key]:  # Arms told the same pay once.
            with scope.at(*rollout.place):
                tried = await rollout.adapt(loop).run(rollout.task, rollout.guidance, save=partial(save, rollout))
        if tried[-1].success:
            solved_at[rollout] = tried[-1].trial

    outcome = await run(plan, attempt)
    raising_anyway = {rollout.task.key for rollout, _ in outcome.errors if not rollout.guidance.key}
    suspects = [r for r, _ in outcome.errors if r not in trials and r.task.key not in raising_anyway]
    blamed, stopped = ({}, outcome.stopped) if outcome.stopped else await _tried_again(suspects, attempt, loop, run)
    worst = min([0, *(trial.score for trial in trials.values())])
    for rollout, message in blamed.items():
        save(rollout, _failure(rollout, message, worst))
    settled = trials.keys() & suspects
    errors = {rollout: message for rollout, message in outcome.errors if rollout not in settled}
    problems, raised, pending = _problems(errors), _problems(blamed), frozenset(errors.keys() - trials)
    return Results(trials, _notes(raised), problems, stopped, solved_at, loop.max_trials, pending, raised)


async def _tried_again(
    suspects: Sequence[Rollout], attempt: Callable[[Rollout], Awaitable[None]], loop: TrialLoop, run: Runner
) -> tuple[dict[Rollout, str], str | None]:
    """The errors that follow the guidance, and the reason if it had to stop.

    An outage can hit one arm alone, since the arms take turns. So an error follows the guidance only if it comes again
    right after a new attempt at the task without guidance has met none.
    """
    blamed: dict[Rollout, str] = {}

    async def check(rollout: Rollout) -> None:
        with scope.at("control", uuid4().hex):
            await replace(loop, max_trials=1).run(rollout.task, Guidance())
        try:
            await attempt(rollout)
        except (Stop, Undecided):
            raise
        except Exception as error:
            blamed[rollout] = describe(error)

    return blamed, (await run(suspects, check)).stopped if suspects else None


def _problems(errors: Mapping[Rollout, str]) -> tuple[Problem, ...]:
    return tuple(Problem(id=f"{one.task.id} ({one.arm})", message=message) for one, message in errors.items())


def _failure(rollout: Rollout, message: str, score: float) -> Trajectory:
    verdict = Verdict(success=False, score=score, feedback=message, judge=RAISED)
    return Trajectory(
        id=rollout.key, task=rollout.task, attempt=Attempt(), verdict=verdict, given=rollout.guidance.given()
    )


def _notes(raised: Sequence[Problem]) -> list[str]:
    return [
        f"Counted as failed, because an error came twice with the guidance and not without it: "
        f"{plural(len(raised), 'attempt')}, such as {first.id}: {first.message}"
        for first in raised[:1]
    ]
