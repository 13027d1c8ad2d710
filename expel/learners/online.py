"""Online mode: extract whenever enough new verdicts have come, from this process or any other."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from filelock import Timeout

from expel.core.errors import describe
from expel.core.reports import ExtractReport

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 30, 3600


class OnlineCursor(Protocol):
    """How far learning has got with the verdicts."""

    @property
    def verdicts(self) -> int: ...

    @property
    def unread(self) -> int: ...

    def fail(self, message: str) -> None:
        """Never raises. If the store cannot take the message, `save_failure` tries again."""

    def save_failure(self) -> None: ...

    def lock(self) -> AbstractContextManager[object]: ...


@dataclass
class OnlineLearner:
    """For one store. After a failure it waits for as many verdicts again, or for a pause that doubles."""

    every: int
    name: str = ""
    """Of its scope, for messages."""
    _failed_at: int = 0
    _retry_time: float = 0
    _pause: float = _FIRST_PAUSE

    @property
    def retry_is_due(self) -> bool:
        return 0 < self._retry_time <= time.monotonic()

    async def learn_if_due(self, cursor: OnlineCursor, extract: Callable[[], Awaitable[ExtractReport]]) -> None:
        """Never raises: the store itself may be what fails."""
        verdicts = self._failed_at
        try:
            cursor.save_failure()
            verdicts = cursor.verdicts
            if cursor.unread < self.every or not self._may_try(verdicts):
                return
            with cursor.lock():
                trouble = " ".join((await extract()).troubles())
        except Timeout:  # Another process is extracting.
            self._retry_time = time.monotonic()
            return
        except Exception as error:
            if not self._may_try(verdicts):
                return
            trouble = describe(error)
        if not trouble:
            self._retry_time, self._pause = 0, _FIRST_PAUSE
            return
        log.warning("Learning in the background failed%s. %s", self.name and f" in the scope {self.name!r}", trouble)
        self._failed_at, self._retry_time = verdicts, time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        cursor.fail(trouble)

    def _may_try(self, verdicts: int) -> bool:
        return verdicts >= self._failed_at + self.every or time.monotonic() >= self._retry_time
