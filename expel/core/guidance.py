"""What an attempt is told."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from pydantic import Field

from expel.core.insights import Insight
from expel.core.records import Given, Record, Trajectory
from expel.core.skills import Skill
from expel.core.text import digest, estimate_tokens, quote, some
from expel.triggers.steps import AT_A_STEP

_HEADINGS = (
    "Lessons from earlier tasks:",
    "Skills that you can use where they fit:",
    "Tasks that were solved before:",
    "Your earlier attempts at this task. Do better than they did:",
    "Your notes on failed attempts at this task:",
    "Answers to this task that were already found wrong:",
)
_ABOVE_QUOTES = "|".join(map(re.escape, _HEADINGS[1:]))
_IN_JSON = rf'(?:\\n){{0,2}}{AT_A_STEP}(?:\\n\d+\. (?:[^"\\\n]|\\[^n])*+)+'
_INJECTED = re.compile(
    rf"(?:(?:{_HEADINGS[0]}|{AT_A_STEP})\s*?(?:\n\d+\. .*)+|(?:{_ABOVE_QUOTES})(?:\r?\n(?:\r?\n)?>(?: .*)?)+)\s*"
    rf"|{_IN_JSON}"
)

Delivery = tuple[str, str, int]
"""An insight's id, a digest of the result that called for it, and the number of actions up to that step."""


class Guidance(Record):
    """`str()` gives a block for a prompt, stable parts first. It is empty if there is nothing to tell."""

    insights: tuple[Insight, ...] = ()
    triggered: tuple[Insight, ...] = ()
    """Insights that wait for a step. `for_step` gives them, and `str()` does not."""
    instruction: str = ""
    """Of the task, for the triggers."""
    skills: tuple[Skill, ...] = ()
    """One that is too long for the budget comes without its body."""
    examples: tuple[Trajectory, ...] = ()
    """Successes on other tasks, the most similar first. Prompts show them in reverse."""
    attempts: tuple[Trajectory, ...] = ()
    """Earlier trials of this task, with their verdicts, oldest first."""
    reflections: tuple[str, ...] = ()
    """On this task's failed trials, oldest first."""
    ruled_out: tuple[str, ...] = ()
    """Choices that already failed on this task."""
    left_out: tuple[Insight, ...] = ()
    """Insights that did not fit the token budget. They are not shown to the agent."""
    notes: tuple[str, ...] = ()
    """Why the guidance is less than was asked for. They are not shown to the agent either."""
    on_arrival: Callable[[Delivery], None] | None = Field(None, exclude=True, repr=False)
    """Is told of each insight that `for_step` gives."""

    def __str__(self) -> str:
        insights = [f"{number}. {insight.text}" for number, insight in enumerate(self.insights, 1)]
        examples = [quote(example.transcript()) for example in reversed(self.examples)]
        notes, wrong = "\n\n".join(map(quote, self.reflections)), "\n".join(map(quote, self.ruled_out))
        skills = "\n\n".join(quote(str(skill)) for skill in self.skills)
        bodies = ("\n".join(insights), skills, "\n\n".join(examples), self.earlier_work, notes, wrong)
        return "\n\n".join(f"{heading}\n{body}" for heading, body in zip(_HEADINGS, bodies, strict=True) if body)

    def for_step(self, messages_or_steps: Any) -> str:
        """Return the insights that the latest step calls for, at most two, or an empty text if there are none.

        Pass all the chat messages or steps so far. Add the text after the latest result, and leave it there.
        """
        return self._follow(messages_or_steps) if self.triggered else ""

    def for_part(self, name: str) -> "Guidance":
        """Return the guidance for one stage of a pipeline: the insights of that part, and those with no part."""
        lists = {"insights": self.insights, "triggered": self.triggered, "left_out": self.left_out}
        return self.replace(**{key: [i for i in listed if i.part in ("", name)] for key, listed in lists.items()})

    def placed(self, instruction: str) -> "Guidance":
        """With the insights that wait for a step taken out of the opening."""
        later = [insight for insight in self.all_insights if insight.at_a_step]
        first = [insight for insight in self.insights if not insight.at_a_step]
        return self.replace(insights=first, triggered=later, instruction=instruction) if later else self

    @property
    def all_insights(self) -> tuple[Insight, ...]:
        return (*self.insights, *self.triggered)

    @property
    def key(self) -> str:
        """Differs if an agent could be told anything else. It is empty only if there is nothing to tell."""
        placed = [(one.id, one.described) for one in self.all_insights if one.occasion]
        return str(self) + digest(placed) * bool(placed)

    @cached_property
    def _follow(self) -> Callable[[Any], str]:
        from expel.messages.steps import Follower  # It reads messages into the records that are defined here.

        return Follower(self).note

    @property
    def earlier_work(self) -> str:
        """The `attempts`, each with its feedback, quoted."""
        told = [(trial.attempt.work(), trial.verdict and trial.verdict.feedback) for trial in self.attempts]
        return "\n\n".join(quote(f"{work}\nFeedback: {feedback}" if feedback else work) for work, feedback in told)

    def given(self) -> Given:
        return Given(
            insights=tuple(insight.id for insight in self.insights),
            examples=tuple(example.id for example in self.examples),
            skills=tuple(skill.id for skill in self.skills),
        )

    def summary(self) -> dict[str, Any]:
        """The prompt block and what is in it, as JSON."""
        return {
            "text": str(self),
            "insights": [{"id": insight.id, "text": insight.text} for insight in self.insights],
            "triggered": [insight.model_dump(mode="json", exclude={"count", "pinned"}) for insight in self.triggered],
            "skills": [{"name": skill.name, "description": skill.description} for skill in self.skills],
            "examples": [{"id": example.id, "task": example.task.instruction} for example in self.examples],
            "left_out": [{"id": insight.id, "text": insight.text} for insight in self.left_out],
            "notes": list(self.notes),
        }


def with_note(result: str, note: str) -> str:
    return f"{result}\n\n{note}" if result and note else result or note


def without_guidance(text: str) -> str:
    """Takes out what we gave the agent. In a log that is no new evidence, and would nest examples in examples."""
    bare, found = _INJECTED.subn("", text) if any(one in text for one in (*_HEADINGS, AT_A_STEP)) else (text, 0)
    return bare.strip() if found else text


def within_budget(insights: Iterable[Insight], tokens: int) -> Guidance:
    """The insights that fit, in their order. One that is too long does not keep out shorter ones after it.

    One with a trigger costs nothing.
    """
    kept: list[Insight] = []
    left_out: list[Insight] = []
    for insight in insights:
        size = 0 if insight.trigger else estimate_tokens(f"{len(kept) + 1}. {insight.text}\n")
        if size <= tokens:
            kept.append(insight)
            tokens -= size
        else:
            left_out.append(insight)
    return Guidance(insights=tuple(kept), left_out=tuple(left_out))


def left_out_note(insight_ids: Sequence[str]) -> list[str]:
    """One line, or none."""
    return [f"Left out to fit --insight-tokens: {some(insight_ids, 12)}."] if insight_ids else []
