"""A finished attempt is cached with its verdict, since its stored form may be redacted or lack its state."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from expel.core.guidance import Guidance
from expel.core.protocols import Journal
from expel.core.records import Attempt, Record, Task, Usage, Verdict
from expel.journal import scope

Try = Callable[[Task, Guidance], Awaitable[tuple[Attempt, Verdict]]]


class _Judged(Record):
    attempt: Attempt
    verdict: Verdict
    usage: Usage
    notes: tuple[str, ...]
    """Those of the command until then, such as that prompts were shortened."""


@dataclass(frozen=True)
class CachedAttempts:
    journal: Journal
    identity: str
    """Of the agent, its model and the evaluator."""
    notes: dict[str, None]
    """For the command's report."""

    async def judged(self, try_once: Try, task: Task, guidance: Guidance) -> tuple[Attempt, Verdict]:
        here = scope.current()
        key = here.key(self.identity, task.substance, guidance.key)
        if saved := self.journal.find(key):
            judged = _Judged.model_validate_json(saved)
            here.usage += judged.usage
            self.notes.update(dict.fromkeys(judged.notes))
            return judged.attempt, judged.verdict
        attempt, verdict = await try_once(task, guidance)
        judged = _Judged(attempt=attempt, verdict=verdict, usage=here.usage, notes=(*self.notes,))
        self.journal.write(key, "", judged, Usage())
        return attempt, verdict
