"""The change in macro F1 between two arms on the same tasks."""

import math
from collections.abc import Sequence
from typing import Any

from expel.evidence import paired
from expel.evidence.paired import Contrast

_Answers = Sequence[Sequence[str | None]]
"""For each task, the class that each of its attempts chose."""
_SWAPS, _AT_ONCE = 4000, 200


def contrast(truth: Sequence[str], before: _Answers, after: _Answers) -> Contrast:
    """Macro F1 is no mean over tasks, so its error comes from leaving out one task at a time.

    The variance includes one more mistake in the rarest class, so that a few tasks which agree do not look certain. A
    verdict also needs a permutation test, which swaps a task's two arms at random.
    """
    import numpy as np

    columns = {name: column for column, name in enumerate(dict.fromkeys(truth))}
    actual = np.eye(len(columns))[[columns[name] for name in truth]]

    def counts(answers: _Answers) -> Any:
        """By task and class, what each adds above and below the line of that class's F1."""
        given = np.zeros_like(actual)
        for row, names in enumerate(answers):
            for name in filter(None, names):
                given[row, columns[name]] += 1 / len(names)
        return np.stack([2 * given * actual, given + actual])

    def macro(sums: Any) -> Any:
        return (sums[0] / np.maximum(sums[1], 1e-9)).mean(axis=-1)

    old, new = counts(before), counts(after)
    old_sums, new_sums = old.sum(axis=1, keepdims=True), new.sum(axis=1, keepdims=True)
    change = round(float((macro(new_sums) - macro(old_sums))[0]), 12)
    without_one = macro(new_sums - new) - macro(old_sums - old)
    step = 1 / len(columns) / actual.sum(axis=0).min()
    error = math.sqrt(without_one.var() * (len(truth) - 1) + step**2)

    moved, random, as_large = (new - old)[:, (new != old).any(axis=(0, 2))], np.random.default_rng(0), 0
    for _ in range(_SWAPS // _AT_ONCE):
        swapped = random.choice([0.0, 1.0], (_AT_ONCE, moved.shape[1])) @ moved
        as_large += int(np.sum(np.abs(macro(new_sums - swapped) - macro(old_sums + swapped)) >= abs(change) - 1e-9))
    return paired.student(change, error, len(truth), span=1, by_permutation=(as_large + 1) / (_SWAPS + 1))
