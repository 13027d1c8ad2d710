"""Runs work concurrently on this process's event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from expel.core.errors import Stop, describe

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class Outcome(Generic[T]):
    errors: list[tuple[T, str]] = field(default_factory=list)
    """The items whose work raised, each with a description."""
    stopped: str | None = None
    """Why some items were not finished, if `Stop` was raised."""


@dataclass(frozen=True)
class Runner:
    concurrency: int = 1
    on_progress: Callable[[int, int], None] = lambda done, total: None

    async def __call__(self, items: Sequence[T], work: Callable[[T], Awaitable[object]]) -> Outcome[T]:
        """One item's error leaves the others alone. After `Stop` nothing starts, but calls in flight land."""
        outcome: Outcome[T] = Outcome()
        queue, done = iter(items), 0

        async def worker() -> None:
            nonlocal done
            for item in queue:
                if outcome.stopped:
                    return
                try:
                    await work(item)
                except Stop as stop:
                    outcome.stopped = outcome.stopped or str(stop)
                    return
                except Exception as error:
                    log.debug("Work failed.", exc_info=error)
                    outcome.errors.append((item, describe(error)))
                done += 1
                self.on_progress(done, len(items))
                await asyncio.sleep(0)  # Work served from the store never yields, and Ctrl-C must get through.

        self.on_progress(0, len(items))
        async with asyncio.TaskGroup() as group:
            for _ in range(min(self.concurrency, len(items))):
                group.create_task(worker())
        return outcome
