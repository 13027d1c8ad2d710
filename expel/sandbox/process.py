"""Runs Python in a fresh process, with limits on its time, memory and output."""

import asyncio
import json
import math
import os
import secrets
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from expel.core.errors import Stop
from expel.core.programs import Execution
from expel.io.limits import MEGABYTE
from expel.io.processes import kill_group
from expel.sandbox import bubblewrap

OUTPUT_BYTES = MEGABYTE
_FILE_BYTES = 16 * MEGABYTE
_PROCESSES = 64
CLOCK_PER_PROCESSOR_SECOND = 3
"""The limit is on processor time, which a busy machine does not use up. The clock stops what only waits."""


class ProcessSandbox:
    def __init__(self, *, isolated: bool, megabytes: int, readable: Sequence[str] = ()) -> None:
        """The `readable` paths are seen within the walls, besides the system's programs."""
        harness = Path(__file__).with_name("harness.py").read_text(encoding="utf-8")
        self._command = [*(bubblewrap.walls(readable) if isolated else ()), *bubblewrap.python(), "-c", harness]
        self._limits = {"RLIMIT_AS": megabytes * MEGABYTE, "RLIMIT_FSIZE": _FILE_BYTES, "RLIMIT_CORE": 0}
        if isolated:  # Outside the walls it would count all the user's processes.
            self._limits["RLIMIT_NPROC"] = _PROCESSES
        self._cores = asyncio.Semaphore(os.cpu_count() or 1)

    async def __call__(self, code: str, checks: str | None = None, *, seconds: float) -> Execution:
        token, limits = secrets.token_hex(16), self._limits | {"RLIMIT_CPU": math.ceil(seconds)}
        job = json.dumps({"token": token, "code": code, "checks": checks, "limits": limits})
        async with self._cores:
            with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                output, status = await _run(self._command, job, token, folder, seconds * CLOCK_PER_PROCESSOR_SECOND)
        before, *parts = output.split(token)
        if not parts:
            raise Stop(f"The sandbox did not start. {before[-300:]}".strip())
        if len(parts) > 2:
            return Execution(output=parts[0], **json.loads(parts[1]))
        if len(output.encode()) > OUTPUT_BYTES:
            return Execution(f"The program printed over {OUTPUT_BYTES // MEGABYTE} MB.", parts[0][:OUTPUT_BYTES])
        # Bubblewrap reports a signal as a shell does.
        late = status is None or abs(status) % 128 in (getattr(signal, name, -1) for name in ("SIGXCPU", "SIGKILL"))
        return Execution(f"It took over {seconds:g} s." if late else "The program exited before its end.", parts[0])


async def _run(command: Sequence[str], job: str, token: str, folder: str, seconds: float) -> tuple[str, int | None]:
    """What it printed, and its exit status if it came to an end by itself."""
    variables = {"PYTHONHASHSEED": "0"} | {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
    pipe, output = asyncio.subprocess.PIPE, bytearray()
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT, cwd=folder, env=variables,
        start_new_session=True,
    )  # fmt: skip
    assert process.stdin is not None
    assert process.stdout is not None
    status = None
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds + 2):
                process.stdin.write(job.encode())
                process.stdin.close()
                while len(output) <= OUTPUT_BYTES and output.count(token.encode()) < 3:
                    if not (piece := await process.stdout.read(OUTPUT_BYTES)):
                        status = await process.wait()
                        break
                    output += piece
    finally:
        kill_group(process)
        with suppress(TimeoutError):  # Without the walls, a child that left the group may hold the pipe open.
            await asyncio.wait_for(process.communicate(), 1)
    return output.decode(errors="replace"), status
