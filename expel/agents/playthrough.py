"""One episode that a user's code plays. It keeps the record and the limits, whatever that code does."""

import asyncio
from dataclasses import dataclass, field

from expel.agents.replies import Turn
from expel.core.environments import Episode, Observation, is_stuck
from expel.core.errors import ExpelError, describe
from expel.core.guidance import Guidance, with_note
from expel.core.records import Step

_REFUSALS = 5
"""So many calls after the end are answered in words, which gives a model the chance to finish."""
_OVER = "The episode is over, so this action was not taken. Give your final answer."
_SPENT = "No actions are left, so this one was not taken. Give your final answer."


@dataclass
class Playthrough:
    episode: Episode
    max_steps: int
    max_repeats: int | None
    seen: Observation
    """The latest."""
    reward: float | None
    guidance: Guidance = field(default_factory=Guidance)
    steps: list[Step] = field(default_factory=list)
    fault: Exception | None = None
    """The environment's. The agent may catch an error, but cannot hide it."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _refused: int = 0
    _closed: bool = False
    _under_way: set[asyncio.Task[str]] = field(default_factory=set)
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self.opening = [Step(observation=self.seen.text)] * bool(self.seen.text)

    @property
    def shown(self) -> str:
        """The latest observation, with the insights that it calls for unless it is too late for them."""
        return with_note(self.seen.text, "" if self.done else self.guidance.for_step([*self.opening, *self.steps]))

    @property
    def done(self) -> bool:
        spent = len(self.steps) >= self.max_steps or is_stuck(self.steps, self.max_repeats)
        return self.seen.done or spent or self._closed or self.fault is not None

    @property
    def cut_short(self) -> bool:
        """Whether we raised in the agent, because it would not stop acting."""
        return self._refused > _REFUSALS

    async def take(self, turn: Turn) -> str:
        """An action that has begun is finished and recorded, even if its caller stops waiting for it."""
        self._under_way.add(task := asyncio.create_task(self._take(turn)))
        task.add_done_callback(self._under_way.discard)
        return await asyncio.shield(task)

    async def close(self, *, wait: bool) -> None:
        """After this, nothing reaches the environment. Without `wait`, an action under way is cancelled."""
        self._closed = True
        for task in () if wait else self._under_way:
            task.cancel()
        await asyncio.gather(*self._under_way, return_exceptions=True)

    async def _take(self, turn: Turn) -> str:
        async with self._one_at_a_time:
            if self._closed:
                raise ExpelError("This attempt has ended, so its tools can no longer be called.")
            if not self.done:
                await self._perform(turn)
            elif self.fault is None:
                return self._refusal()
            if self.fault is not None:
                raise ExpelError(f"The environment is broken. {describe(self.fault)}")
            return self.shown

    async def _perform(self, turn: Turn) -> None:
        try:
            self.seen = await self.episode.step(str(turn.tool).lower(), turn.argument) or Observation("")
        except Exception as error:
            self.fault = error
            return
        self.steps.append(Step(action=turn.action, observation=self.seen.text))
        self.reward = self.reward if self.seen.reward is None else self.seen.reward

    def _refusal(self) -> str:
        self._refused += 1
        if self.cut_short:
            raise ExpelError("The agent went on calling its tools after the end of the episode.")
        return _OVER if self.seen.done else _SPENT
