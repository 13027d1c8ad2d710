"""Where in a run the current code stands.

The journal files each reply under this place, so that the same step of a resumed run finds its reply, while a
retry or another arm with the very same prompt gets a new sample.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from expel.core.records import Usage
from expel.core.text import digest


@dataclass
class Scope:
    place: tuple[str | int, ...] = ()
    run: int = 0
    """The id of the stored run, which alone finds what is journalled here. 0 for work that is done only once."""
    usage: Usage = field(default_factory=Usage)
    """What the calls in this scope used, and in those that have ended inside it, journalled ones too."""
    _asked: Counter[str] = field(default_factory=Counter)

    @property
    def calls(self) -> int:
        """How many requests were made directly here."""
        return self._asked.total()

    def key(self, *request: object) -> str:
        """The journal key of a request made here. Asking the same again gives a new key."""
        asked = digest(*request)
        self._asked[asked] += 1
        return digest(self.place, self._asked[asked]) + asked


_current: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current() -> Scope:
    return _current.get() or Scope()


def at(*place: str | int, run: int = 0) -> AbstractContextManager[Scope]:
    """Goes one level deeper. A run inside another, such as a fold's gathering, is a part of the outer one."""
    return anew(*current().place, *place, run=current().run or run)


@contextmanager
def anew(*place: str | int, run: int = 0) -> Iterator[Scope]:
    """Goes to a place from the top, for work that is the same wherever it is needed."""
    outer, scope = current(), Scope(place, run)
    try:
        with entered(scope):
            yield scope
    finally:
        outer.usage += scope.usage


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)
