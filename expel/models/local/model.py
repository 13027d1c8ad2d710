"""The async face of a local model: requests that wait at the same time are decoded together."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from expel.core.chat import Reply, Request
from expel.core.errors import ExpelError, Stop, describe
from expel.io.inherited import after_fork
from expel.journal import scope
from expel.models.hub import require_local_extra, silence_telemetry
from expel.models.local.job import Job

if TYPE_CHECKING:
    from expel.models.local.decoding import Decoder

PREFIX = "local:"
_MAX_BATCH = 32


class LocalModel:
    """Greedy unless given a temperature. The weights load at the first call."""

    def __init__(self, name: str, *, temperature: float | None = None, reply_tokens: int | None = None) -> None:
        require_local_extra(f"The model {name}")
        self.name = name
        self._temperature = temperature or 0.0
        self._reply_tokens = reply_tokens
        self._waiting: list[tuple[Job, asyncio.Future[Reply | ExpelError]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def reply(self, request: Request) -> Reply:
        request = request.replace(enough_tokens=self._reply_tokens or request.enough_tokens)
        job = Job(request, self._temperature, seed=int(scope.current().key("seed")[:15], 16))
        future: asyncio.Future[Reply | ExpelError] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        if isinstance(result := await future, ExpelError):
            raise result
        return result

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(0.01)  # Lets the callers just answered put their next requests in this batch.
            batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
            passes = self._passes([job for job, _ in batch])
            while not all(future.done() for _, future in batch):
                await asyncio.wrap_future(_torch_thread().submit(next, passes, None))
                for job, future in batch:
                    if job.result and not future.done():
                        future.set_result(job.result)

    def _passes(self, jobs: list[Job]) -> Iterator[None]:
        try:
            yield from _load(self.name.removeprefix(PREFIX)).generate(jobs)
        except Exception as error:
            for job in jobs:
                job.result = job.result or Stop(f"The model {self.name} could not run. {describe(error)}")


@cache
def _torch_thread() -> ThreadPoolExecutor:
    """Always the same one: torch starts workers for each thread that calls it, and they fight over the cores."""
    after_fork(_torch_thread.cache_clear)
    return ThreadPoolExecutor(1, "expel-local-model")


@lru_cache(maxsize=2)
def _load(name: str) -> "Decoder":
    silence_telemetry()
    from expel.models.local.decoding import Decoder

    return Decoder(name)
