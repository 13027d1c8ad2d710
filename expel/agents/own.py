"""A user's function as an agent."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

from expel.core.calling import in_thread
from expel.core.guidance import Guidance
from expel.core.protocols import Agent, Journal
from expel.core.records import Attempt, IdentifiedAttempt, Task, Usage
from expel.journal import scope
from expel.journal.identity import identity_of, name_of
from expel.messages.steps import attempted
from expel.redaction.redactor import MARK


@dataclass
class OwnAgent:
    """We cannot see the function's model calls, so all that it returns is journalled as one reply."""

    function: Callable[..., Any]
    journal: Journal
    count_run: Callable[[], Awaitable[None]]
    """Raises `Stop` if the budget allows no more."""
    equipped: Agent | None = None
    """For a function that takes tools, what calls it with them."""

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        here = scope.current()
        key = here.key(self._identity, task.substance, guidance.key)
        saved = await in_thread(self.journal.find, key)
        if saved and MARK not in saved and not (kept := IdentifiedAttempt.model_validate_json(saved)).state_is_lost:
            return kept
        await self.count_run()
        task = task.replace(attempt_id=uuid4().hex)
        made = await attempted(self.equipped or self.function, task, guidance, task.instruction)
        attempt = IdentifiedAttempt(**{**dict(made), "attempt_id": task.attempt_id})
        await in_thread(self.journal.write, key, name_of(self.function), attempt, Usage())
        return attempt

    @cached_property
    def _identity(self) -> str:
        return identity_of(self.function)
