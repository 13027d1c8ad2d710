"""A user's function as an agent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

from expel.core.calling import call, in_thread
from expel.core.coercion import as_attempt
from expel.core.guidance import Guidance
from expel.core.identity import name_of, source_of
from expel.core.protocols import Agent, Journal
from expel.core.records import Attempt, IdentifiedAttempt, Task, Usage
from expel.core.redaction import MARK
from expel.journal import scope


@dataclass
class OwnAgent:
    """We cannot see the function's model calls, so its whole attempt is journalled instead.

    That lasts for one run, which ends when it is complete. A later run calls the function afresh, since what
    stands behind it may have changed.
    """

    function: Callable[..., Any]
    journal: Journal
    state: str
    """What the function works with besides its source."""
    equipped: Agent | None = None
    """For a function that takes tools, what calls it with them."""

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        here = scope.current()
        key = here.key(here.run, self._source, str(guidance))
        saved = await in_thread(self.journal.find, key, self.state)
        if saved and MARK not in saved and not (kept := IdentifiedAttempt.model_validate_json(saved)).state_is_lost:
            return kept
        task = task.replace(attempt_id=uuid4().hex)
        made = as_attempt(await call(self.equipped or self.function, task, guidance), task.instruction)
        attempt = IdentifiedAttempt(**{**dict(made), "attempt_id": task.attempt_id})
        await in_thread(self.journal.write, key + self.state, name_of(self.function), attempt, Usage())
        return attempt

    @cached_property
    def _source(self) -> str:
        return source_of(self.function)
