"""How far learning has got with the verdicts, kept where a restart finds it."""

from contextlib import suppress
from dataclasses import dataclass

from filelock import BaseFileLock, FileLock

from expel.core.errors import ExpelError
from expel.stores.database import Database


@dataclass
class SqlOnlineCursor:
    db: Database
    _unsaved: str = ""
    """A failure that the store could not take, as when it is the store that fails."""

    @property
    def verdicts(self) -> int:
        """How many the store has ever been given."""
        return int(self.db.meta("verdicts") or 0)

    @property
    def unread(self) -> int:
        """How many came after the start of the last complete extraction."""
        return self.verdicts - int(self.db.meta("verdicts_read") or 0)

    @property
    def failure(self) -> str | None:
        return self._unsaved or self.db.meta("online_failure") or None

    def caught_up(self, verdicts: int) -> None:
        self._unsaved = ""
        self.db.query("REPLACE INTO meta VALUES ('verdicts_read', ?), ('online_failure', '')", verdicts)

    def fail(self, message: str) -> None:
        self._unsaved = self.db.redact(message)
        self.save_failure()

    def save_failure(self) -> None:
        with suppress(ExpelError):
            if self._unsaved:
                self.db.query("REPLACE INTO meta VALUES ('online_failure', ?)", self._unsaved)
                self._unsaved = ""

    def lock(self) -> BaseFileLock:
        """Held while extracting in the background, so that two servers do not both pay for it."""
        return FileLock(self.db.path.with_name("online.lock"), blocking=False)
