"""Time that passes at once."""

import asyncio
from collections import Counter


class Clock:
    """Stands in for `asyncio.sleep`, and keeps the `waits` that were asked for."""

    def __init__(self):
        self.waits = []
        self.now = 0
        """The longest that one task has waited in all. Tasks wait side by side, so their waits do not add up."""
        self._waited, self._sleep = Counter(), asyncio.sleep

    async def sleep(self, seconds):
        self.waits.append(seconds)
        self._waited[task := asyncio.current_task()] += seconds
        self.now = max(self.now, self._waited[task])
        await self._sleep(0)
