"""Calling users' functions from async code."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


async def call(function: Callable[..., Any], /, *arguments: object, **named: object) -> Any:
    """Awaits a user's function, sync or async. One that blocks stalls nothing else."""
    try:
        bound = partial(function, *arguments, **named)
        result = bound() if is_async(function) else await in_thread(bound)
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:  # It would end the event loop, and every other task with it.
        raise RuntimeError(f"the function raised {error!r}") from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("the function was cancelled from within") from error


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def takes_tools(agent: Callable[..., Any]) -> bool:
    """Whether it has a parameter `tools` without a default. With a default, the parameter is the agent's own affair."""
    try:
        tools = inspect.signature(agent).parameters.get("tools")
    except (TypeError, ValueError):
        return False
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return tools is not None and tools.kind in by_name and tools.default is tools.empty


def inline(function: Callable[..., T], **named: object) -> Callable[..., Awaitable[T]]:
    """For a function that is quicker than the thread that `call` would start for it."""

    async def direct(*arguments: object) -> T:
        return function(*arguments, **named)

    return direct


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Like `asyncio.to_thread`, but with no pool to cap concurrency or to hold up Ctrl-C."""
    future: Future[T] = Future()

    def work() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function(*arguments))
        except StopIteration as error:  # A future cannot carry it, and would never finish.
            future.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(future)
