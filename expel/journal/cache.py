"""The one cache: what a run has paid for, it finds again until it is complete. No other run does.

Nobody can see whether the model behind a name, or what a function works with, is still the same. So a command that is
run again after it has finished asks again.
"""

from dataclasses import dataclass, field
from typing import Protocol

from expel.core.protocols import Journal
from expel.core.records import Record, Usage
from expel.core.text import plural
from expel.journal import scope


class StoredJournal(Journal, Protocol):
    def find(self, key: str, *, any_run: bool = False) -> str | None:
        """The newest entry under the key, or with `any_run` under the key followed by a space and any run's id."""


@dataclass
class Cache:
    """The journal as one command sees it. It counts what the command did not have to pay for."""

    journal: StoredJournal
    any_run: bool = False
    """Whether the user asked for the results of other runs too."""
    _seen: set[str] = field(default_factory=set)
    _reused: int = 0

    def find(self, key: str) -> str | None:
        """An entry counts the first time that the command looks for it, so its own entries never do."""
        found = self.journal.find(key if self.any_run else _in_this_run(key), any_run=self.any_run)
        self._reused += bool(found) and key not in self._seen
        self._seen.add(key)
        return found

    def write(self, key: str, author: str, result: Record, usage: Usage) -> None:
        self.journal.write(_in_this_run(key), author, result, usage)

    def take_note(self, *, seeded: bool = True) -> list[str]:
        """About those reused since the last note, if there are any."""
        count, self._reused = self._reused, 0
        note = f"Reused from the journal, at no cost: {plural(count, 'attempt or reply', 'attempts or replies')}."
        return [note + " To ask afresh, give a new --seed." * (seeded and not self.any_run)] if count else []


def _in_this_run(key: str) -> str:
    return f"{key} {run}" if (run := scope.current().run) else key
