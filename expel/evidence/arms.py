"""The arms of an evaluation: what each one tells the agent."""

import re
from collections.abc import Iterator, Mapping, Sequence

from expel.core.guidance import Guidance
from expel.core.records import Task, Trajectory
from expel.evidence.rollouts import Rollout
from expel.learning.recall import Recall

ARMS = ("none", "insights", "retrieval", "random", "expel")
LISTING = ("insights", "expel")
"""The arms that show the list. `expel@12` shows it as it was at version 12."""


def checked(arm: str) -> str:
    if arm not in ARMS and not re.fullmatch(rf"(?:{'|'.join(LISTING)})@[0-9]{{1,9}}", arm):
        raise ValueError(f"an arm is one of {', '.join(ARMS)}; or insights@VERSION or expel@VERSION")
    return arm


def kind_of(arm: str) -> str:
    return arm.partition("@")[0]


def version_of(arm: str) -> int | None:
    return int(arm.partition("@")[2]) if "@" in arm else None


def plan(
    tasks: Sequence[Task],
    lessons: Mapping[str, Guidance],
    recall: Recall,
    fixed_examples: Sequence[Trajectory],
    *,
    seed: int,
    repeats: int,
) -> Iterator[Rollout]:
    """`lessons` has each arm's insights. Examples from the pool take the place of the fixed ones."""
    kinds = set(map(kind_of, lessons))
    for task in tasks:
        similar = recall.similar(task.instruction, unless=task) if kinds & {"retrieval", "expel"} else []
        drawn = recall.at_random(f"{seed} {task.key}", unless=task) if "random" in kinds else []
        examples = {"retrieval": similar, "expel": similar, "random": drawn}
        for arm, told in lessons.items():
            guidance = told.replace(examples=examples.get(kind_of(arm)) or fixed_examples)
            # The version is no part of the place, so replies that were paid for under that list are found again.
            yield from (Rollout(task, arm, (kind_of(arm), repeat), guidance) for repeat in range(repeats))
