"""What is compared: successes, graded scores, or the mean of the classes' F1."""

from collections.abc import Iterable
from typing import Literal

from expel.core.records import Trajectory

Metric = Literal["success", "score", "macro-f1"]
Finding = Literal["helps", "hurts", "inconclusive"]
RAISED = "an error that follows the guidance"
"""The `judge` of a failure that is no wrong answer."""


def is_error(trial: Trajectory) -> bool:
    """Whether it stands for an error. That counts against the guidance, but nothing is learned from it."""
    return bool(trial.verdict and trial.verdict.judge == RAISED)


def choose(wanted: Metric | Literal["auto"], trials: Iterable[Trajectory]) -> Metric:
    """`auto` takes the score if the evaluator gives any that says more than pass or fail."""
    if wanted != "auto":
        return wanted
    return "score" if any(trial.score != trial.success for trial in trials) else "success"


def measure(trial: Trajectory, metric: Metric) -> float:
    return trial.score if metric == "score" else float(bool(trial.success))


def signed(change: float, metric: Metric) -> str:
    """In points for a success rate, and as it is for a score."""
    text = f"{100 * change:+.1f}" if metric == "success" else f"{change:+.3f}"
    return text if float(text) else text[1:]


def bounds(interval: tuple[float, float], metric: Metric) -> str:
    return " to ".join(signed(limit, metric) for limit in interval)


def unit(metric: Metric) -> str:
    return {"success": "points", "score": "in score", "macro-f1": "in macro F1"}[metric]
