"""The arms of an evaluation: what each one tells the agent."""

import re
from collections.abc import Iterator, Mapping, Sequence

from expel.core.guidance import Guidance
from expel.core.records import Task
from expel.evidence.rollouts import Rollout
from expel.learning.recall import Recall
from expel.tasks.examples import Examples

ARMS = ("none", "insights", "retrieval", "random", "expel")
"""What `all` stands for."""
ABLATIONS = ("skills", "no-skills", "shuffled", "thought", "draft")
"""The skills alone. `expel` without skills, with random examples, or with examples by the latest thought.
`none` without the agent's revising."""
LISTING = ("insights", "expel", "no-skills", "shuffled", "thought")
"""The arms that show the list. `expel@12` shows it as it was at version 12."""
RETRIEVING = ("retrieval", "expel", "no-skills", "thought")
DRAWING = ("random", "shuffled")
SKILLED = ("skills", "expel", "shuffled", "thought")


def checked(arm: str) -> str:
    if arm not in ARMS + ABLATIONS and not re.fullmatch(rf"(?:{'|'.join(LISTING)})@[0-9]{{1,9}}", arm):
        raise ValueError(f"an arm is one of {', '.join(ARMS + ABLATIONS)}; or insights@VERSION or expel@VERSION")
    return arm


def kind_of(arm: str) -> str:
    return arm.partition("@")[0]


def version_of(arm: str) -> int | None:
    return int(arm.partition("@")[2]) if "@" in arm else None


def plan(
    tasks: Sequence[Task],
    lessons: Mapping[str, Guidance],
    recall: Recall,
    fixed: Examples,
    *,
    seed: int,
    repeats: int,
) -> Iterator[Rollout]:
    """`lessons` has each arm's insights. Examples from the pool take the place of the fixed ones."""
    kinds = set(map(kind_of, lessons))
    nearest = recall.similar(tasks) if kinds & {*RETRIEVING} else ([] for _ in tasks)
    for task, similar in zip(tasks, nearest, strict=True):
        drawn = recall.at_random(task, f"{seed} {task.key}") if kinds & {*DRAWING} else []
        skills = recall.skills(task.instruction) if kinds & {*SKILLED} else []
        for arm, told in lessons.items():
            kind = kind_of(arm)
            examples = similar if kind in RETRIEVING else drawn if kind in DRAWING else []
            guidance = told.replace(examples=examples or fixed.for_task(task), skills=skills if kind in SKILLED else ())
            # The version is no part of the place, so replies that were paid for under that list are found again.
            # And `draft` is the very draft that `none` goes on to revise.
            place = "none" if arm == "draft" else kind
            yield from (Rollout(task, arm, (place, repeat), guidance) for repeat in range(repeats))
