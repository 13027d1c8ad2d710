"""What the commands return. Each prints as a short summary, and `model_dump()` gives the CLI's JSON."""

from datetime import datetime
from typing import Any, Literal

from pydantic import computed_field, model_validator

from expel.core.guidance import Guidance, left_out_note
from expel.core.insights import Insight
from expel.core.records import Attempt, Record, Text, Trajectory, Usage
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


class Report(Record):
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

    @model_validator(mode="before")
    @classmethod
    def _from_its_own_json(cls, given: Any) -> Any:
        """That also holds the computed fields."""
        return (
            {k: v for k, v in given.items() if k not in cls.model_computed_fields} if isinstance(given, dict) else given
        )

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


class GatherReport(Report):
    tasks: int
    solved: int
    errors: int
    solved_by_trial: tuple[int, ...]
    """Cumulative, with the trials of earlier runs. The first entry is the score at first attempt."""
    already_done: int = 0
    """Tasks that an earlier run had finished."""
    regraded: int = 0
    """Stored attempts whose verdict changed, because the evaluator or an expected answer had."""
    unparsable: float = 0
    """The share of a built-in actor's replies that could not be read."""
    notes: tuple[Text, ...] = ()

    def conclusion(self) -> str:
        curve = ", ".join(map(str, self.solved_by_trial))
        first = f"Solved {self.solved_by_trial[0]:,} of {plural(self.tasks, 'task')} at the first attempt"
        retried = f", and {self.solved:,} with retries that knew the verdict (after each trial: {curve})"
        return f"{first}{retried if self.solved_by_trial[1:] else ''}."

    def __str__(self) -> str:
        lines = [f"{self.conclusion()} {self.usage}."]
        if self.unparsable:
            lines.append(f"Replies that could not be read: {self.unparsable:.1%}.")
        if self.already_done:
            advice = " Raise --max-trials to go on with the unsolved." if self.solved < self.already_done else ""
            skipped = plural(self.already_done, "task")
            lines.append(f"Skipped {skipped} that an earlier run had finished, with its agent and model.{advice}")
            lines[-1] += " To try them again, add --redo, or use a new --store."
        return "\n".join([*lines, *self.notes, *self.troubles()])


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


class JudgeReport(Report):
    succeeded: int
    failed: int
    undecided: int
    """They go on waiting."""

    def __str__(self) -> str:
        counts = f"{self.succeeded:,} succeeded, {self.failed:,} failed, {self.undecided:,} undecided"
        return "\n".join([f"Judged: {counts}. {self.usage}.", *self.troubles()])


class Finding(Record):
    check: str
    status: Literal["ok", "warning", "failed"]
    message: Text
    """Unless all is well, it says what to change."""


class Checkup(Record):
    findings: tuple[Finding, ...]
    usage: Usage

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        """Whether no check failed. There may be warnings."""
        return all(finding.status != "failed" for finding in self.findings)

    def __str__(self) -> str:
        return "\n".join(f"{finding.status:8}{finding.check}: {finding.message}" for finding in self.findings)


class Rejection(Record):
    line: int
    reason: Text


class ImportReport(Record):
    imported: int
    duplicates: int
    rejected: tuple[Rejection, ...]
    waiting: int
    """Those of the imported that have no verdict."""
    deleted: int = 0
    """Those of the duplicates that were deleted from this store. They stay deleted."""
    excluded: int = 0
    """Those of the imported whose task a person withdrew. They are neither examples nor learned from."""
    tasks: int = 0
    """How many different tasks the imported belong to."""
    notes: tuple[Text, ...] = ()
    """How the records' fields were read."""
    dry_run: bool = False
    first: Trajectory | None = None
    """In a dry run, the first record as it would be stored."""

    def __str__(self) -> str:
        waiting = f" ({self.waiting:,} without a verdict)" if self.waiting else ""
        lines = [f"Line {rejection.line}: {rejection.reason}" for rejection in self.rejected[:20]]
        lines += [f"... and {len(self.rejected) - 20:,} more."] if self.rejected[20:] else []
        counts = f"{plural(self.duplicates, 'duplicate')}, {len(self.rejected):,} rejected"
        lines += [f"{self.deleted:,} of the duplicates were deleted before, and stay deleted."] * bool(self.deleted)
        lines += [f"{self.excluded:,} are excluded, because a person withdrew their task."] * bool(self.excluded)
        verb, tasks = "Would import" if self.dry_run else "Imported", f" They belong to {plural(self.tasks, 'task')}."
        return "\n".join(
            [*lines, *self.notes, f"{verb} {self.imported:,}{waiting}; {counts}.{tasks * bool(self.tasks)}"]
        )


class RegradeReport(Report):
    regraded: int
    changed: int
    """Those of them whose verdict changed."""
    withdrawn: int
    """Those of the changed that had been successes, and are no longer shown as examples."""
    kept: int = 0
    """The verdicts that people gave, which were left as they are."""
    flagged: tuple[str, ...] = ()
    """The ids of the insights that were learned from the old verdicts."""
    notes: tuple[Text, ...] = ()

    def __str__(self) -> str:
        changes = f"{plural(self.withdrawn, 'success', 'successes')} now failed"
        changes += f", and {plural(self.changed - self.withdrawn, 'failure')} now passed"
        summary = f"Judged {plural(self.regraded, 'attempt')} again: {changes}. {self.usage}."
        kept = f"Kept {plural(self.kept, 'verdict')} that people gave. To replace those too, add --overrule."
        return "\n".join([summary, *[kept] * bool(self.kept), *self.notes, *self.troubles()])


class Deletion(Record):
    deleted: tuple[str, ...]
    insights: tuple[Insight, ...]
    """Those whose wording or votes came from the deleted trajectories. They stay; count 0 means already removed."""
    changes: tuple[str, ...]
    """Ids of the held changes that came from them."""
    suspended: tuple[str, ...] = ()
    """Ids of those insights that have no other source, and are kept out of guidance until a person confirms them."""
    others: tuple[str, ...] = ()
    """Ids of the other attempts at the same tasks, which stay stored and may hold the same text."""
    releases: tuple[str, ...] = ()
    """Paths of the releases made from this store that still hold their text."""


class RunReport(Report):
    attempt: Attempt = Attempt()
    guidance: Guidance

    @property
    def answer(self) -> str | None:
        return self.attempt.answer

    def __str__(self) -> str:
        unanswered = "(no answer)" if self.attempt.reward is None else f"Reward: {self.attempt.reward:g}"
        return "\n".join(self.troubles()) or self.answer or unanswered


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


class Status(Record):
    tasks: int
    solved: int
    trajectories: int
    successes: int
    failures: int
    waiting: int
    """Trajectories without a verdict."""
    unapproved: int
    """Successes from the proxy that are no examples until a person approves them."""
    lone_failures: int
    """Failures of tasks never solved, which `extract` takes only with the option of that name."""
    insights: int
    skills: int
    held_changes: int
    """Operations of a model that wait for review."""
    pending_tasks: int
    """Given to `gather`, which has not finished with them."""
    pending_batches: int
    """What the next `extract` would take."""
    problems: tuple[Problem, ...]
    embedder: str | None
    mix: str
    """Whether new tasks get `insights`, `examples` or `both`, as the verified learner chose."""
    spending: dict[str, Usage]
    """By model, over the store's whole life."""
    runs: tuple[RunSummary, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def usage(self) -> Usage:
        return sum(self.spending.values(), Usage())
