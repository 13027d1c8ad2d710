"""Runs work concurrently on this process's event loop."""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from expel.core.errors import Stop, UnknownScale, describe
from expel.core.protocols import R
from expel.core.reports import Problem
from expel.runners.prefetch import Prefetcher

log = logging.getLogger(__name__)

T = TypeVar("T")

_ALLOCATIONS = 50_000


@dataclass
class Outcome(Generic[T]):
    errors: list[tuple[T, str]] = field(default_factory=list)
    """The items whose work raised, each with a description."""
    stopped: str | None = None
    """Why some items were not finished, if `Stop` was raised."""

    def noted_in(self, report: R, name: Callable[[T], str] = str) -> R:
        problems = [Problem(id=name(item), message=message) for item, message in self.errors]
        return report.replace(problems=problems, stopped=self.stopped)


@dataclass(frozen=True)
class Runner:
    concurrency: int = 1
    on_progress: Callable[[int, int], None] = lambda done, total: None

    async def __call__(self, items: Sequence[T], work: Callable[[T], Awaitable[object]]) -> Outcome[T]:
        """One item's error leaves the others alone. After `Stop` nothing starts, but calls in flight land.

        `UnknownScale` stops the work too, and is then raised, since it puts the other items' verdicts in doubt.
        """
        outcome: Outcome[T] = Outcome()
        queue, done, unscaled = iter(range(len(items))), 0, list[UnknownScale]()

        async def worker() -> None:
            nonlocal done
            for index in queue:
                if (isinstance(items, Prefetcher) and not await items.has(index)) or outcome.stopped:
                    return
                try:
                    await work(items[index])
                except (Stop, UnknownScale) as stop:
                    unscaled.extend([stop] if isinstance(stop, UnknownScale) else [])
                    outcome.stopped = outcome.stopped or str(stop)
                    return
                except Exception as error:
                    log.debug("Work failed.", exc_info=error)
                    outcome.errors.append((items[index], describe(error)))
                done += 1
                self.on_progress(done, len(items))
                await asyncio.sleep(0)  # Work served from the store never yields, and Ctrl-C must get through.

        self.on_progress(0, len(items))
        with _rarer_collections():
            async with asyncio.TaskGroup() as group:
                for _ in range(min(self.concurrency, len(items))):
                    group.create_task(worker())
                    await asyncio.sleep(0)  # Calls that set out all at once would keep waiting for each other.
        if unscaled:
            raise unscaled[0]
        return outcome


@contextmanager
def _rarer_collections() -> Iterator[None]:
    """Calls in flight outlive the young collections, and so keep setting off full ones, which stall them all."""
    usual = gc.get_threshold()
    if raised := 0 < usual[0] < _ALLOCATIONS:
        gc.set_threshold(_ALLOCATIONS)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(*usual)
