"""Skill code runs in Monty, an interpreter for a subset of Python with no files, network or variables."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pydantic_monty as monty

from expel.core.calling import in_thread
from expel.core.programs import Interpreted
from expel.io.limits import MEGABYTE

_LONGEST_ERROR = 1200
_OURS = re.compile(r"(?:return )?_browse\(")
"""A line of the page API, which the code's author has never seen."""
_CLOCK_SECONDS = 300
"""With the time that the world takes, which Monty's own limit leaves out."""


@dataclass(frozen=True)
class MontyInterpreter:
    seconds: float
    megabytes: int
    calls: int

    async def run(self, code: str, functions: Mapping[str, Callable[..., Awaitable[Any]]]) -> Interpreted:
        host = _Host(asyncio.get_running_loop(), time.monotonic() + max(_CLOCK_SECONDS, self.seconds))
        try:
            result = await in_thread(self._run, code, {name: host.bridge(f) for name, f in functions.items()})
        finally:
            host.deadline = 0  # After Ctrl-C the thread lives on, and must not act any more.
        if host.broken:
            raise host.broken[0]
        return result

    async def faults(self, code: str) -> list[str]:
        return await in_thread(self._faults, code)

    def _run(self, code: str, functions: dict[str, Any]) -> Interpreted:
        printed = monty.CollectString(MEGABYTE)
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": self.seconds,
            "max_total_sleep_secs": self.seconds,
            "max_memory": self.megabytes * MEGABYTE,
            "max_suspensions": self.calls,
        }
        try:
            with monty.Monty() as pool, pool.checkout(limits=limits) as session:
                value = session.feed_run(code, external_lookup=functions, print_callback=printed)
        except monty.MontyRuntimeError as error:
            frames = error.traceback()
            lines = [line for frame in frames if (line := (frame.source_line or "").strip()) and not _OURS.match(line)]
            place = f"\nAt: {lines[-1]}" if lines else ""
            said = error.display("type-msg").replace("suspension limit", "the limit on calls of")
            names = [frame.function_name or "" for frame in frames]
            return Interpreted(error=said[:_LONGEST_ERROR] + place[:300], frames=names, printed=printed.output)
        except (monty.MontySyntaxError, monty.MontyCrashedError) as error:
            return Interpreted(error=str(error)[:_LONGEST_ERROR], printed=printed.output)
        return Interpreted(None if value is None else str(value), printed=printed.output)

    def _faults(self, code: str) -> list[str]:
        try:
            with monty.Monty() as pool, pool.checkout(type_check=True, type_check_format="concise") as session:
                session.feed_run(code)
        except monty.MontyTypingError as error:
            return [line.partition("] ")[2] or line for line in error.display().splitlines() if line.strip()]
        except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
            return [str(error)]
        return []


@dataclass
class _Host:
    """Lets Monty's thread call async functions on our loop."""

    loop: asyncio.AbstractEventLoop
    deadline: float
    broken: list[Exception] = field(default_factory=list)
    """The code may catch an error of the world's, but cannot hide it."""

    def bridge(self, function: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
        async def awaited(work: Awaitable[Any]) -> Any:
            return await work

        def blocking(*arguments: Any, **named: Any) -> Any:
            if self.broken or time.monotonic() > self.deadline:
                raise TimeoutError("the skill has run for too long")
            work = function(*arguments, **named)  # Wrong arguments are the code's own fault.
            try:
                return asyncio.run_coroutine_threadsafe(awaited(work), self.loop).result()
            except ValueError:
                raise
            except Exception as error:
                self.broken.append(error)
                raise RuntimeError("the world is broken") from error

        return blocking
