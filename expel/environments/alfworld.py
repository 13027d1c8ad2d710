"""ALFWorld on its own engine, which runs in worker processes."""

import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from expel.core.environments import Environment, Episode, Observation
from expel.core.errors import ExpelError, InputError
from expel.core.records import Task
from expel.core.text import one_line
from expel.io.extras import require_extra
from expel.io.processes import kill_group

_MANUAL = """The commands, where names carry their number, as in "mug 2":
- go to <place>
- open <place>, close <place>
- take <object> from <place>
- put <object> in/on <place>
- clean <object> with <sinkbasin>, heat <object> with <microwave>, cool <object> with <fridge>
- use <lamp>
- examine <object or place>, inventory, look
You hold one object at a time, and act only where you stand. "Nothing happens." means that a command was not possible.
The game ends by itself once the task is done."""
_PLACING = re.compile(r"(?:put|move|place) (.+?) (?:in/on|into|onto|in|on|to) (.+)")
_BOILERPLATE = re.compile(r"-= Welcome.*?=-|You arrive at loc \d+\. |Your task is to:.*", re.DOTALL)
_TIMEOUT_SECONDS = 300


class AlfWorld:
    """A task's metadata names its `game` file, from the folder `games`."""

    def __init__(self, games: Path, workers: int) -> None:
        require_extra("alfworld", "ALFWorld", "alfworld")
        self._games, self._numbers = games, count()
        self._workers = [_Worker() for _ in range(min(workers, os.cpu_count() or 1))]
        self.environment = Environment(self._start, manual=_MANUAL, rewards=True, takes_commands=True)

    async def walkthrough(self, task: Task) -> list[str]:
        with self._least_busy() as worker:
            return list((await worker.ask(do="walkthrough", game=str(self._game(task))))["commands"])

    async def close(self) -> None:
        for worker in self._workers:
            await worker.stop()

    @asynccontextmanager
    async def _start(self, task: Task) -> AsyncIterator[Episode]:
        game, episode = self._game(task), next(self._numbers)
        # The grammar lies in the game's file. The actor may place things in the words of either.
        placing = r"put \1 in/on \2" if b"put {o} in/on {r}" in game.read_bytes() else r"move \1 to \2"

        async def step(tool: str, written: str) -> Observation:
            command = one_line(written).lower().rstrip(".")
            command = placed.expand(placing) if (placed := _PLACING.fullmatch(command)) else command
            seen = await worker.ask(do="step", episode=episode, command=command)
            return Observation(_BOILERPLATE.sub("", seen["text"]).strip(), float(seen["won"]), seen["done"])

        with self._least_busy() as worker:
            try:
                opening = await worker.ask(do="start", episode=episode, game=str(game))
                yield Episode(step, _BOILERPLATE.sub("", opening["text"]).strip())
            finally:
                worker.ended.append(episode)

    @contextmanager
    def _least_busy(self) -> Iterator["_Worker"]:
        worker = min(self._workers, key=lambda worker: worker.users)
        worker.users += 1
        try:
            yield worker
        finally:
            worker.users -= 1

    def _game(self, task: Task) -> Path:
        if not (path := self._games / str(task.metadata.get("game", ""))).is_file():
            raise InputError(f"Task {task.id} needs a field game that names a game.tw-pddl file under {self._games}.")
        return path


class _Worker:
    """It starts when first asked, and again after it has died. The games that it had then end in an error."""

    def __init__(self) -> None:
        self.ended: list[int] = []
        self.users, self._lock = 0, asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None

    async def ask(self, **request: object) -> dict[str, Any]:
        async with self._lock:
            ended, self.ended = self.ended, []
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    reply = await self._exchange({**request, "ended": ended})
            except BaseException as error:  # Also when cancelled: its late reply would go to the next request.
                await self.stop()
                if isinstance(error, OSError | ValueError):
                    raise ExpelError("An ALFWorld worker died or hung. The next run starts this game again.") from error
                raise
        if "error" in reply:
            raise ExpelError(f"The ALFWorld engine failed: {reply['error']:.300}")
        return reply

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            kill_group(process)
            with suppress(OSError):
                await process.communicate()

    async def _exchange(self, request: dict[str, object]) -> dict[str, Any]:
        pipe, script = asyncio.subprocess.PIPE, Path(__file__).with_name("alfworld_worker.py")
        # -P keeps the script's folder off the path, where this file would pass for the engine.
        self._process = self._process or await asyncio.create_subprocess_exec(
            sys.executable, "-P", script, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True, limit=2**22,
        )  # fmt: skip
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        return dict(json.loads(await self._process.stdout.readline()))
