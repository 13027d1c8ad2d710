"""Tells a real gain from luck, by trying tasks that improved again under both lists.

The tasks were picked because they improved, so only the new attempts count. A model at temperature 0 repeats itself,
yet any change to its prompt flips some answers. So each retest adds another neutral line to both lists.
"""

from collections import Counter
from collections.abc import Sequence

from expel.core.insights import Insight
from expel.core.records import Task
from expel.evidence.paired import p_value
from expel.learners.verified.candidates import changes
from expel.learners.verified.runs import Runs

_NEUTRAL = (
    "Read the task to its end.",
    "Keep to the form that is asked for.",
    "Work with care.",
    "Treat each task on its own.",
    "Stay with what the task asks.",
    "Take the task as it is written.",
    "Give the task your full attention.",
    "Do the whole task.",
)
PAIRS, _OBVIOUS = 6, 0.01
_WIN, _LOSS, _SURE, _HOPELESS = 1.7, 0.3, 24, 0.05
"""Wald's sequential test of "the new list wins 85 in 100" against "1 in 2". Luck reaches 24 in 1 test of 24 at most."""


def with_neutral(listed: Sequence[Insight], number: int) -> list[Insight]:
    return [*listed, Insight(id="neutral", text=_NEUTRAL[number % len(_NEUTRAL)], count=1)]


def beyond_luck(fixed: int, broken: int) -> bool:
    """A sign test, which needs no more runs. It holds only if each solved task that was not tried counts as broken."""
    return fixed > broken and p_value(fixed, broken) / 2 <= _OBVIOUS


async def winners(
    improved: Sequence[Task], old: Sequence[Insight], new: Sequence[Insight], runs: Runs, draw: int
) -> set[str]:
    """The keys of the tasks on which the new list won, if it wins beyond luck. Each `draw` makes its own samples."""
    odds, record = 1.0, Counter[str]()
    for number in range(len(_NEUTRAL)):
        tasks = sorted(improved, key=lambda task: -record[task.key])[: min(PAIRS, runs.left // 2)]
        plan = [(tasks, with_neutral(listed, number)) for listed in (old, new)]
        for key, change in changes(*await runs.each(plan, draw * len(_NEUTRAL) + number + 1)).items():
            odds *= _WIN if change > 0 else _LOSS
            record[key] += 1 if change > 0 else -1
        if not _HOPELESS < odds < _SURE:
            break
    return {key for key, wins in record.items() if wins > 0} if odds >= _SURE else set()
