"""A user's function of (task, guidance, tools), at work in an environment."""

import inspect
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

from expel.agents.actions import Action, Tools
from expel.agents.playthrough import Playthrough
from expel.core.calling import call, is_async
from expel.core.environments import Environment, Observation
from expel.core.guidance import Guidance
from expel.core.records import Attempt, Step, Task
from expel.messages.coercion import as_attempt


@dataclass(frozen=True)
class Equipped:
    """The actions and the reward are what the environment saw and gave, whatever the function says of them."""

    function: Callable[..., Any]
    environment: Environment
    actions: Sequence[Action]
    max_steps: int
    max_repeats: int | None

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        environment = self.environment
        async with environment.start(task) as episode:
            opening, reward = Observation(episode.opening, image=episode.image), 0.0 if environment.rewards else None
            play = Playthrough(episode, self.max_steps, self.max_repeats, opening, reward, guidance)
            tools = Tools(self.actions, play, environment.manual, awaited=is_async(inspect.unwrap(self.function)))
            result = await self._result(task, guidance, tools, play)
        told = Attempt() if result is None else as_attempt(result, task.instruction)
        steps = [*play.opening, *_merged(play.steps, told.steps, tools)]
        return told.replace(steps=steps, reward=told.reward if play.reward is None else play.reward)

    async def _result(self, task: Task, guidance: Guidance, tools: Tools, play: Playthrough) -> object:
        result, returned = None, False
        try:
            result, returned = await call(self.function, task, guidance, tools=tools), True
        except Exception:
            if play.fault is None and not play.cut_short:
                raise
        finally:
            await play.close(wait=returned)
        if play.fault is not None:
            raise play.fault
        return result


def _merged(taken: Sequence[Step], told: Sequence[Step], tools: Container[str]) -> list[Step]:
    """A history that shows the calls of our tools adds its thoughts, its other calls and its talk with the user."""
    ours = [step.kind == "call" and step.action.partition("[")[0] in tools for step in told]
    if taken and not any(ours):
        return list(taken)
    steps, left = list[Step](), list(taken)
    for step, is_ours in zip(told, ours, strict=True):
        observed = [one.observation.strip() for one in left]
        if not is_ours:
            steps.append(step)
        elif step.observation in observed:
            place = observed.index(step.observation)
            steps, left = [*steps, *left[:place], left[place].replace(thought=step.thought)], left[place + 1 :]
    return [*steps, *left]
