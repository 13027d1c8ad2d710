"""The one rule for what may be served.

A success is an example unless it is *retired* (a person withdrew its task, or the task was redone), *unapproved* (the
proxy recorded it for one caller), *corrected* (a failure that outranks it gave the same answer) or *outdated* (a newer
success gave another). The store applies the marks to all that comes in, and `example_among` to all that goes out.

A mark is a digest. It lets the store recognise what a person withdrew without keeping any of its text.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate

from expel.core.records import Task, Trajectory
from expel.core.text import canonical, digest, estimate_tokens, wording

_DISTINCT_WORDS = 5
"""A shorter opening, such as a greeting, does not tell one conversation from another."""


def task_mark(task: Task) -> str:
    return wording(task.instruction)


def task_marks(trajectory: Trajectory) -> list[str]:
    """What covers its task: the wording, and the id that conversations in other words share."""
    task = trajectory.task
    by_id = trajectory.attempt.is_conversation and task.has_own_id
    return [task_mark(task), *[digest("conversation", task.id)] * by_id]


def covering_marks(trajectory: Trajectory) -> list[str]:
    """Any of these withdraws it. A conversation is covered by each shorter one that it goes on from, too."""
    turns = [step.observation for step in trajectory.steps if step.kind == "chat" and step.observation]
    openings = accumulate(turns[:50], "{}\n{}".format)
    shorter = (wording(text) for text in openings if len(text.split()) >= _DISTINCT_WORDS)
    return [*task_marks(trajectory), record_marks(trajectory)[0], *shorter]


def record_marks(trajectory: Trajectory) -> tuple[str, str]:
    """The same task and answer, whatever the verdict or the ids: at any date, and at its own."""
    work = ("record", wording(trajectory.request), answer_mark(trajectory.answer))
    return digest(work), digest(work, trajectory.created.timestamp())


def answer_mark(answer: str | None) -> str:
    return digest(canonical(answer or ""))


def valid_successes(trials: Sequence[Trajectory]) -> list[Trajectory]:
    """Of one task's trials, the successes that are neither retired, unapproved nor corrected."""
    failures = [trial for trial in trials if trial.success is False]
    successes = (trial for trial in trials if trial.success and not (trial.retired or trial.unapproved))
    return [success for success in successes if not any(corrects(failure, success) for failure in failures)]


def example_among(trials: Sequence[Trajectory]) -> Trajectory | None:
    """The shortest valid success that has the newest one's answer. The `trials` come newest first."""
    valid = valid_successes(trials)
    current = [trial for trial in reversed(valid) if trial.answer == valid[0].answer]
    return min(current, key=lambda trial: estimate_tokens(trial.transcript()), default=None)


def corrects(failure: Trajectory, success: Trajectory) -> bool:
    """Whether the failure says that this success was wrong."""
    if _rank(failure) <= _rank(success) or answer_mark(failure.answer) != answer_mark(success.answer):
        return False
    if not _rank(failure)[0] and failure.task.blind().metadata != success.task.blind().metadata:
        return False  # Training tasks that differ in their metadata may rightly have different answers.
    one, other = _actions(failure), _actions(success)
    return one == other or (bool(failure.answer) and not (one and other))


def _rank(trial: Trajectory) -> tuple[bool, datetime]:
    """A verdict from outside outranks that of any run. Otherwise the later one does."""
    return trial.recorded or trial.decided is not None, trial.decided or trial.created


def _actions(trial: Trajectory) -> list[str]:
    """What it did besides answering. Many different ways of working end in the same "Done"."""
    return [step.action for step in trial.steps if step.action and not step.finishes and step.action != trial.answer]
