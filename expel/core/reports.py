"""What the commands return. Each prints as a short summary, and `model_dump()` gives the CLI's JSON."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

from pydantic import computed_field, model_validator

from expel.core.guidance import Guidance, left_out_note
from expel.core.insights import Revision
from expel.core.records import Record, Text, Trajectory, Usage
from expel.core.text import plural


class Progress(Record):
    phase: str
    done: int = 0
    total: int = 0
    usage: Usage = Usage()
    event: str = ""
    """Something that has just happened, such as a rule being admitted."""


class Problem(Record):
    """An error that left a task or a batch pending."""

    id: Text
    message: Text


class Derived(Record):
    """A record with computed fields."""

    @model_validator(mode="before")
    @classmethod
    def _from_its_own_json(cls, given: Any) -> Any:
        """That also holds the computed fields."""
        return (
            {k: v for k, v in given.items() if k not in cls.model_computed_fields} if isinstance(given, dict) else given
        )


class Report(Derived):
    usage: Usage = Usage()
    """What this command paid for. Replies from the journal are not in it."""
    problems: tuple[Problem, ...] = ()
    stopped: Text | None = None
    """Why the command ended early."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def calls(self) -> int:
        return self.usage.calls

    @computed_field  # type: ignore[prop-decorator]
    @property
    def complete(self) -> bool:
        """If not, the finished work is saved, and the same command does the rest."""
        return not (self.problems or self.stopped)

    def troubles(self) -> list[str]:
        """One line for each different error, and one for the stop."""
        ids: dict[str, list[str]] = {}
        for problem in self.problems:
            ids.setdefault(problem.message, []).append(problem.id)
        lines = [
            f"Error on {first}{f' and {len(others):,} more' if others else ''}: {message}"
            for message, (first, *others) in ids.items()
        ]
        lines[5:] = [f"... and {plural(len(lines) - 5, 'other error')}."] if len(lines) > 5 else []
        return [*lines, f"Stopped: {self.stopped}"] if self.stopped else lines


class ExtractReport(Report):
    batches: int = 0
    """Batches finished by this command."""
    failed_batches: int = 0
    applied: int = 0
    rejected: int = 0
    merged: int = 0
    """Those of the rejected that only repeated an insight, and became one more source of it."""
    commonest_rejection: str | None = None
    """Given if most operations were rejected, and not as repeats."""
    held: int = 0
    """Operations that wait for review."""
    insights: int
    """The length of the list now."""
    left_out: tuple[str, ...] = ()
    """Ids of the insights that do not fit the token budget. Neither the writer nor the agent sees them."""

    @classmethod
    def of(cls, logged: Sequence[Revision], insights: int) -> Self:
        counts = {fate: sum(len(getattr(one, fate)) for one in logged) for fate in ("applied", "rejected", "held")}
        return cls(batches=len(logged), insights=insights, **counts)

    def conclusion(self) -> str:
        work = (
            f"Read {plural(self.batches, 'batch', 'batches')}: "
            f"{plural(self.applied, 'operation')} applied, {self.rejected:,} rejected"
            + (f" ({self.merged:,} as repeats, which were merged)" if self.merged else "")
            + (f", {self.held:,} held for review." if self.held else ".")
        )
        if self.complete and not self.batches:
            work = "There is no new success to learn from."
        return f"{work} The list has {plural(self.insights, 'insight')}."

    def __str__(self) -> str:
        advice = "Try a stronger --insight-model, a server that supports JSON schemas, or --learner verified."
        rejections = [f"Most operations were rejected, most often because {self.commonest_rejection}. {advice}"]
        notes = [*rejections * bool(self.commonest_rejection), *left_out_note(self.left_out)]
        return "\n".join([f"{self.conclusion()} {self.usage}.", *notes, *self.troubles()])


class RunSummary(Record):
    id: int
    command: str
    started: datetime
    complete: bool


class Origin(Record):
    """What a run was made with. The parts that it did not use are empty."""

    tasks: Text = ""
    """The task file."""
    agent: Text = ""
    model: Text = ""
    command: Text = ""
    """If it was started from the command line."""


class Told(Record):
    """The guidance of one attempt, as text. The insights stand apart because many attempts share them."""

    lessons: Text
    rest: Text

    @classmethod
    def of(cls, guidance: Guidance) -> "Told":
        return cls(lessons=str(Guidance(insights=guidance.insights)), rest=str(guidance.replace(insights=())))

    def __str__(self) -> str:
        return f"{self.lessons}\n\n{self.rest}".strip()


class RunAttempt(Record):
    """A first attempt that a run measured."""

    arm: str
    trajectory: Trajectory
    told: Told | None
    """None if an earlier release made it."""


class Run(RunSummary):
    report: dict[str, Any] | None
    """The command's JSON. None if it was interrupted before it could report."""
    origin: Origin | None = None
