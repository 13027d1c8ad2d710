"""Statistics for two arms on the same tasks. Only the tasks on which they differ tell them apart."""

from typing import Literal

ALPHA = 0.05
_GRID = 20_000

Finding = Literal["helps", "hurts", "inconclusive"]


def p_value(fixed: int, broken: int) -> float:
    """McNemar's exact test, two-sided."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))


def finding(fixed: int, broken: int) -> Finding:
    if p_value(fixed, broken) >= ALPHA:
        return "inconclusive"
    return "helps" if fixed > broken else "hurts"


def interval(fixed: int, broken: int, total: int) -> tuple[float, float]:
    """A 95% interval for the difference in success rate: Fay and Lumbard's melded interval.

    Unlike the usual approximations, it leaves out 0 exactly when the exact test gives a verdict.
    """
    return _lower_limit(fixed, broken, total), -_lower_limit(broken, fixed, total) + 0.0


def _lower_limit(fixed: int, broken: int, total: int) -> float:
    """The difference is `share * (2 * lean - 1)`: how often the arms differ, and which way they lean then."""
    import numpy as np
    from scipy.optimize import brentq
    from scipy.special import betainc, betaincinv

    differing = fixed + broken
    if finding(fixed, broken) == "helps":
        a, b = differing, total - differing + 1
    else:
        a, b = differing + 1, total - differing
    if not fixed:
        return -float(betaincinv(a, b, 1 - ALPHA / 2)) if b else -1.0
    shares = betaincinv(a, b, (np.arange(_GRID) + 0.5) / _GRID) if b else np.ones(1)

    def excess(difference: float) -> float:
        leans = np.clip((difference / shares + 1) / 2, 0, 1)
        return float(np.mean(betainc(fixed, broken + 1, leans))) - ALPHA / 2

    return float(brentq(excess, -1, 1))
