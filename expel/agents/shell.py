"""A shell command as an agent."""

import asyncio
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

from expel.core.errors import ExpelError, InputError
from expel.core.guidance import Guidance
from expel.core.records import Attempt, Task
from expel.core.text import one_line
from expel.io import limits
from expel.io.processes import kill_group
from expel.messages.coercion import as_attempt

PREFIX = "shell:"


@dataclass(frozen=True)
class ShellAgent:
    """The command line is the user's alone. The task and the guidance go to its standard input, as JSON."""

    command: str
    timeout: float

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        told = guidance.summary() | {"reflections": guidance.reflections, "ruled_out": guidance.ruled_out}
        told["attempts"] = [
            {"answer": t.answer, "feedback": t.verdict and t.verdict.feedback} for t in guidance.attempts
        ]
        request = json.dumps({"task": task.model_dump(exclude={"expected"}), "guidance": told}) + "\n"
        with TemporaryFile() as stderr:  # Not a pipe, which a program left in the background would hold open.
            status, output = await self._run(request.encode(), stderr)
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 300))
            if status:
                said = one_line(stderr.read().decode(errors="replace"))
                raise ExpelError(f"The agent's command ended with status {status}: {said}")
        return _attempt(output.strip(), task)

    async def _run(self, request: bytes, stderr: IO[bytes]) -> tuple[int, str]:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_shell(
            self.command, stdin=pipe, stdout=pipe, stderr=stderr, start_new_session=True
        )
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            async with asyncio.timeout(self.timeout):
                process.stdin.write(request)
                process.stdin.close()
                output = await _read(process.stdout)
                return await process.wait(), output
        except BaseException as error:
            kill_group(process)
            if isinstance(error, TimeoutError):
                raise ExpelError(f"The agent's command took over {self.timeout:g} s. Raise --timeout.") from error
            raise


async def _read(stream: asyncio.StreamReader) -> str:
    data = bytearray()
    while piece := await stream.read(limits.MEGABYTE):
        data += piece
        limits.check_size(len(data), limits.RECORD_BYTES, "The output of the agent's command")
    return data.decode(errors="replace")


def _attempt(output: str, task: Task) -> Attempt:
    """JSON that is no attempt is simply the answer."""
    with suppress(InputError):
        value = limits.load_json(output, "The output")
        if isinstance(value, list) or (isinstance(value, dict) and value.keys() & {"answer", "steps", "messages"}):
            return as_attempt(value, task.instruction)
    return Attempt(answer=output)
