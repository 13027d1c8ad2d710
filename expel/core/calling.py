"""Calling users' functions from async code."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Awaits a user's function, sync or async. One that blocks stalls nothing else."""
    try:
        is_async = inspect.iscoroutinefunction(function)
        result = function(*arguments) if is_async else await in_thread(function, *arguments)
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:  # It would end the event loop, and every other task with it.
        raise RuntimeError(f"the function raised {error!r}") from error


def name_of(function: object) -> str:
    named = _definition(function)
    return f"{getattr(named, '__module__', 'builtins')}:{named.__qualname__}"


def source_of(function: object) -> str:
    """Tells an edited function from what it was, as far as Python can."""
    try:
        return inspect.getsource(_definition(function))
    except (OSError, TypeError, SyntaxError):
        return name_of(function)


def _definition(function: object) -> Any:
    inner = function.func if isinstance(function, partial) else function
    return inner if hasattr(inner, "__qualname__") else type(inner)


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
