"""What a Dask worker does with a job, one leg at a time.

A leg is one Dask task. It lasts until the job is done or asks something of the caller, so a job that waits for a model
holds none of the worker's threads. The next leg brings the answer.
"""

import os
import pickle
import site
import sys
import sysconfig
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import invalidate_caches
from queue import SimpleQueue
from typing import Any, Protocol

import cloudpickle

from expel.core import scope
from expel.core.errors import ExpelError, Stop, describe
from expel.runners import twins

_ABANDONED_SECONDS = 3600


class Hand(Protocol):
    """Does one command's jobs on one worker."""

    async def __call__(self, *job: Any) -> object: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Setup:
    id: str
    folder: str
    """The caller's working folder."""
    imports: tuple[str, ...]
    """Folders that the caller finds its own modules in."""
    hand: bytes
    """A pickled function that makes the `Hand`."""


@dataclass(frozen=True)
class Parcel:
    """A job, a question or an answer. The scope travels along, so the journal's keys are those of one process."""

    where: scope.Scope
    value: Any = None
    error: ExpelError | None = None
    asks: bool = False

    def opened(self) -> Any:
        vars(scope.current()).update(vars(self.where))
        if self.error:
            raise self.error
        return self.value

    async def answered(self, function: Callable[..., Awaitable[object]]) -> bytes:
        """An error of another library may not survive the journey, so its description goes instead."""
        with scope.entered(self.where):
            try:
                return packed(Parcel(self.where, await function(*self.value)))
            except Exception as error:
                ours = error if isinstance(error, ExpelError) else ExpelError(describe(error))
                return packed(Parcel(self.where, error=ours))


@dataclass
class _Job:
    to_caller: SimpleQueue[bytes | None] = field(default_factory=SimpleQueue)
    from_caller: SimpleQueue[bytes] = field(default_factory=SimpleQueue)
    asking: threading.Lock = field(default_factory=threading.Lock)
    running: Future[None] = field(default_factory=Future)
    attended: float = float("inf")
    """When its last leg ended."""


@dataclass
class _Shift:
    hand: Hand
    jobs: dict[str, _Job] = field(default_factory=dict)
    attended: float = 0

    @property
    def abandoned(self) -> bool:
        """A caller that was killed never said that it had finished."""
        last = max([self.attended, *(job.attended for job in self.jobs.copy().values())])
        return time.monotonic() > last + _ABANDONED_SECONDS


_shifts: dict[str, _Shift] = {}
_lock = threading.RLock()
_job: ContextVar[_Job] = ContextVar("job")
_own_modules = set(sys.modules)
_own_folder = os.path.abspath(os.curdir)  # noqa: PTH100


def packed(value: object) -> bytes:
    return bytes(cloudpickle.dumps(value))


def ask(*question: object) -> Any:
    """From within a job, and not on the event loop: blocks until the caller has answered."""
    job = _job.get()
    with job.asking:
        job.to_caller.put(packed(Parcel(scope.current(), question, asks=True)))
        return pickle.loads(job.from_caller.get()).opened()


def start(setup: Setup, name: str, parcel: bytes) -> tuple[str, bytes | None]:
    """A job's first leg. Each leg gives this worker's address, and a parcel, or None if the job is lost."""
    with _lock:
        try:
            shift = _shifts[setup.id] = _shifts.get(setup.id) or _begin(setup)
        except Exception as error:
            raise Stop(f"A worker cannot load your code. {describe(error)}") from None
        job = shift.jobs[name] = _Job()

    async def work() -> None:
        _job.set(job)
        try:
            result = await pickle.loads(parcel).answered(shift.hand)
        finally:
            shift.jobs.pop(name, None)
            shift.attended = time.monotonic()
        job.to_caller.put(result)

    job.running = twins.soon(work())
    job.running.add_done_callback(lambda _: job.to_caller.put(None))
    return _next_from(job)


def resume(setup_id: str, name: str, parcel: bytes) -> tuple[str, bytes | None]:
    shift = _shifts.get(setup_id)
    if not (shift and (job := shift.jobs.get(name))):
        return "", None
    job.attended = float("inf")
    job.from_caller.put(parcel)
    return _next_from(job)


def finish(setup_id: str) -> None:
    with _lock:
        if not (shift := _shifts.pop(setup_id, None)):
            return
        if not _shifts:
            os.chdir(_own_folder)
    for job in list(shift.jobs.values()):
        job.running.cancel()
        job.from_caller.put(packed(Parcel(scope.Scope(), error=Stop("The command has ended."))))
    twins.soon(shift.hand.close())


def _next_from(job: _Job) -> tuple[str, bytes | None]:
    from distributed import get_worker

    parcel, job.attended = job.to_caller.get(), time.monotonic()
    return get_worker().address, parcel


def _begin(setup: Setup) -> _Shift:
    for name in [name for name, shift in _shifts.items() if shift.abandoned]:
        finish(name)
    if os.path.isdir(setup.folder):  # noqa: PTH112
        os.chdir(setup.folder)
    sys.path[:] = [*(path for path in setup.imports if path not in sys.path), *sys.path]
    _forget_users_modules()
    return _Shift(pickle.loads(setup.hand)())


def _forget_users_modules() -> None:
    """A worker outlasts a command, and an agent may have been edited since the last one."""
    installed = (*sysconfig.get_paths().values(), *site.getsitepackages(), site.getusersitepackages())
    for name in sys.modules.keys() - _own_modules:
        file = str(vars(sys.modules[name]).get("__file__"))
        if file.endswith(".py") and not file.startswith(installed) and name.partition(".")[0] != "expel":
            del sys.modules[name]
    invalidate_caches()
