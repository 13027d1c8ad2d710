"""Where skills are practised, and what runs their code."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from expel.core.environments import Observation
from expel.core.records import Task


class World(Protocol):
    """A text world. The same commands must always lead to the same state, for that is how a run resumes.

    It may also have `manual` and `first_task` as text, `hints(task)` for what it knows about a task, and
    `achieved(task)`, which gives True, False, or None if it cannot tell. Methods may be sync or async.
    """

    def act(self, command: str) -> Any:
        """The world's message. Raising means that it is broken."""

    def observe(self) -> Any:
        """Its state, as text."""


class Tab(Protocol):
    async def look(self) -> Observation: ...

    async def perform(self, chain: Sequence[Any], action: str, arguments: Sequence[Any]) -> Any:
        """Acts on the element that a chain of selectors finds, or on the page. A failure is a `ValueError`."""


class Website(Protocol):
    @property
    def rewards(self) -> bool:
        """Whether its pages set their own task and score it."""

    @property
    def latest_image(self) -> str:
        """The last screenshot of any tab, if they are taken."""

    def open(self, task: Task) -> AbstractAsyncContextManager[Tab]:
        """A new tab on the home page, with no cookies."""


@dataclass(frozen=True)
class Interpreted:
    value: str | None = None
    error: str | None = None
    frames: Sequence[str] = ()
    """The functions under way at the error, the innermost last."""
    printed: str = ""


class Interpreter(Protocol):
    async def run(self, code: str, functions: Mapping[str, Callable[..., Awaitable[Any]]]) -> Interpreted:
        """The code reaches nothing but `functions`. Their `ValueError`s go to it, and other errors to the caller."""

    async def faults(self, code: str) -> list[str]:
        """What a type checker finds. Nothing is run."""
