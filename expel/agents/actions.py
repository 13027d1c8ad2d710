"""What can be done in an episode, as the ordinary Python functions that a user's agent gets."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

from expel.agents.playthrough import Playthrough
from expel.agents.replies import Turn
from expel.agents.tools import Tool
from expel.core.environments import Environment
from expel.core.errors import InputError
from expel.messages.formats import as_text


@dataclass(frozen=True)
class Action:
    name: str
    description: str
    parameters: Sequence[Parameter]
    written: Callable[[Mapping[str, Any]], Turn]
    """A call with these arguments, as a built-in actor would write it."""


class Tools:
    """The functions that an agent may call in one attempt. Iterate for all of them, or look one up by its name.

    Each returns what was observed, as text. They are async functions if the agent is one.
    """

    def __init__(self, actions: Iterable[Action], play: Playthrough, manual: str, *, awaited: bool) -> None:
        self._functions = {action.name: _function(action, play, awaited=awaited) for action in actions}
        self._play, self._manual = play, manual

    def __iter__(self) -> Iterator[Callable[..., Any]]:
        return iter(self._functions.values())

    def __len__(self) -> int:
        return len(self._functions)

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self:
            raise KeyError(f"This attempt has no tool {name}. It has: {', '.join(self._functions) or 'none'}.")
        return self._functions[name]

    @property
    def manual(self) -> str:
        """The environment's own instructions, if it has any."""
        return self._manual

    @property
    def observation(self) -> str:
        """The result of the latest action. Before the first, it is how the environment opened."""
        return self._play.shown

    @property
    def image(self) -> str:
        """With `screenshots`, the one that goes with the observation, as a data URL."""
        return self._play.seen.image

    @property
    def done(self) -> bool:
        """Whether the episode is over, or no actions are left."""
        return self._play.done


def actions_in(environment: Environment) -> list[Action]:
    if environment.takes_commands:
        description = f"Send one command to the environment, and get what happens.\n\n{environment.manual}".strip()
        return [_taking_text("act", description, "command", tool="")]
    return [_taking_text(tool.lower(), manual, "argument", tool) for tool, manual in environment.tools.items()]


def action_of(tool: Tool) -> Action:
    return Action(tool.name, tool.description, tool.parameters, lambda given: Turn("", tool.name, as_text(given)))


def _taking_text(name: str, description: str, parameter: str, tool: str) -> Action:
    parameters = [Parameter(parameter, Parameter.POSITIONAL_OR_KEYWORD, annotation=str)]
    return Action(name, description, parameters, lambda given: Turn("", tool, as_text(given[parameter]).strip()))


def _function(action: Action, play: Playthrough, *, awaited: bool) -> Callable[..., Any]:
    """It can be called from any thread or event loop, since frameworks bring their own."""
    signature = Signature(action.parameters, return_annotation=str)

    def start(arguments: Sequence[Any], named: Mapping[str, Any]) -> Future[str]:
        try:
            given = signature.bind(*arguments, **named).arguments
        except TypeError as error:
            raise TypeError(f"The tool {action.name}{signature} was called wrongly: {error}.") from None
        return asyncio.run_coroutine_threadsafe(play.take(action.written(given)), play.loop)

    async def asynchronous(*arguments: Any, **named: Any) -> str:
        return await asyncio.wrap_future(start(arguments, named))

    def blocking(*arguments: Any, **named: Any) -> str:
        with suppress(RuntimeError):  # There is no loop in this thread.
            if asyncio.get_running_loop() is play.loop:
                raise InputError("An agent that returns a coroutine must be written with async def to use its tools.")
        return start(arguments, named).result()

    function: Any = asynchronous if awaited else blocking
    function.__name__ = function.__qualname__ = action.name
    function.__doc__, function.__signature__ = action.description or action.name, signature
    annotated = {one.name: one.annotation for one in action.parameters if one.annotation is not one.empty}
    function.__annotations__ = annotated | {"return": str}
    return asynchronous if awaited else blocking
