"""The trial loop: attempt, evaluate, turn the verdict into words, try again."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from expel.core.calling import call
from expel.core.errors import ExpelError
from expel.core.guidance import Guidance
from expel.core.protocols import Agent, Evaluator, Reflector
from expel.core.records import Attempt, IdentifiedAttempt, Task, Trajectory, Verdict
from expel.core.text import digest
from expel.journal import scope
from expel.journal.attempts import CachedAttempts, Try
from expel.messages.coercion import as_verdict
from expel.messages.steps import attempted
from expel.retry.memory import Memory, Trials, blind


@dataclass(frozen=True)
class TrialLoop:
    """An exception from any part passes through: a broken system is not a failed task."""

    agent: Agent
    evaluator: Evaluator
    reflector: Reflector | None = None
    max_trials: int = 1
    memory: Memory = field(default_factory=Memory)
    gives_up: Callable[[Trials], bool] = lambda failed: False
    executor: Try | None = None
    """Has another machine run the agent and the evaluator."""
    cache: CachedAttempts | None = None

    async def run(
        self,
        task: Task,
        guidance: Guidance,
        earlier: Sequence[Trajectory] = (),
        save: Callable[[Trajectory], None] = lambda trajectory: None,
        first: int = 0,
    ) -> list[Trajectory]:
        """Goes on from the `earlier` trials and returns all. A reflection is written only if a retry follows.

        No new trial is numbered below `first`.
        """
        trials = list(earlier)
        while not self.is_over(task, trials):
            if trials and self.reflector and trials[-1].reflection is None:
                trials[-1] = await self._reflect(self.reflector, trials, guidance)
                save(trials[-1])
            trials.append(await self._try(task, trials, guidance, first))
            save(trials[-1])
        return trials

    def is_over(self, task: Task, trials: Sequence[Trajectory]) -> bool:
        no_choice_left = bool(task.choices) and set(task.choices) <= set(self.memory.ruled_out(trials))
        solved = any(trial.success for trial in trials)
        return solved or len(trials) >= self.max_trials or no_choice_left or self.gives_up(trials)

    async def _try(self, task: Task, failed: list[Trajectory], guidance: Guidance, first: int) -> Trajectory:
        number = max(first, failed[-1].trial + 1 if failed else 0)  # Not their count, since one may have been deleted.
        with scope.at(task.key, number) as here:
            try_once = self.executor or partial(judged, self.agent, self.evaluator)
            try_once = partial(self.cache.judged, try_once) if self.cache else try_once
            attempt, verdict = await try_once(task, self.memory.added_to(guidance, failed))
        given = guidance.given().replace(reflections=[trial.id for trial in self.memory.reflected(failed)])
        return Trajectory(
            id=digest(here.place),
            task=task,
            trial=number,
            attempt=attempt,
            verdict=verdict,
            given=given.along_with(attempt.arrivals),
            usage=here.usage,
        )

    async def _reflect(self, reflector: Reflector, trials: list[Trajectory], guidance: Guidance) -> Trajectory:
        *before, failure = trials
        with scope.at(failure.task.key, failure.trial, "reflect") as here:
            reflection = await reflector(blind(failure), self.memory.added_to(guidance, before))
        return failure.replace(reflection=reflection, usage=failure.usage + here.usage)


async def judged(agent: Agent, evaluator: Evaluator, task: Task, guidance: Guidance) -> tuple[Attempt, Verdict]:
    attempt = await act(agent, task, guidance)
    if isinstance(attempt, IdentifiedAttempt):
        fields = dict(attempt)
        task, attempt = task.replace(attempt_id=fields.pop("attempt_id")), Attempt(**fields)
    return attempt, as_verdict(await call(evaluator, task, attempt))


async def within(seconds: float, agent: Agent, task: Task, guidance: Guidance) -> object:
    """A function that blocks cannot be stopped, so its thread is left to end by itself."""
    try:
        async with asyncio.timeout(seconds) as limit:
            return await call(agent, task, guidance)
    except TimeoutError as error:
        if not limit.expired():
            raise
        raise ExpelError(f"The attempt at task {task.id} took over {seconds:g} s. See --attempt-timeout.") from error


async def act(agent: Agent, task: Task, guidance: Guidance) -> Attempt:
    """One attempt. The agent sees neither the expected answer nor the choices that are ruled out."""
    open_choices = [choice for choice in task.choices if choice not in guidance.ruled_out]
    return await attempted(agent, task.blind().replace(choices=open_choices), guidance)
