"""A user's text world, made safe to await, and with a record of the commands that led to its state."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from expel.core.calling import call
from expel.core.errors import ExpelError, InputError, describe
from expel.core.worlds import World
from expel.messages.formats import as_text


@dataclass(frozen=True)
class Game:
    world: World
    commands: list[str] = field(default_factory=list)

    @classmethod
    async def start(cls, make: Callable[[], Any], commands: Iterable[str] = ()) -> "Game":
        """A new world, brought to where `commands` lead."""
        game = cls(await _guarded(make))
        if not all(callable(getattr(game.world, name, None)) for name in ("act", "observe")):
            raise InputError("A world needs the methods act(command) and observe().")
        for command in commands:
            await game.act(command)
        return game

    @property
    def manual(self) -> str:
        return str(getattr(self.world, "manual", ""))

    @property
    def first_task(self) -> str:
        return str(getattr(self.world, "first_task", ""))

    async def act(self, command: str) -> str:
        self.commands.append(command)
        return as_text(await _guarded(self.world.act, command))

    async def observe(self) -> str:
        return as_text(await _guarded(self.world.observe))

    async def hints(self, task: str) -> str:
        return as_text(await _guarded(getattr(self.world, "hints", lambda task: ""), task) or "")

    async def achieved(self, task: str) -> bool | None:
        answer = await _guarded(getattr(self.world, "achieved", lambda task: None), task)
        return None if answer is None else bool(answer)


async def _guarded(method: Callable[..., Any], *arguments: object) -> Any:
    try:
        return await call(method, *arguments)
    except ExpelError:
        raise
    except Exception as error:
        raise ExpelError(f"The world raised {describe(error)}. It should answer a bad command in words.") from error
