"""Failures as the insight model reads them: compact, each with its feedback and with what would have been right."""

from collections.abc import Mapping, Sequence

from expel.core.records import Trajectory
from expel.messages.excerpts import shorten_all
from expel.messages.transcripts import READ_TOKENS, reading


def cases(
    trials: Sequence[Trajectory], solutions: Mapping[str, Trajectory], tokens: int = READ_TOKENS
) -> tuple[list[str], bool]:
    """A text for each trial, and whether any was cut. `solutions` has a success or a label by a task's key."""
    right = [None if trial.success else solutions.get(trial.task.key) for trial in trials]
    worked = {n: one for n, one in enumerate(right) if one and any(step.observation for step in one.steps)}
    read = reading([*trials, *(one.replace(task=one.task.replace(instruction="")) for one in worked.values())], tokens)
    works = dict(zip(worked, read.transcripts[len(trials) :], strict=True))
    answers = [str(one.attempt) if one and n not in worked else "" for n, one in enumerate(right)]
    texts, short = [], shorten_all(answers, tokens // 3)
    for n, trial in enumerate(read.trajectories[: len(trials)]):
        lines = [
            read.transcripts[n] if trial.success else read.transcripts[n].replace("\nAnswer: ", "\nWrong answer: ")
        ]
        lines += [f"Feedback: {trial.verdict.feedback}"] if trial.verdict and trial.verdict.feedback else []
        if n in works:
            lines += ["An attempt that succeeded:", works[n]]
        elif right[n]:
            lines += [f"Right answer: {short[n]}"]
        texts.append("\n".join(lines))
    return texts, read.cut or short != answers
