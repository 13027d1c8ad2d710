"""Model-written code: its language, where it runs, and what comes of running it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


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


@dataclass(frozen=True)
class Execution:
    error: str | None = None
    """Why the program did not reach its end: an exception, a limit or an early exit. None if it did."""
    output: str = ""
    answer: str | None = None
    """The value of its variable `answer`."""
    check_failed: bool = False
    """Whether the error came while the checks ran, and so may quote them."""
    compiled: bool = True
    """False if a compiler refused the code, or with `check_failed` the checks, so that nothing ran."""

    @property
    def result(self) -> str | None:
        """Its `answer`, or else the last line that it printed."""
        printed = self.output.strip().rpartition("\n")[2]
        return None if self.error else self.answer or printed or None

    def __str__(self) -> str:
        ending = f"Error: {self.error}" if self.error else f"answer = {self.answer}" if self.answer else "It ran."
        return "\n".join(filter(None, [self.output.strip()[-1000:], ending]))


class Sandbox(Protocol):
    async def __call__(self, code: str, checks: str | None = None, *, seconds: float) -> Execution:
        """Runs `code` as a script in a fresh process; or with `checks` as a module, and then those beside it."""


@dataclass(frozen=True)
class Language:
    """All that the actor, its own tests and the hidden tests need to know about the text of a program."""

    name: str
    comment: str
    """What starts one."""
    code_in: Callable[[str], str]
    """The code of a reply."""
    completed: Callable[[str, str], str]
    """The program of an instruction and its answer."""
    assertions: Callable[[str], list[str]]
    """The tests in a reply."""
    can_fail: Callable[[str], bool]
    """Whether hidden tests reach an assertion."""
    unwritten: Callable[[str], str | None] = lambda instruction: None
    """A stub as a program against which a compiler can check the types of a test."""
