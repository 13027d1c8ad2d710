"""Which training tasks are alike: the failures that one rule might fix, and the successes that it might break."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from expel.core.choices import find_choice
from expel.core.protocols import Vectors
from expel.core.records import Task, Trajectory
from expel.core.text import canonical

GROUP_SIZE = 4
_ALIKE = 0.5
_ALIKE_IF_RELATED = 0.25
"""Cosines, for failures in general and for those of one class or with the same kind of feedback."""


@dataclass(frozen=True)
class Neighbours:
    tasks: Sequence[Task]
    vectors: Vectors
    answers: Mapping[str, str]
    """By a task's key, its right answer, where the writer may know it."""

    def groups(self, failures: Sequence[Trajectory]) -> list[list[Trajectory]]:
        """The largest first. A failure that is like no other is a group of its own."""
        left, groups, telling = list(failures), [], _telling_feedback(failures)
        while left:
            first = left.pop(0)
            alike = sorted(
                (one for one in left if self._alike(first, one, telling)),
                key=lambda one: -self._cosine(first.task, one.task),
            )
            groups.append([first, *alike[: GROUP_SIZE - 1]])
            left = [one for one in left if one not in groups[-1]]
        return sorted(groups, key=lambda group: -len(group))

    def nearest(self, group: Sequence[Task], others: Iterable[Task], count: int) -> list[Task]:
        """The others that a rule for this group is likeliest to have touched."""
        return sorted(others, key=lambda other: -max(self._cosine(task, other) for task in group))[:count]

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

    def _cosine(self, one: Task, other: Task) -> float:
        return round(float(self.vectors[self._rows[one.key]] @ self.vectors[self._rows[other.key]]), 4)

    def _alike(self, one: Trajectory, other: Trajectory, telling: Collection[str]) -> bool:
        """One class may hold several topics, and a rule that is written from a mix of them describes none."""
        if self.class_of(one.task) != self.class_of(other.task):
            return False
        related = self.class_of(one.task) or _kind_of_feedback(one) == _kind_of_feedback(other) in telling
        return self._cosine(one.task, other.task) >= (_ALIKE_IF_RELATED if related else _ALIKE)


def _telling_feedback(failures: Sequence[Trajectory]) -> set[str]:
    """What most failures are told, such as "The answer is wrong", says nothing about their cause."""
    counts = Counter(map(_kind_of_feedback, failures))
    return {kind for kind, count in counts.items() if kind and count <= max(GROUP_SIZE, len(failures) / 2)}


def _kind_of_feedback(trial: Trajectory) -> str:
    return re.sub(r"\d+", "0", canonical(trial.verdict.feedback if trial.verdict else ""))
