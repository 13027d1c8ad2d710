"""What a Dask worker does with a job, one step at a time.

A step is one Dask task. It lasts until the job is done or asks something of the caller, so a job that waits for a model
holds none of the worker's threads. The next step brings the answer.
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

from expel.core.errors import ExpelError, Stop, describe
from expel.journal import scope
from expel.runners import sync

_ABANDONED_SECONDS = 3600


class Worker(Protocol):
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
    worker: bytes
    """A pickled function that makes the `Worker`."""


@dataclass(frozen=True)
class Envelope:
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
                return packed(Envelope(self.where, await function(*self.value)))
            except Exception as error:
                ours = error if isinstance(error, ExpelError) else ExpelError(describe(error))
                return packed(Envelope(self.where, error=ours))


@dataclass
class _Job:
    to_caller: SimpleQueue[bytes | None] = field(default_factory=SimpleQueue)
    from_caller: SimpleQueue[bytes] = field(default_factory=SimpleQueue)
    asking: threading.Lock = field(default_factory=threading.Lock)
    running: Future[None] = field(default_factory=Future)
    attended: float = float("inf")
    """When its last step ended."""


@dataclass
class _WorkerState:
    worker: Worker
    jobs: dict[str, _Job] = field(default_factory=dict)
    attended: float = 0

    @property
    def abandoned(self) -> bool:
        """A caller that was killed never said that it had finished."""
        last = max([self.attended, *(job.attended for job in self.jobs.copy().values())])
        return time.monotonic() > last + _ABANDONED_SECONDS


_states: dict[str, _WorkerState] = {}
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
        job.to_caller.put(packed(Envelope(scope.current(), question, asks=True)))
        return pickle.loads(job.from_caller.get()).opened()


def start(setup: Setup, name: str, envelope: bytes) -> tuple[str, bytes | None]:
    """A job's first step. Each step gives this worker's address, and an envelope, or None if the job is lost."""
    with _lock:
        try:
            state = _states[setup.id] = _states.get(setup.id) or _begin(setup)
        except Exception as error:
            raise Stop(f"A worker cannot load your code. {describe(error)}") from None
        job = state.jobs[name] = _Job()

    async def work() -> None:
        _job.set(job)
        try:
            result = await pickle.loads(envelope).answered(state.worker)
        finally:
            state.jobs.pop(name, None)
            state.attended = time.monotonic()
        job.to_caller.put(result)

    job.running = sync.soon(work())
    job.running.add_done_callback(lambda _: job.to_caller.put(None))
    return _next_from(job)


def resume(setup_id: str, name: str, envelope: bytes) -> tuple[str, bytes | None]:
    state = _states.get(setup_id)
    if not (state and (job := state.jobs.get(name))):
        return "", None
    job.attended = float("inf")
    job.from_caller.put(envelope)
    return _next_from(job)


def finish(setup_id: str) -> None:
    with _lock:
        if not (state := _states.pop(setup_id, None)):
            return
        if not _states:
            os.chdir(_own_folder)
    for job in list(state.jobs.values()):
        job.running.cancel()
        job.from_caller.put(packed(Envelope(scope.Scope(), error=Stop("The command has ended."))))
    sync.soon(state.worker.close())


def _next_from(job: _Job) -> tuple[str, bytes | None]:
    from distributed import get_worker

    envelope, job.attended = job.to_caller.get(), time.monotonic()
    return get_worker().address, envelope


def _begin(setup: Setup) -> _WorkerState:
    for name in [name for name, state in _states.items() if state.abandoned]:
        finish(name)
    if os.path.isdir(setup.folder):  # noqa: PTH112
        os.chdir(setup.folder)
    sys.path[:] = [*(path for path in setup.imports if path not in sys.path), *sys.path]
    _forget_users_modules()
    return _WorkerState(pickle.loads(setup.worker)())


def _forget_users_modules() -> None:
    """A worker outlasts a command, and an agent may have been edited since the last one."""
    installed = (*sysconfig.get_paths().values(), *site.getsitepackages(), site.getusersitepackages())
    for name in sys.modules.keys() - _own_modules:
        file = str(vars(sys.modules[name]).get("__file__"))
        if file.endswith(".py") and not file.startswith(installed) and name.partition(".")[0] != "expel":
            del sys.modules[name]
    invalidate_caches()
