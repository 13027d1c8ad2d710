"""Fewer calls at once under a rate limit, and more again as they get through."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Throttle:
    """A refusal halves the calls allowed at once. Each round of replies then allows one more."""

    def __init__(self) -> None:
        self._allowed, self._under_way, self._cuts = math.inf, 0, 0
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Callable[[], None]]:
        """Gives what to call if the server refuses. Calls that set out together count as one refusal."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._under_way + 1 <= self._allowed)
            self._under_way += 1
        cuts = self._cuts

        def refused() -> None:
            if cuts == self._cuts:
                self._allowed, self._cuts = max(1, min(self._allowed, self._under_way) / 2), cuts + 1

        try:
            yield refused
        finally:
            self._under_way -= 1
            self._allowed += 1 / self._allowed if cuts == self._cuts else 0
            async with self._changed:
                self._changed.notify(max(1, int(min(self._allowed, 1024)) - self._under_way))
