"""The arms of an evaluation: what each one tells the agent."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from expel.core.guidance import left_out_note
from expel.core.insights import Insight
from expel.core.records import Task
from expel.evidence.rollouts import Rollout
from expel.guidance.recall import Recall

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
SERVED = ("expel", "no-skills")
"""The arms that follow the store's mix of insights and examples, as `recall` does."""
_BLOCK = 32


def checked(arm: str) -> str:
    if arm not in ARMS + ABLATIONS and not re.fullmatch(rf"(?:{'|'.join(LISTING)})@[0-9]{{1,9}}|release@.+", arm):
        named = "insights@VERSION, expel@VERSION or release@FILE"
        raise ValueError(f"an arm is one of {', '.join(ARMS + ABLATIONS)}; or {named}")
    return arm


def kind_of(arm: str) -> str:
    return arm.partition("@")[0]


def version_of(arm: str) -> int | None:
    return int(arm.partition("@")[2]) if "@" in arm and not release_of(arm) else None


def release_of(arm: str) -> str | None:
    """The path of its file."""
    return arm.partition("@")[2] if kind_of(arm) == "release" else None


def plan(
    tasks: Sequence[Task],
    lists: Mapping[str, Sequence[Insight]],
    recall: Recall,
    earlier: Mapping[str, Sequence[str]],
    releases: Mapping[str, Recall],
    *,
    seed: int,
    repeats: int,
) -> Iterator[Rollout]:
    """`lists` has each arm's insights. A task keeps the `earlier` examples that an unfinished run has paid for.

    One arm tries a block of tasks before the next arm does, so that a server can reuse the start of its prompt.
    """
    kinds = set(map(kind_of, lists))
    nearest = recall.similar(tasks) if kinds & {*RETRIEVING} else ([] for _ in tasks)
    for start in range(0, len(tasks), _BLOCK):
        block = [
            (
                task,
                recall.by_id(earlier.get(task.id, ()), task) or similar,
                recall.at_random(task, f"{seed} {task.key}") if kinds & {*DRAWING} else [],
                recall.skills(task.instruction) if kinds & {*SKILLED} else [],
            )
            for task, similar in zip(tasks[start : start + _BLOCK], nearest, strict=False)
        ]
        for (arm, insights), (task, similar, drawn, skills) in product(lists.items(), block):
            kind = kind_of(arm)
            examples = similar if kind in RETRIEVING else drawn if kind in DRAWING else []
            if kind in SERVED:
                insights, examples = recall.in_mix(insights), [] if recall.mix == "insights" else examples
            if release := releases.get(arm):
                guidance = release.guidance(task, examples=next(release.similar([task])))
            else:
                skills = skills if kind in SKILLED else []
                guidance = recall.guidance(task, insights, examples, skills, on_base=kind in LISTING)
            # The version is no part of the place, so replies that were paid for under that list are found again.
            # And `draft` is the very draft that `none` goes on to revise.
            place = {"draft": "none", "release": "expel"}.get(kind, kind)
            yield from (Rollout(task, arm, (place, repeat), guidance) for repeat in range(repeats))


def guidance_notes(plan: Sequence[Rollout]) -> Iterator[str]:
    told: dict[str, list[str]] = {}
    for rollout in plan:
        told.setdefault(rollout.arm, []).append(str(rollout.guidance))
    arms = [arm for arm in told if kind_of(arm) not in ("thought", "draft")]
    if idle := [arm for arm in arms if kind_of(arm) != "none" and not any(told[arm])]:
        yield f"There was no guidance to give in: {', '.join(idle)}. Any difference there is noise."
    elif len(arms) > 1 and told[arms[0]] == told[arms[-1]]:
        yield f"{arms[0]} and {arms[-1]} gave the very same guidance. Any difference is noise."
    yield from left_out_note(list({i.id: None for rollout in plan for i in rollout.guidance.left_out}))
