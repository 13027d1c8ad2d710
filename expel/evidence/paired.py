"""Statistics for two arms on the same tasks. The task is the unit, however often each arm tried it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from statistics import fmean

from expel.core.metrics import Finding
from expel.core.records import Record

ALPHA = 0.05
_GRID = 20_000
_Z_FOR_80_PERCENT_POWER = 1.96 + 0.8416
_SMALLEST_OF_INTEREST = 0.05


class Contrast(Record):
    """The mean change from one arm to another. The interval leaves out 0 exactly when there is a verdict."""

    difference: float
    interval: tuple[float, float]
    p_value: float

    @property
    def finding(self) -> Finding:
        return "inconclusive" if self.p_value >= ALPHA else "helps" if self.difference > 0 else "hurts"


def load() -> None:
    """SciPy takes a while to load, which is best spent while a model is waited for."""
    import_module("scipy.optimize")


def contrast(before: Sequence[float], after: Sequence[float]) -> Contrast:
    """Takes each task's mean result in two arms."""
    changes = _changes(before, after)
    if {*before, *after} <= {0, 1}:
        fixed, broken, total = changes.count(1), changes.count(-1), len(changes)
        difference = (fixed - broken) / max(1, total)
        return Contrast(difference=difference, interval=interval(fixed, broken, total), p_value=p_value(fixed, broken))
    return _graded(changes, scale([*before, *after]))


def despite_errors(seen: Contrast, *extremes: Contrast) -> Contrast:
    """A verdict stands only if it would, however the attempts that met an error had ended."""
    every = (seen, *extremes)
    lows, highs = zip(*(one.interval for one in every), strict=True)
    p = max(one.p_value for one in every) if len({one.difference > 0 for one in every}) == 1 else 1
    return seen.replace(interval=(min(lows), max(highs)), p_value=p)


def tasks_needed(before: Sequence[float], after: Sequence[float]) -> tuple[int, float]:
    """About how many tasks give a verdict four times in five, and for what difference: the one seen, if not tiny."""
    changes, span = _changes(before, after), scale([*before, *after])
    target = max(abs(fmean(changes)), _SMALLEST_OF_INTEREST * span)
    step = max(map(abs, changes)) or span
    variance = max(_variance(changes, step), target * (step - target))
    needed = max(_Z_FOR_80_PERCENT_POWER**2 * variance / target**2 + 2 * step / target, 1.2 * len(changes))
    unit = 10 ** max(1, int(math.log10(needed)) - 1)
    return unit * math.ceil(needed / unit), target


def scale(scores: Sequence[float]) -> float:
    """The width of the scores' range, which is taken to hold 0 and 1."""
    return max([1, *scores]) - min([0, *scores])


def _changes(before: Sequence[float], after: Sequence[float]) -> list[float]:
    return [round(new - old, 12) for old, new in zip(before, after, strict=True)]


def _variance(changes: Sequence[float], step: float) -> float:
    """With one more change of size `step` than was seen, so that a few tasks which agree do not look certain."""
    mean = fmean(changes)
    return (sum((change - mean) ** 2 for change in changes) + step**2) / max(1, len(changes) - 1)


def _graded(changes: Sequence[float], span: float) -> Contrast:
    """The permutation test flips the changes' signs."""
    import numpy as np

    error = math.sqrt(_variance(changes, max(map(abs, changes)) or span) / len(changes))
    moved = np.array([change for change in changes if change])
    random = np.random.default_rng(0)
    flipped = np.concatenate([random.choice([-1.0, 1.0], (200, len(moved))) @ moved for _ in range(_GRID // 200)])
    by_flips = float((np.sum(np.abs(flipped) >= abs(moved.sum()) - 1e-9) + 1) / (len(flipped) + 1))
    return student(fmean(changes), error, len(changes), span, by_flips)


def student(mean: float, error: float, tasks: int, span: float, by_permutation: float) -> Contrast:
    """Student's interval. A verdict also needs a permutation test, which assumes nothing about the scores' shape."""
    from scipy.special import stdtr, stdtrit

    freedom = max(1, tasks - 1)
    p = max(by_permutation, 2 * float(stdtr(freedom, -abs(mean) / error)))
    reach = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    low, high = max(-span, mean - reach), min(span, mean + reach)
    return Contrast(difference=mean, interval=(low, high) if p < ALPHA else (min(low, 0), max(high, 0)), p_value=p)


def p_value(fixed: int, broken: int) -> float:
    """McNemar's exact test, two-sided."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95% interval for one rate."""
    from scipy.special import betaincinv

    low = float(betaincinv(count, total - count + 1, ALPHA / 2)) if count else 0.0
    return low, float(betaincinv(count + 1, total - count, 1 - ALPHA / 2)) if count < total else 1.0


@lru_cache(maxsize=1024)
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
    if fixed > broken and p_value(fixed, broken) < ALPHA:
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
