"""Runs jobs on the workers of a Dask scheduler, and answers what they ask on the way."""

import asyncio
import logging
import pickle
import sys
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker

from expel.core.errors import ExpelError, InputError, Stop, describe
from expel.journal import scope
from expel.runners import worker as remote
from expel.runners.worker import Envelope, packed

log = logging.getLogger(__name__)

_STARTS = 4
_CONNECT_SECONDS = 5
_SILENT_SECONDS = 60
_CHECK_SECONDS = 1


class Cluster:
    """`make_worker` runs once on each worker, and makes what does the jobs there."""

    def __init__(self, address: str, make_worker: Callable[[], remote.Worker], timeout: float) -> None:
        try:
            pickled = packed(make_worker)
        except Exception as error:
            raise InputError(
                f"Your functions cannot be sent to the workers. Name them as file.py:function. {describe(error)}"
            ) from error
        folders = (str(Path.cwd()), str(Path(sys.path[0]).absolute()))
        self._address, self._timeout = address, timeout
        self._setup = remote.Setup(uuid4().hex, folders[0], folders, pickled)
        self._client: Any = None
        self._lock = asyncio.Lock()
        self._workers: Collection[str] = ()
        self._checked, self._failure = 0.0, ""

    async def run(self, job: tuple[object, ...], answer: Callable[..., Awaitable[object]]) -> Any:
        """A job whose worker dies starts again on another."""
        for _ in range(_STARTS):
            await self._living_workers()
            name = uuid4().hex
            worker, said = await self._step(
                None, remote.start, self._setup, name, packed(Envelope(scope.current(), job))
            )
            while said and (envelope := pickle.loads(said)).asks:
                worker, said = await self._step(
                    worker, remote.resume, self._setup.id, name, await envelope.answered(answer)
                )
            if said:
                return envelope.opened()
        raise ExpelError(f"{_STARTS} workers died while they had this attempt. See their logs.")

    async def close(self) -> None:
        if self._client:
            with suppress(Exception, CancelledError):
                await asyncio.wait_for(self._client.run(remote.finish, self._setup.id, on_error="ignore"), 3)
            await self._client.close()

    async def _step(self, worker: str | None, step: Callable[..., Any], *arguments: object) -> tuple[str, bytes | None]:
        """Dask would wait for ever for the one worker that can go on with a job, so we watch that it lives."""
        if self._client.status != "running":
            raise Stop(self._lost())
        future = self._client.submit(step, *arguments, pure=False, workers=worker, priority=int(bool(worker)))
        result = asyncio.ensure_future(self._result(future))
        try:
            while not (await asyncio.wait([result], timeout=_CHECK_SECONDS))[0]:
                if (living := await self._living_workers()) and worker and worker not in living:
                    return "", None
            return result.result()
        finally:
            result.cancel()
            future.release()

    async def _result(self, future: Any) -> tuple[str, bytes | None]:
        try:
            result: tuple[str, bytes | None] = await future
        except KilledWorker as error:
            raise ExpelError("Several workers died while they had this attempt. See their logs.") from error
        except (CancelledError, OSError) as error:
            raise Stop(self._lost()) from error
        except ExpelError:
            raise
        except Exception as error:
            raise Stop(f"A worker failed. It needs the same expel as here. {describe(error)}") from error
        return result

    async def _living_workers(self) -> Collection[str]:
        """Waits for at least one, since a cluster may grow on demand."""
        async with self._lock:
            if not self._failure and time.monotonic() > self._checked + _CHECK_SECONDS:
                self._failure = await self._look()
                self._checked = time.monotonic()
        if self._failure:
            raise Stop(self._failure)
        return self._workers

    async def _look(self) -> str:
        try:
            self._client = self._client or await Client(
                self._address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS, name="expel"
            )
        except Exception as error:
            log.debug("No connection.", exc_info=error)
            return f"Could not connect to the scheduler {self._address}. Is it running?"
        for seconds in range(0, int(self._timeout) + 1, _CHECK_SECONDS):
            try:
                self._workers = await asyncio.wait_for(self._client.nthreads(), _SILENT_SECONDS)
            except Exception:
                return self._lost()
            if self._workers:
                return ""
            if not seconds:
                log.warning("The scheduler has no worker. Waiting up to %g s (--timeout) for one.", self._timeout)
            await asyncio.sleep(_CHECK_SECONDS)
        return f"The scheduler has no worker. Start one with: dask worker {self._address}"

    def _lost(self) -> str:
        return f"Lost the connection to the scheduler {self._address}."
