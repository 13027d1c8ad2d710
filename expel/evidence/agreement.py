"""Measures an evaluator against verdicts that are known. One that errs teaches bad lessons."""

from collections.abc import Sequence
from typing import Self

from expel.core.errors import InputError
from expel.core.protocols import Evaluator
from expel.core.records import Record, Text, Trajectory, Verdict
from expel.core.reports import Report
from expel.core.text import plural
from expel.evidence.paired import share_interval
from expel.pool.recording import verdict_on
from expel.runners.concurrent import Runner


class Rate(Record):
    count: int
    total: int
    rate: float | None
    interval: tuple[float, float]

    @classmethod
    def of(cls, events: Sequence[bool]) -> Self:
        count, total = sum(events), len(events)
        return cls(
            count=count, total=total, rate=count / total if total else None, interval=share_interval(count, total)
        )

    def __str__(self) -> str:
        spread = f"{self.rate or 0:.0%}, 95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%}"
        return f"{self.count:,} of {self.total:,} ({spread})" if self.total else "there were none to judge"


class Disagreement(Record):
    id: str
    task_id: Text
    known: bool
    feedback: Text


class Agreement(Report):
    """All rates are over the trajectories that got a verdict."""

    agreed: Rate
    false_passes: Rate
    """Of the known failures. These become examples to follow."""
    false_failures: Rate
    """Of the known successes."""
    kappa: float | None
    """Cohen's: 0 is what guessing gives, and 1 is full agreement. None if only one verdict ever occurs."""
    undecided: int
    disagreements: tuple[Disagreement, ...]

    def __str__(self) -> str:
        lines = [f"Agreed: {self.agreed}.", f"Failures that it passed: {self.false_passes}."]
        lines += [f"Successes that it failed: {self.false_failures}."]
        if self.kappa is not None:
            commonest = max(self.false_passes.total, self.false_failures.total) / self.agreed.total
            lines += [f"Kappa {self.kappa:.2f}. Always giving the commoner verdict would agree on {commonest:.0%}."]
        lines += [f"It could not tell on {plural(self.undecided, 'trajectory', 'trajectories')}."] * bool(
            self.undecided
        )
        return "\n".join([*lines, f"{self.usage}.", *self.troubles()])


def with_known_verdicts(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    """A judge's own verdicts prove nothing about it."""
    if known := [trial for trial in trajectories if trial.verdict and not trial.verdict.judge]:
        return known
    raise InputError("No trajectory has a verdict to compare with. Give a log whose records have success.")


async def measure(known: Sequence[Trajectory], evaluator: Evaluator, run: Runner) -> Agreement:
    verdicts: dict[int, Verdict | None] = {}

    async def judge(number: int) -> None:
        verdicts[number] = await verdict_on(known[number], evaluator)

    outcome = await run(range(len(known)), judge)
    judged = [(known[number], verdict) for number, verdict in sorted(verdicts.items()) if verdict]
    pairs = [(bool(trial.success), verdict.success) for trial, verdict in judged]
    report = Agreement(
        agreed=Rate.of([truth == given for truth, given in pairs]),
        false_passes=Rate.of([given for truth, given in pairs if not truth]),
        false_failures=Rate.of([not given for truth, given in pairs if truth]),
        kappa=_kappa(pairs),
        undecided=len(verdicts) - len(judged),
        disagreements=tuple(
            Disagreement(id=trial.id, task_id=trial.task.id, known=not verdict.success, feedback=verdict.feedback)
            for trial, verdict in judged
            if verdict.success != trial.success
        ),
    )
    return outcome.noted_in(report, lambda number: known[number].id)


def _kappa(pairs: Sequence[tuple[bool, bool]]) -> float | None:
    total, true, given = len(pairs), sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
    by_chance = true * (total - given) + given * (total - true)
    return 1 - total * sum(truth != verdict for truth, verdict in pairs) / by_chance if by_chance else None
