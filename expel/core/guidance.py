"""What an attempt is told."""

from collections.abc import Iterable, Sequence

from expel.core.insights import Insight
from expel.core.records import Record, Trajectory
from expel.core.text import estimate_tokens, quote, some


class Guidance(Record):
    """`str()` gives a block for a prompt, stable parts first. It is empty if there is nothing to tell."""

    insights: tuple[Insight, ...] = ()
    examples: tuple[Trajectory, ...] = ()
    """Successes on other tasks, the most similar first. Prompts show them in reverse."""
    reflections: tuple[str, ...] = ()
    """On this task's failed trials, oldest first."""
    ruled_out: tuple[str, ...] = ()
    """Choices that already failed on this task."""
    left_out: tuple[Insight, ...] = ()
    """Insights that did not fit the token budget. They are not shown to the agent."""

    def __str__(self) -> str:
        insights = [f"{number}. {insight.text}" for number, insight in enumerate(self.insights, 1)]
        examples = [quote(example.transcript()) for example in reversed(self.examples)]
        sections = {
            "Lessons from earlier tasks:": "\n".join(insights),
            "Tasks that were solved before:": "\n\n".join(examples),
            "Your notes on failed attempts at this task:": "\n\n".join(map(quote, self.reflections)),
            "Answers to this task that were already found wrong:": "\n".join(map(quote, self.ruled_out)),
        }
        return "\n\n".join(f"{heading}\n{body}" for heading, body in sections.items() if body)


def within_budget(insights: Iterable[Insight], tokens: int) -> Guidance:
    """The insights that fit, in their order. One that is too long does not keep out shorter ones after it."""
    kept: list[Insight] = []
    left_out: list[Insight] = []
    for insight in insights:
        size = estimate_tokens(f"{len(kept) + 1}. {insight.text}\n")
        if size <= tokens:
            kept.append(insight)
            tokens -= size
        else:
            left_out.append(insight)
    return Guidance(insights=tuple(kept), left_out=tuple(left_out))


def left_out_note(insight_ids: Sequence[str]) -> list[str]:
    """One line, or none."""
    return [f"Left out to fit --insight-tokens: {some(insight_ids, 12)}."] if insight_ids else []
