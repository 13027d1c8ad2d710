"""Keeps the verdict of an attempt that redaction alters. Judged again in its stored form, a right answer would fail."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from expel.core.guidance import Guidance
from expel.core.protocols import Journal
from expel.core.records import Attempt, Record, Task, Usage, Verdict
from expel.core.redaction import MARK, Redact
from expel.journal import scope

Try = Callable[[Task, Guidance], Awaitable[tuple[Attempt, Verdict]]]


class _Judged(Record):
    attempt: Attempt
    verdict: Verdict
    usage: Usage


@dataclass(frozen=True)
class RedactedAttempts:
    journal: Journal
    redact: Redact
    identity: str
    """Of the agent, its model and the evaluator."""
    one_run: bool
    """For a user's own agent, which every new run calls afresh."""

    async def judged(self, try_once: Try, task: Task, guidance: Guidance) -> tuple[Attempt, Verdict]:
        here = scope.current()
        key = here.key(self.identity, self.one_run and here.run, task.substance, str(guidance))
        if saved := self.journal.find(key):
            judged = _Judged.model_validate_json(saved)
            here.usage += judged.usage
            return judged.attempt, judged.verdict
        attempt, verdict = await try_once(task, guidance)
        if MARK in (judged := _Judged(attempt=attempt, verdict=verdict, usage=here.usage)).model_dump_json(
            context=self.redact
        ):
            self.journal.write(key, "", judged, Usage())
        return attempt, verdict
