"""What gathering, importing, judging and deleting trajectories report."""

from expel.core.insights import Insight
from expel.core.records import Record, Text, Trajectory
from expel.core.reports import Report
from expel.core.text import plural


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

    def after(self, first: "GatherReport | None") -> "GatherReport":
        """For a command that gathered more than once."""
        if first is None:
            return self
        same = first.tasks == self.tasks
        return self.replace(
            usage=first.usage + self.usage,
            already_done=first.already_done if same else self.already_done - first.tasks + first.already_done,
            regraded=first.regraded + self.regraded,
            notes=[*dict.fromkeys([*first.notes, *self.notes])],
        )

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


class JudgeReport(Report):
    succeeded: int
    failed: int
    undecided: int
    """They go on waiting."""

    def __str__(self) -> str:
        counts = f"{self.succeeded:,} succeeded, {self.failed:,} failed, {self.undecided:,} undecided"
        return "\n".join([f"Judged: {counts}. {self.usage}.", *self.troubles()])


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
    extended: int = 0
    """Those of the duplicates on which a coding agent has worked further since they were stored."""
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
        lines += [f"{self.extended:,} of the duplicates have grown, and got their new steps."] * bool(self.extended)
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
