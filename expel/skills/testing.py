"""One run of a code skill as a test, without a model."""

from collections.abc import Callable, Sequence
from typing import Any

from expel.core.errors import InputError
from expel.core.records import Record, Step, Text
from expel.core.skills import Check, Skill
from expel.skills.playing import Game
from expel.skills.running import Outcome, SkillRunner, call_of


class SkillRun(Record):
    ok: bool
    error: Text | None
    steps: tuple[Step, ...]
    value: Text | None = None
    """What the function returned."""
    printed: Text = ""

    @classmethod
    def of(cls, outcome: Outcome, expect: str, seen: Sequence[str]) -> "SkillRun":
        unmet = expect and not any(expect in text for text in (*seen, outcome.value or ""))
        error = outcome.error or (f"It raised nothing, but {expect!r} never came." if unmet else None)
        return cls(ok=not error, error=error, steps=tuple(outcome.steps), value=outcome.value, printed=outcome.printed)


async def run_check(skill: Skill, check: Check, make: Callable[[], Any], runner: SkillRunner) -> SkillRun:
    try:
        call = call_of(skill, check.arguments)
    except InputError as error:  # It has changed its parameters since.
        return SkillRun(ok=False, error=str(error), steps=())
    outcome = await runner.in_world(call, (await Game.start(make, check.setup)).act)
    return SkillRun.of(outcome, check.expect, [step.observation for step in outcome.steps])


def last_effect(steps: Sequence[Step]) -> str:
    return steps[-1].observation if steps else ""
