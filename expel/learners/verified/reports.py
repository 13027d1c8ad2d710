"""What the verified learner reports."""

from collections.abc import Sequence
from typing import Self

from expel.core.insights import Revision
from expel.core.reports import ExtractReport, Report
from expel.core.text import plural
from expel.learners.verified.mix import MixChoice
from expel.learners.workspace import PROVISIONAL


class VerifyReport(Report):
    """The counts are of the whole run, also if it was resumed."""

    candidates: int = 0
    admitted: int = 0
    rejected: int = 0
    held: int = 0
    retired: int = 0
    insights: int = 0
    """The length of the list now."""
    mix: MixChoice | None = None
    tested: bool = True
    """False with `skip_gate`."""
    runs: int = 0
    """Of the agent, first attempts included."""
    unsolved: int = 0
    """The training tasks that still fail with the list."""
    advice: str = ""
    """How to go on with those."""
    left_out: int = 0
    """The training tasks for which `max_runs` had no room."""
    small_batches: bool = False
    """Whether the insight model was shown only a few failures at a time."""

    @classmethod
    def of(cls, revisions: Sequence[Revision]) -> Self:
        """Provisional ones count until they are replaced."""
        replaced = max((r.version for r in revisions if r.step == PROVISIONAL and not r.trajectories), default=0)
        final = [r for r in revisions if r.step != PROVISIONAL or r.version > replaced]
        proposed = [revision for revision in final if revision.trajectories]
        admitted, rejected, held = (
            sum(len(getattr(r, fate)) for r in proposed) for fate in ("applied", "rejected", "held")
        )
        retired = sum(len(revision.applied) for revision in final) - admitted
        return cls(candidates=len(proposed), admitted=admitted, rejected=rejected, held=held, retired=retired)

    def as_extraction(self) -> ExtractReport:
        counts = self.model_dump(include={"usage", "problems", "stopped", "rejected", "held", "insights"})
        return ExtractReport(applied=self.admitted, **counts)

    def conclusion(self) -> str:
        counts = f"{self.admitted:,} admitted, {self.rejected:,} rejected"
        counts += f", {self.held:,} held for review" * bool(self.held)
        retired = f" Retired {plural(self.retired, 'insight')}." * bool(self.retired)
        listed = f"The list has {plural(self.insights, 'insight')}."
        candidates = plural(self.candidates, "candidate")
        done = f"Verified {candidates}" if self.tested else f"Wrote {candidates} and tested none"
        return f"{done}: {counts}.{retired} {listed}"

    def __str__(self) -> str:
        caveat = "The training tasks chose these insights, so their counts are no test result. `expel eval` gives one."
        left = f"{plural(self.unsolved, 'training task still fails', 'training tasks still fail')}. {self.advice}"
        sampled = f"--max-runs had no room for {self.left_out:,} of the tasks. The same command goes on with those."
        lines = [
            f"{self.conclusion()} {self.usage}.",
            *[left] * bool(self.advice and self.tested),
            *[sampled] * bool(self.left_out),
            *([str(self.mix)] if self.mix else []),
            *[caveat] * bool(self.admitted and self.tested),
        ]
        return "\n".join([*lines, *self.troubles()])
