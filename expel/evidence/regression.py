"""The audit's statistics: every insight's effect from pairs of rollouts, with false discoveries controlled."""

from collections.abc import Hashable, Sequence

from expel.evidence.paired import ALPHA, Contrast


def effects(
    subsets: Sequence[Sequence[bool]], changes: Sequence[float], tasks: Sequence[Hashable], span: float
) -> list[Contrast] | None:
    """One contrast for each insight, or None if the pairs cannot tell the insights apart.

    Each pair is one task, tried with a subset of the insights and with all the others, and its change is the first
    result less the second. That cancels the task's difficulty. The errors come from leaving out one task at a time.
    The p-values are Benjamini and Hochberg's, and the intervals Benjamini and Yekutieli's, which agree with them.
    """
    import numpy as np
    from scipy.special import stdtr, stdtrit
    from scipy.stats import false_discovery_control

    signs, outcome = np.where(subsets, 1.0, -1.0), np.array(changes).round(12)
    rows: dict[Hashable, list[int]] = {}
    for row, task in enumerate(tasks):
        rows.setdefault(task, []).append(row)
    if len(rows) < 2 or len(changes) <= signs.shape[1]:
        return None
    pairs, insights = signs.shape
    gram, moment = signs.T @ signs, signs.T @ outcome
    without_one = []
    for own in rows.values():
        rest = gram - signs[own].T @ signs[own]
        if np.linalg.matrix_rank(rest, hermitian=True) < insights:
            return None
        without_one.append(np.linalg.solve(rest, moment - signs[own].T @ outcome[own]))
    estimate = np.linalg.solve(gram, moment).round(12) + 0.0

    # One pair's worth of doubt stays, even if the fit is perfect.
    floor = (np.abs(outcome).max() or span) / pairs
    error = np.sqrt(((np.array(without_one) - estimate) ** 2).sum(axis=0) * (1 - 1 / len(rows)) + floor**2)
    freedom = min(len(rows) - 1, pairs - insights)
    adjusted = false_discovery_control(2 * stdtr(freedom, -np.abs(estimate) / error))
    level = ALPHA * max(1, int((adjusted < ALPHA).sum())) / insights
    reach = stdtrit(freedom, 1 - level / 2) * error
    return [
        Contrast(difference=effect, interval=(max(-span, effect - half), min(span, effect + half)), p_value=p)
        for effect, half, p in zip(estimate, reach, adjusted, strict=True)
    ]
