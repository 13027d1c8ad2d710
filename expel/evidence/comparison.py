"""The result of an evaluation."""

from collections.abc import Sequence

from expel.core.records import Record, Trajectory, Usage
from expel.core.reports import Report
from expel.core.text import plural
from expel.evidence import paired
from expel.evidence.paired import Finding


class ArmResult(Record):
    """One arm's first attempts, set against the first arm's."""

    solved: int
    total: int
    fixed: int
    broken: int
    difference: float
    interval: tuple[float, float]
    p_value: float
    usage: Usage
    """What these attempts used, whether paid for now or earlier."""

    @classmethod
    def of(cls, trials: Sequence[Trajectory], baseline: Sequence[Trajectory]) -> "ArmResult":
        changes = [trial.success - base.success for trial, base in zip(trials, baseline, strict=True)]
        fixed, broken = changes.count(1), changes.count(-1)
        return cls(
            solved=sum(trial.success for trial in trials),
            total=len(trials),
            fixed=fixed,
            broken=broken,
            difference=(fixed - broken) / max(1, len(trials)),
            interval=paired.interval(fixed, broken, len(trials)),
            p_value=paired.p_value(fixed, broken),
            usage=sum((trial.usage for trial in trials), Usage()),
        )

    def change(self) -> str:
        low, high = self.interval
        return f"{100 * self.difference:+.1f} points (95% interval {100 * low:+.1f} to {100 * high:+.1f})"


class Comparison(Report):
    """`difference`, `interval`, `p_value` and `verdict` set the last arm against the first."""

    arms: dict[str, ArmResult]
    difference: float
    interval: tuple[float, float]
    p_value: float
    verdict: Finding
    overlap: int
    """Test tasks that are also in the pool."""
    notes: tuple[str, ...] = ()

    def conclusion(self) -> str:
        names, last = list(self.arms), list(self.arms.values())[-1]
        if len(names) == 1 or not last.total:
            return "Verdict: inconclusive. There is nothing to compare."
        return (
            f"Verdict: {self.verdict}. {names[-1]} against {names[0]} on {plural(last.total, 'task')}: "
            f"{last.change()}, exact paired p = {self.p_value:.2g}."
        )

    def __str__(self) -> str:
        rows = [f"{name:<10} {arm.solved:,} of {arm.total:,}" for name, arm in self.arms.items()]
        return "\n".join([*rows, self.conclusion(), *self.notes, *self.troubles()])
