"""What the verified learner reports."""

from collections.abc import Sequence
from typing import Self

from expel.core.insights import Revision
from expel.core.reports import ExtractReport, Report
from expel.core.text import plural
from expel.learners.verified.mix import MixChoice
from expel.learners.workspace import PROVISIONAL
from expel.messages.steps import UNHEARD

_SHARED = "Triggers that fire in one task share the credit for it. `expel insights recheck` tells which are needed."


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
    """The training tasks that were never attempted, because `max_runs` had no room for them."""
    unheard: bool = False
    """Whether triggers were given up, because the agent did not ask for guidance at its steps."""
    shared_credit: bool = False
    """Whether several of the admitted insights count one task as fixed."""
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
        fixed = [name for r in proposed for o in r.applied if o.evidence and o.trigger for name in o.evidence.fixed]
        counts = cls(candidates=len(proposed), admitted=admitted, rejected=rejected, held=held, retired=retired)
        return counts.replace(shared_credit=len({*fixed}) < len(fixed))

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
            f"Counted against --max-runs: {plural(self.runs, 'run')} of the agent.",
            *[UNHEARD] * self.unheard,
            *[left] * bool(self.advice and self.tested),
            *[sampled] * bool(self.left_out),
            *([str(self.mix)] if self.mix else []),
            *[_SHARED] * self.shared_credit,
            *[caveat] * bool(self.admitted and self.tested),
        ]
        return "\n".join([*lines, *self.troubles()])
