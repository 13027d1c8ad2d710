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
ABLATIONS = ("shuffled", "thought", "draft")
"""`expel` with random examples, or with examples by the latest thought; `none` without the agent's revising."""
LISTING = ("insights", "expel", "shuffled", "thought")
"""The arms that show the list. `expel@12` shows it as it was at version 12."""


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
    for task in tasks:
        similar = recall.similar(task) if kinds & {"retrieval", "expel", "thought"} else []
        drawn = recall.at_random(task, f"{seed} {task.key}") if kinds & {"random", "shuffled"} else []
        examples = {"retrieval": similar, "expel": similar, "thought": similar, "random": drawn, "shuffled": drawn}
        for arm, told in lessons.items():
            guidance = told.replace(examples=examples.get(kind_of(arm)) or fixed.for_task(task))
            # The version is no part of the place, so replies that were paid for under that list are found again.
            # And `draft` is the very draft that `none` goes on to revise.
            place = "none" if arm == "draft" else kind_of(arm)
            yield from (Rollout(task, arm, (place, repeat), guidance) for repeat in range(repeats))
