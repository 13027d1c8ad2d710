"""Tells a real gain from luck, by trying the tasks that changed again under both lists.

The tasks were picked because they changed, so only the new attempts count. A model at temperature 0 repeats itself,
yet any change to its prompt flips some answers. So each retest adds another neutral line to both lists.
"""

import random
from collections.abc import Awaitable, Callable, Sequence

from expel.core.insights import Insight
from expel.core.records import Task
from expel.learners.verified.candidates import Results, flips

Attempts = Callable[[Sequence[tuple[Sequence[Task], Sequence[Insight]]], tuple[int, ...]], Awaitable[list[Results]]]
"""Tries each set of tasks under its list. Another place gives new samples. Raises `Stop` if the run must."""

NEUTRAL = (
    "Read the task to its end.",
    "Keep to the form that is asked for.",
    "Work with care.",
    "Treat each task on its own.",
    "Stay with what the task asks.",
    "Take the task as it is written.",
    "Give the task your full attention.",
    "Do the whole task.",
)
TASKS = 16
_WIN, _LOSS, _SURE, _HOPELESS = 1.5, 0.5, 20, 0.1
"""Wald's sequential test of "the new list wins 3 in 4" against "1 in 2". Luck reaches 20 in at most 1 run in 20."""


async def holds_up(
    changed: Sequence[Task], old: Sequence[Insight], new: Sequence[Insight], attempts: Attempts, draw: int
) -> bool:
    odds = 1.0
    for number, text in enumerate(NEUTRAL):
        neutral = Insight(id="neutral", text=text, count=1)
        tasks = random.Random(f"{draw} {number}").sample(changed, min(len(changed), TASKS))
        won, lost = flips(*await attempts([(tasks, [*old, neutral]), (tasks, [*new, neutral])], (draw, number)))
        odds *= _WIN ** len(won) * _LOSS ** len(lost)
        if not _HOPELESS < odds < _SURE:
            break
    return odds >= _SURE
