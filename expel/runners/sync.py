"""Makes async functions blocking, and the reverse. A blocking one also works in a notebook's running loop."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from expel.core.errors import InputError
from expel.io.inherited import after_fork

P = ParamSpec("P")
T = TypeVar("T")
_THREAD = "expel-loop"


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The blocking version of an async function."""

    @wraps(function)
    def wrapper(*arguments: P.args, **keywords: P.kwargs) -> T:
        return _block_on(function(*arguments, **keywords))

    return wrapper


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async version of a blocking function."""

    @wraps(function)
    async def wrapper(*arguments: P.args, **keywords: P.kwargs) -> T:
        return await asyncio.to_thread(function, *arguments, **keywords)

    return wrapper


def soon(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Starts it on our loop, from any thread."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


@contextmanager
def in_background(work: Awaitable[object], clean_up: Callable[[], Awaitable[object]]) -> Iterator[None]:
    """Runs `work` on our loop, and cancels it at the end."""
    started, ended = threading.Event(), threading.Event()

    async def watched() -> None:
        try:
            started.set()
            await work
        finally:
            await clean_up()
            ended.set()

    future, process = soon(watched()), os.getpid()
    try:
        yield
    finally:
        if process == os.getpid():  # In the child of a fork it is not running.
            started.wait(5)
            future.cancel()
            ended.wait(5)


def _block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """On Ctrl-C, cancels the coroutine and lets it clean up."""
    if threading.current_thread().name == _THREAD:
        coroutine.close()
        raise InputError("An async agent or evaluator must use the async methods, such as `await arun()`.")
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await coroutine
        finally:
            ended.set()

    future = soon(watched())
    try:
        while not ended.wait(0.2):  # On Windows, a wait without a timeout is deaf to Ctrl-C.
            pass
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(5)
        raise
    return future.result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One loop for good: a user's async client stays bound to the loop that it first ran on."""
    loop = asyncio.new_event_loop()
    after_fork(_loop.cache_clear)
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop
