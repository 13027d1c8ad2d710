"""Which training tasks are alike: the failures that one rule might fix, and the successes that it might break."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from expel.core.choices import find_choice
from expel.core.metrics import is_error
from expel.core.protocols import Vectors
from expel.core.records import Task, Trajectory
from expel.core.text import canonical

GROUP_SIZE = 4
_ALIKE = 0.5
_ALIKE_IF_RELATED = 0.25
"""Cosines, for failures in general and for those of one class or with the same kind of feedback."""
_REACH = 1024
"""A failure is compared with about so many of the next in its class, so that the work grows in step with them."""
_AT_ONCE = 128


@dataclass(frozen=True)
class Neighbours:
    tasks: Sequence[Task]
    vectors: Vectors
    answers: Mapping[str, str]
    """By a task's key, its right answer, where the writer may know it."""

    def groups(self, failures: Sequence[Trajectory]) -> list[list[Trajectory]]:
        """The largest first. A failure that is like no other is a group of its own, and an error is in none."""
        failures = [failure for failure in failures if not is_error(failure)]
        kinds = list(map(_kind_of_feedback, failures))
        telling = {kind: number for number, kind in enumerate(_telling(kinds), 1)}
        by_class: dict[str | None, list[int]] = defaultdict(list)
        for number, failure in enumerate(failures):
            by_class[self.class_of(failure.task)].append(number)
        groups = []
        for name, numbers in by_class.items():
            vectors = self.vectors[[self._rows[failures[number].task.key] for number in numbers]]
            relations = np.array([1 if name else telling.get(kinds[number], 0) for number in numbers])
            groups += [[numbers[row] for row in group] for group in _alike(vectors, relations)]
        groups.sort(key=lambda group: (-len(group), group[0]))
        return [[failures[number] for number in group] for group in groups]

    def nearest(self, group: Sequence[Task], others: Sequence[Task], count: int) -> list[Task]:
        """The others that a rule for this group is likeliest to have touched."""
        if not (group and others):
            return list(others[:count])
        own, theirs = (self.vectors[[self._rows[task.key] for task in tasks]] for tasks in (group[:_REACH], others))
        return [others[n] for n in np.argsort(-(theirs @ own.T).max(axis=1).round(4), kind="stable")[:count]]

    def vector(self, key: str) -> Vectors:
        vector: Vectors = self.vectors[self._rows[key]]
        return vector

    def class_of(self, task: Task) -> str | None:
        """Its right answer, if the tasks sort things into a few classes."""
        return self.answers.get(task.key) if task.choices or self._few_answers else None

    def implied_choices(self, attempts: Collection[Trajectory]) -> list[str]:
        """The classes, if the agent mostly answers with one of them. Short rubrics can look like classes too."""
        classes = sorted({*self.answers.values()})
        picks = sum(bool(find_choice(trial.answer, classes)) for trial in attempts) if self._few_answers else 0
        return classes if classes[1:] and 2 * picks > len(attempts) else []

    @cached_property
    def _few_answers(self) -> bool:
        return 3 * len({*self.answers.values()}) <= len(self.answers)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {task.key: row for row, task in enumerate(self.tasks)}


def _alike(vectors: Vectors, relations: NDArray[np.int64]) -> Iterator[list[int]]:
    """Each row that is still free, with the nearest free ones. Rows are related if they share a number other than 0.

    One class may hold several topics, and a rule that is written from a mix of them describes none.
    """
    free = np.ones(len(vectors), dtype=bool)
    for start in range(0, len(vectors), _AT_ONCE):
        ahead, rows = slice(start, start + _REACH), start + np.flatnonzero(free[start : start + _AT_ONCE])
        for row, cosines in zip(rows.tolist(), (vectors[rows] @ vectors[ahead].T).round(4), strict=True):
            if not free[row]:
                continue
            free[row], alike = False, cosines >= _ALIKE
            if relations[row]:
                alike |= (relations[ahead] == relations[row]) & (cosines >= _ALIKE_IF_RELATED)
            found = np.flatnonzero(alike & free[ahead])
            group = [row]
            for _ in range(min(len(found), GROUP_SIZE - 1)):
                cosines[nearest := found[cosines[found].argmax()]] = -1
                group.append(start + int(nearest))
            free[group] = False
            yield group


def _telling(kinds: Sequence[str]) -> list[str]:
    """What most failures are told, such as "The answer is wrong", says nothing about their cause."""
    return [kind for kind, count in Counter(kinds).items() if kind and count <= max(GROUP_SIZE, len(kinds) / 2)]


def _kind_of_feedback(trial: Trajectory) -> str:
    return re.sub(r"\d+", "0", canonical(trial.verdict.feedback if trial.verdict else ""))
