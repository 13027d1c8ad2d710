"""Each class's result, for tasks that sort things into classes. A gain in total can hide the loss of a rare one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from statistics import fmean

from expel.core.choices import find_choice
from expel.core.errors import InputError
from expel.core.records import Record, Task, Text, Trajectory
from expel.evaluators.presentation import layers
from expel.evidence import paired

_TASKS_PER_CLASS = 3
"""Without choices, answers that repeat less often than this on average are not taken for classes."""


class ClassScore(Record):
    """One arm's first attempts at one class."""

    solved: int
    total: int
    precision: float
    """Of the answers that named the class, the share that was right. 0 if none did."""
    recall: float
    f1: float


class ClassResult(Record):
    name: Text
    tasks: int
    arms: dict[str, ClassScore]
    lost: bool
    """The first arm solved some of it, and the last solves none, or significantly fewer and at most half as many."""


class Classes:
    """The expected answers of some tasks, each of which has one. The rarest comes first."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._spelling: dict[str, str] = {}
        self.sizes = dict(reversed(Counter(map(self.of, tasks)).most_common()))
        self._named = cache(self._find)

    def of(self, task: Task) -> str:
        label = task.answers[0].strip()
        return self._spelling.setdefault(label if task.choices else label.casefold(), label)

    def given(self, trial: Trajectory) -> str | None:
        """The class that the attempt chose. The evaluator alone says whether that was the right one."""
        right = self.of(trial.task)
        return right if trial.success else named if (named := self._named(trial.answer or "")) != right else None

    def _find(self, answer: str) -> str | None:
        return next(filter(None, (find_choice(layer, [*self.sizes]) for layer in (answer, *layers(answer)))), None)


def are_classes(tasks: Sequence[Task]) -> bool:
    """Whether the tasks share their choices, or else a few expected answers."""
    if not _have_one_answer(tasks):
        return False
    count, choices = len(Classes(tasks).sizes), {frozenset(task.choices) for task in tasks}
    return count > 1 and ((len(choices) == 1 and all(choices)) or _TASKS_PER_CLASS * count <= len(tasks))


def check_metric(metric: str, tasks: Sequence[Task]) -> None:
    """Before anything is paid for."""
    if metric == "macro-f1" and not (
        _have_one_answer(tasks) and (are_classes(tasks) or 1 < len(Classes(tasks).sizes) < len(tasks))
    ):
        raise InputError("--metric macro-f1 needs tasks whose expected answer is one of two or more classes.")


def class_results(arms: Mapping[str, Sequence[Sequence[Trajectory]]]) -> list[ClassResult]:
    """Takes each arm's attempts by task, with the tasks in one order."""
    groups = list(arms.values())
    classes = Classes(trials[0].task for trials in groups[0])
    scores = {arm: _scores([trial for trials in tasks for trial in trials], classes) for arm, tasks in arms.items()}
    moves: Counter[tuple[str, bool]] = Counter()
    for ones, others in zip(groups[0], groups[-1], strict=True):
        if gain := fmean(bool(one.success) for one in others) - fmean(bool(one.success) for one in ones):
            moves[classes.of(ones[0].task), gain > 0] += 1
    results = []
    for name, size in classes.sizes.items():
        by_arm = {arm: scores[arm][name] for arm in arms}
        before, after = ([*by_arm.values()][index].solved for index in (0, -1))
        halved = 2 * after <= before and paired.p_value(moves[name, True], moves[name, False]) < paired.ALPHA
        results.append(ClassResult(name=name, tasks=size, arms=by_arm, lost=halved or before > after == 0))
    return results


def _have_one_answer(tasks: Sequence[Task]) -> bool:
    return all(len(task.answers) == 1 for task in tasks)


def _scores(trials: Sequence[Trajectory], classes: Classes) -> dict[str, ClassScore]:
    solved, given = Counter(classes.of(one.task) for one in trials if one.success), Counter(map(classes.given, trials))
    return {
        name: ClassScore(
            solved=solved[name],
            total=total,
            precision=solved[name] / max(1, given[name]),
            recall=solved[name] / total,
            f1=2 * solved[name] / (total + given[name]),
        )
        for name, total in Counter(classes.of(trial.task) for trial in trials).items()
    }
