"""Makes open stores safe to fork, as `gunicorn --preload` and `multiprocessing` do.

A child inherits SQLite's belief that it holds its parent's locks, but not the locks, and then loses what it writes. So
every connection is closed just before a fork, and each process opens its own at its next query.
"""

import os
from typing import Protocol
from weakref import WeakSet


class Forkable(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self, *, in_child: bool) -> None: ...


watched: "WeakSet[Forkable]" = WeakSet()
_paused: list[Forkable] = []


def _before() -> None:
    for one in list(watched):
        one.before_fork()
        _paused.append(one)


def _after(*, in_child: bool) -> None:
    while _paused:
        _paused.pop().after_fork(in_child=in_child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=lambda: _after(in_child=False), after_in_child=lambda: _after(in_child=True)
    )
