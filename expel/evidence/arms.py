"""The arms of an evaluation: what each one tells the agent."""

from collections.abc import Sequence
from typing import Literal, get_args

from expel.core.guidance import Guidance
from expel.core.records import Task, Trajectory
from expel.learning.recall import Recall

Arm = Literal["none", "insights", "retrieval", "random", "expel"]
ARMS: tuple[Arm, ...] = get_args(Arm)


def guidance_by_arm(
    task: Task, arms: Sequence[Arm], recall: Recall, fixed_examples: Sequence[Trajectory], seed: int
) -> dict[Arm, Guidance]:
    """Examples from the pool take the place of the fixed ones. No arm shows a task its own solution."""
    retrieves = {"retrieval", "expel"} & set(arms)
    similar = recall.similar(task.instruction, held_out=True) if retrieves else []
    drawn = recall.at_random(task.instruction, f"{seed} {task.key}") if "random" in arms else []
    examples = {"retrieval": similar, "expel": similar, "random": drawn}
    return {
        arm: (recall.lessons if arm in ("insights", "expel") else Guidance()).replace(
            examples=examples.get(arm) or fixed_examples
        )
        for arm in arms
    }
