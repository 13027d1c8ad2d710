"""Judges stored trials again once their evaluator or their label has changed, so that no wrong answer is served."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from expel.core.calling import call
from expel.core.protocols import Evaluator, Pool
from expel.core.records import LABEL, Task, Trajectory, Verdict
from expel.core.text import digest, plural, some
from expel.insights import withdrawals
from expel.insights.log import InsightLog
from expel.journal import scope
from expel.messages.coercion import as_verdict
from expel.pool.recording import change_verdict
from expel.redaction.redactor import MARK
from expel.runners.concurrent import Outcome, Runner


@dataclass(frozen=True)
class Grader:
    identity: str
    """Of the evaluator."""
    free: bool
    """Whether a verdict costs nothing, so that trials are also checked whose grader is unknown."""

    def of(self, task: Task) -> str:
        """A verdict rests on the expected answer too, which a user's evaluator may take from the metadata."""
        return digest(self.identity, task.expected, self.free or task.metadata)


@dataclass
class Regrading:
    grader: Grader
    evaluator: Evaluator
    pool: Pool
    log: InsightLog
    judged: int = 0
    flagged: set[str] = field(default_factory=set)
    """The ids of the insights that were learned from a verdict that has changed."""
    changed: list[Trajectory] = field(default_factory=list)
    """With their new verdicts."""
    _unreadable: list[str] = field(default_factory=list)
    _causes: set[str] = field(default_factory=set)

    async def run(self, tasks: Sequence[Task], run: Runner) -> Outcome[tuple[Task, Trajectory]]:
        """A trial of the same instruction under another label counts as this task's, unless that task is given too."""
        keys, stale = {task.key for task in tasks}, dict[str, tuple[Task, Trajectory]]()
        for task in tasks:
            for key, trial in self.pool.graded_otherwise(task, self.grader.of(task), unknown_too=self.grader.free):
                if key == task.key or (key not in keys and _relabelled(trial.task, task)):
                    stale.setdefault(trial.id, (task, trial))
        return await run(list(stale.values()), self.regrade) if stale else Outcome()

    def notes(self) -> list[str]:
        """For a command that went on to try the tasks."""
        if not self.changed:
            return self.warnings()
        passed = sum(bool(trial.success) for trial in self.changed)
        return [
            f"{' and '.join(sorted(self._causes)).capitalize()} changed, so stored attempts were judged again: "
            f"{plural(len(self.changed) - passed, 'success', 'successes')} now failed and will not be shown as "
            f"examples, and {plural(passed, 'failure')} now passed. Tasks without a success are tried again, up to "
            "--max-trials; raise that, or add --redo, to try the rest.",
            *self.warnings(),
        ]

    def warnings(self) -> list[str]:
        unreadable = (
            "Redacted answers cannot be judged again, nor can states that were not plain JSON. So these keep their "
            f"verdicts: {some(self._unreadable, 12)}. To try their tasks again, add --redo to `expel gather`."
        )
        return withdrawals.advice(self.flagged) + [unreadable] * bool(self._unreadable)

    async def regrade(self, stale: tuple[Task, Trajectory]) -> None:
        """An attempt that is not stored as it was keeps its verdict, unless the label that it matched is gone."""
        task, trial = stale
        relabelled = MARK not in str(trial.task.expected) and trial.task.expected != task.expected
        if trial.attempt.state_is_lost or (MARK in f"{trial.attempt} {trial.attempt.state}" and not relabelled):
            self._unreadable.append(trial.id)
            return
        with scope.at(task.key, trial.trial, trial.id):
            verdict = as_verdict(await call(self.evaluator, task, trial.attempt))
        with self.log.stored.transaction():
            if (now := self.pool.find(trial.id)) and now.decided == trial.decided:  # Unless a person acted meanwhile.
                self._save(now, verdict, task, "an expected answer" if relabelled else "the evaluator")

    def _save(self, trial: Trajectory, verdict: Verdict, task: Task, cause: str) -> None:
        old, changed = trial.verdict or verdict, verdict.success != trial.success
        verdict = verdict.replace(judge=LABEL) if old.judge == LABEL else verdict
        verdict = verdict if changed or verdict.feedback else verdict.replace(feedback=old.feedback)
        judged = trial.replace(verdict=verdict, decided=None, task=trial.task.replace(expected=task.expected))
        note = f"The verdict on {trial.id[:8]} changed with {cause}."
        self.flagged.update(change_verdict(judged, self.pool, self.log, note, self.grader.of(task)))
        self.judged += 1
        if changed:
            self.changed.append(judged)
            self._causes.add(cause)


def passed_by(grader: Grader, pool: Pool) -> Iterator[Trajectory]:
    """The stored successes whose verdict is this evaluator's."""

    def graded_otherwise(task: Task, name: str) -> set[str]:
        return {trial.id for _, trial in pool.graded_otherwise(task, name, unknown_too=False)}

    for trial in pool.select(success=True):
        if trial.id in graded_otherwise(trial.task, "") - graded_otherwise(trial.task, grader.of(trial.task)):
            yield trial


def withdraw_unscaled(trials: Iterable[Trajectory], grader: Grader, pool: Pool, log: InsightLog) -> int:
    """Each of these successes may be one star of five. It fails until it is judged again; recorded work waits."""
    successes = [pool.get(trial.id) for trial in trials if trial.success]
    for trial in successes:
        before = trial.earlier_verdicts[-1] if trial.earlier_verdicts else None
        failure = trial.verdict.replace(success=False) if trial.verdict and not trial.recorded else None
        withdrawn = trial.replace(verdict=before if before and not before.success else failure)
        note = f"The verdict on {trial.id[:8]} came from a score on an unknown scale."
        change_verdict(withdrawn, pool, log, note, grader.of(trial.task))
    return len(successes)


def retire_trials(tasks: Sequence[Task], pool: Pool) -> None:
    """Their tasks then count as untried. So do tasks with the same instruction under an older label or id."""
    for task in tasks:
        for trial in pool.of_instruction(task):
            if trial.task.key == task.key or trial.task.blind().metadata == task.blind().metadata:
                pool.retire(trial.replace(retired="redone"))


def outdated(tasks: Sequence[Task], pool: Pool) -> Iterator[str]:
    """The ids of the redone trials of each task that had an answer which no new success gives."""
    for task in tasks:
        trials = pool.of_instruction(task)
        answers = {trial.answer for trial in trials if trial.success and trial.retired != "redone"}
        if any(trial.success and trial.answer not in answers for trial in trials):
            yield from (trial.id for trial in trials if trial.retired == "redone")


def _relabelled(old: Task, new: Task) -> bool:
    """Tasks that differ in their metadata may rightly have different answers."""
    return bool(old.expected and new.expected) and old.blind().metadata == new.blind().metadata
