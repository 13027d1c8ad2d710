"""A text environment that is a Python object, such as one with Gymnasium's `reset` and `step`."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from expel.core.calling import call
from expel.core.environments import Environment, Episode, Observation
from expel.core.errors import InputError, Stop
from expel.core.records import Task
from expel.core.text import digest
from expel.messages.formats import as_text

PREFIX = "gym:"
_WIN_FLAGS = ("won", "success", "is_success")
_Play = Callable[[Any, Task], Awaitable[Episode]]


def made_by(make: Callable[..., Any], play: _Play) -> Environment:
    """`make` gives a new object for each attempt, and gets the task if it takes an argument.

    `play` begins the episode in one that is not in Gymnasium's style.
    """
    manual = str(getattr(make, "manual", ""))
    return Environment(partial(_start, make, play), manual=manual, rewards=True, takes_commands=True)


def registered(name: str) -> Callable[[], Any]:
    """By its id, which may begin with `module:` to import what registers it."""
    try:
        import gymnasium
    except ImportError as error:
        raise InputError(f"{PREFIX}{name} needs Gymnasium. Install it with: pip install gymnasium") from error
    try:
        gymnasium.make(name).close()
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Cannot make {PREFIX}{name}. {error}") from error
    return lambda: gymnasium.make(name)


@asynccontextmanager
async def _start(make: Callable[..., Any], play: _Play, task: Task) -> AsyncIterator[Episode]:
    parameters = inspect.signature(make).parameters.values()
    needs_task = any(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    world = await (call(make, task) if needs_task else call(make))
    has_gym_style = hasattr(world, "step") and not (hasattr(world, "act") and hasattr(world, "achieved"))
    try:
        yield await (_reset if has_gym_style else play)(world, task)
    finally:
        if has_gym_style and hasattr(world, "close"):
            await call(world.close)


async def _reset(world: Any, task: Task) -> Episode:
    """Every trial of a task gets the same seed: that of its metadata, or else one from its id."""
    total = 0.0

    async def step(tool: str, command: str) -> Observation:
        nonlocal total
        if not (isinstance(result := await call(world.step, command), tuple) and len(result) in (4, 5)):
            raise Stop("The environment's step must return (observation, reward, terminated, truncated, info).")
        seen, reward, *ends, info = result
        total += float(reward)
        flags = [info[name] for name in _WIN_FLAGS if isinstance(info, Mapping) and name in info]
        return Observation(as_text(seen), float(bool(flags[0])) if flags else total, done=any(ends))

    given = {"seed": int(str(task.metadata.get("seed", int(digest(task.id)[:7], 16))))}
    given |= {"options": task.metadata["options"]} if "options" in task.metadata else {}  # type: ignore[dict-item]
    takes = inspect.signature(world.reset).parameters
    open_ended = any(p.kind == p.VAR_KEYWORD for p in takes.values())
    opening = await call(world.reset, **{name: v for name, v in given.items() if open_ended or name in takes})
    return Episode(step, as_text(opening[0] if isinstance(opening, tuple) else opening))
