import numpy as np
import pytest

from expel import Attempt, Task, Trajectory, Verdict
from expel.learners.verified.grouping import Neighbours


def sizes(*feedback):
    """Of the groups of failures with this feedback, any two of which have a cosine of 0.3."""
    tasks = [Task(instruction=f"Question {number}") for number in range(len(feedback))]
    vectors = np.hstack([np.full((len(tasks), 1), 0.3**0.5), np.eye(len(tasks)) * 0.7**0.5])
    failures = [
        Trajectory(id=task.key, task=task, attempt=Attempt(), verdict=Verdict(success=False, feedback=told))
        for task, told in zip(tasks, feedback, strict=True)
    ]
    return [len(group) for group in Neighbours(tasks, vectors, {}).groups(failures)]


@pytest.mark.parametrize(
    ("feedback", "expected"),
    [
        (["Over by 3 words.", "Over by 12 words.", "It is rude."], [2, 1]),
        (["", ""], [1, 1]),
        (["The number is wrong."] * 5, [1] * 5),
        (["The number is wrong."] * 5 + ["It holds no number."] * 2, [2] + [1] * 5),
    ],
)
def test_feedback_groups_distant_failures_unless_most_failures_get_it(feedback, expected):
    assert sizes(*feedback) == expected


def test_like_failures_find_each_other_across_a_long_list():
    tasks = [Task(instruction=f"Question {number}") for number in range(600)]
    failures = [Trajectory(id=task.key, task=task, attempt=Attempt(), verdict=Verdict(success=False)) for task in tasks]
    groups = Neighbours(tasks, np.tile(np.eye(120), (5, 1)), {}).groups(failures)
    assert groups == [failures[n:480:120] for n in range(120)] + [[failure] for failure in failures[480:]]
