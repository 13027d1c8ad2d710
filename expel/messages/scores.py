"""When a score or a reward is a success."""

from math import isclose, isfinite

from expel.core.errors import InputError, UnknownScale
from expel.core.records import Verdict

_ROUNDING = 1e-6
"""Wide enough for single precision."""


def reaches(score: float, mark: float) -> bool:
    """Ten times 0.1 reaches 1."""
    return score >= mark or isclose(score, mark, rel_tol=_ROUNDING)


def by_score(score: float, pass_score: float | None, source: str = "The evaluator gave a score") -> Verdict:
    """Without a `pass_score` the scale must end at 1, since 1 is the worst mark on a scale of 1 to 5."""
    if not isfinite(score):
        raise InputError(f"{source} of {score}, which is no finite number.")
    if pass_score is None and not reaches(1, score):
        raise UnknownScale(
            f"{source} of {score:g}, so its scale is not 0 to 1. Give the lowest value that counts as a success with "
            "--pass-score, or scale the values so that 1 is the best."
        )
    score = 1 if isclose(score, 1, rel_tol=_ROUNDING) else score
    return Verdict(success=reaches(score, pass_score or 1), score=score)
