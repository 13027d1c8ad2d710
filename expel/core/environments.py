"""What an actor acts in, and what it can look things up in."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Protocol

from expel.core.records import Step, Task


@dataclass(frozen=True)
class Observation:
    text: str
    reward: float | None = None
    """Of the whole episode so far."""
    done: bool = False
    """The episode is over, won or not."""
    image: str = ""
    """A screenshot, as a data URL."""


@dataclass(frozen=True)
class Episode:
    """One attempt's own copy of the world."""

    step: Callable[[str, str], Awaitable[Observation | None]]
    """Takes a tool's name in lower case and its argument, or "" and a command. None means an unknown tool."""
    opening: str = ""
    image: str = ""


@dataclass(frozen=True)
class Environment:
    start: Callable[[Task], AbstractAsyncContextManager[Episode]]
    tools: Mapping[str, str] = field(default_factory=dict)
    """By name, what each does. They are written `Name[argument]`."""
    manual: str = ""
    rewards: bool = False
    """Whether it ends the episode itself, with a reward. Otherwise the actor does, with `Finish[answer]`."""
    takes_commands: bool = False
    """Whether an action is a plain line, as in a text game."""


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
class Page:
    title: str
    sentences: Sequence[str]


class Corpus(Protocol):
    async def page(self, title: str) -> Page | None: ...

    async def titles(self, query: str, limit: int) -> list[str]:
        """Of the pages that fit best."""

    async def snippets(self, query: str, limit: int) -> list[str]:
        """From the pages that fit best, the part that does, after the page's title."""


def longest_repeat(steps: Sequence[Step]) -> int:
    """The most times in a row that one action got one observation."""
    cycles = ((step.action.casefold(), step.observation) for step in steps if step.action)
    return max((len(list(run)) for _, run in groupby(cycles)), default=0)


def is_stuck(steps: Sequence[Step], max_repeats: int | None) -> bool:
    return max_repeats is not None and longest_repeat(steps) > max_repeats
