"""A user's text world, made safe to await, and with a record of the commands that led to its state."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from expel.core.calling import call
from expel.core.environments import Episode, Observation
from expel.core.errors import ExpelError, InputError, describe
from expel.core.records import Task
from expel.messages.formats import as_text


@dataclass(frozen=True)
class Game:
    """`world` has `act(command)`, which gives its message, and `observe()`, which gives its state as text.

    It may also have `manual` and `first_task` as text, `hints(task)` for what it knows about a task, and
    `achieved(task)`, which gives True, False, or None if it cannot tell. Methods may be sync or async. The same
    commands must always lead to the same state, for that is how a run resumes. Raising means that it is broken.
    """

    world: Any
    commands: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not all(callable(getattr(self.world, name, None)) for name in ("act", "observe")):
            raise InputError("A world needs the methods act(command) and observe().")

    @classmethod
    async def start(cls, make: Callable[[], Any], commands: Iterable[str] = ()) -> "Game":
        """A new world, brought to where `commands` lead."""
        game = cls(await _guarded(make))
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


async def play(world: object, task: Task) -> Episode:
    """An attempt in a fresh world, which says when the task is achieved."""
    game = Game(world)
    if await game.achieved(task.instruction) is None:
        raise InputError(f"The world cannot tell whether {task.instruction!r:.60} is achieved.")

    async def step(tool: str, command: str) -> Observation:
        said, won = await game.act(command), bool(await game.achieved(task.instruction))
        return Observation(said, float(won), done=won)

    return Episode(step, f"{await game.hints(task.instruction)}\n{await game.observe()}".strip())


async def _guarded(method: Callable[..., Any], *arguments: object) -> Any:
    try:
        return await call(method, *arguments)
    except ExpelError:
        raise
    except Exception as error:
        raise ExpelError(f"The world raised {describe(error)}. It should answer a bad command in words.") from error
