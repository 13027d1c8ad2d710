"""The async face of a local model: requests that wait at the same time are decoded together."""

import asyncio
import threading
from functools import lru_cache
from typing import TYPE_CHECKING

from expel.core import scope
from expel.core.chat import Reply, Request
from expel.core.errors import ModelError, Stop, describe
from expel.models.hub import require_local_extra, silence_telemetry

if TYPE_CHECKING:
    from expel.models.local.decoding import Decoder

PREFIX = "local:"
_MAX_BATCH = 16
_ONE_AT_A_TIME = threading.Lock()


class LocalModel:
    """Greedy unless given a temperature. The weights load at the first call."""

    def __init__(self, name: str, *, temperature: float | None = None, reply_tokens: int | None = None) -> None:
        require_local_extra(f"The model {name}")
        self.name = name
        self._temperature = temperature or 0.0
        self._reply_tokens = reply_tokens
        self._waiting: list[tuple[Request, int, asyncio.Future[Reply]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def reply(self, request: Request) -> Reply:
        request = request.replace(enough_tokens=self._reply_tokens or request.enough_tokens)
        seed = int(scope.current().key("seed")[:15], 16)
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, seed, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(0.01)  # Lets the callers just answered put their next requests in this batch.
            batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
            results = await asyncio.to_thread(self._generate, [(request, seed) for request, seed, _ in batch])
            for (_, _, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Reply):
                    future.set_result(result)
                else:
                    future.set_exception(result)

    def _generate(self, requests: list[tuple[Request, int]]) -> list[Reply | ModelError] | list[Stop]:
        try:
            with _ONE_AT_A_TIME:
                decoder = _load(self.name.removeprefix(PREFIX))
                from expel.models.local.decoding import Job

                return decoder.generate([Job(request, self._temperature, seed) for request, seed in requests])
        except Exception as error:
            return [Stop(f"The model {self.name} could not run. {describe(error)}") for _ in requests]


@lru_cache(maxsize=2)
def _load(name: str) -> "Decoder":
    silence_telemetry()
    from expel.models.local.decoding import Decoder

    return Decoder(name)
