"""The arms of an evaluation: what each one tells the agent."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

from pydantic import Field

from expel.core.guidance import left_out_note
from expel.core.insights import Insight
from expel.core.records import Record, Task, Trajectory
from expel.evidence.rollouts import Rollout
from expel.guidance.recall import Recall

_BLOCK = 32


class Arm(Record):
    """How one side of a comparison builds its guidance. With only a name, it gives what `recall` gives."""

    name: str = Field(min_length=1)
    insights: bool = True
    """Whether to show the insight list."""
    examples: bool = True
    """Whether to show retrieved examples."""
    skills: bool = True
    """Whether to offer the relevant skills."""
    retriever: str | Callable[..., Any] | None = None
    """What chooses the examples, in place of the setting `retriever`."""
    k: int | None = Field(None, ge=0)
    """How many examples to show, in place of the setting `k`."""
    follows_mix: bool = True
    """Whether to leave out what the store's `mix` of insights and examples leaves out."""
    version: int | None = Field(None, ge=0)
    """Show the insight list as it was at this version."""
    release: Path | None = None
    """Take the guidance from this release file instead of the store."""
    revises: bool = True
    """Whether the agent revises its answer, if `revise` is set."""
    by_thought: bool = False
    """Whether the agent `react` gets new examples at each step, which are retrieved by its latest thought."""

    @property
    def _guided(self) -> bool:
        return self.insights or self.examples or self.skills

    def __str__(self) -> str:
        return self.name


_BARE = Arm(name="none", insights=False, examples=False, skills=False, follows_mix=False)
ARMS = {
    arm.name: arm
    for arm in (
        _BARE,
        _BARE.replace(name="insights", insights=True),
        _BARE.replace(name="retrieval", examples=True),
        _BARE.replace(name="random", examples=True, retriever="random"),
        Arm(name="expel"),
        _BARE.replace(name="skills", skills=True),
        Arm(name="no-skills", skills=False),
        Arm(name="shuffled", retriever="random", follows_mix=False),
        Arm(name="thought", by_thought=True, follows_mix=False),
        _BARE.replace(name="draft", revises=False),
    )
}
ALL, ABLATIONS = [*ARMS][:5], [*ARMS][5:]


def arm_of(given: str | Arm) -> Arm:
    if isinstance(given, Arm):
        if given.name in ARMS or "@" in given.name or (given.release and given.version is not None):
            raise ValueError("your own arm needs a name of its own, without @, and takes a version or a release")
        return given
    kind, _, which = given.partition("@")
    if kind == "release" and which:
        return Arm(name=given, release=Path(which))
    if kind in ARMS and ARMS[kind].insights and re.fullmatch("[0-9]{1,9}", which):
        return ARMS[kind].replace(name=given, version=int(which))
    if given not in ARMS:
        raise ValueError(f"an arm is one of {', '.join(ARMS)}; or insights@VERSION, expel@VERSION or release@FILE")
    return ARMS[given]


def checked(arms: tuple[str | Arm, ...]) -> tuple[str | Arm, ...]:
    if len({arm_of(arm).name for arm in arms}) < len(arms):
        raise ValueError("an item is given twice")
    return arms


def plan(
    tasks: Sequence[Task],
    sides: Sequence[tuple[Arm, Recall, Sequence[Insight]]],
    retrieve: Callable[[Sequence[Arm], Recall], Iterator[list[Trajectory]]],
    repeats: int,
) -> Iterator[Rollout]:
    """Each side is an arm, its source and its list. Arms that retrieve alike share each task's examples.

    One arm tries a block of tasks before the next arm does, so that a server can reuse the start of its prompt.
    """
    alike: dict[object, tuple[list[Arm], Recall]] = {}
    for arm, recall, _ in sides:
        if arm.examples and not (arm.follows_mix and recall.mix == "insights"):
            retriever = arm.retriever if isinstance(arm.retriever, str) else id(arm.retriever)
            alike.setdefault((arm.release, retriever, arm.k), ([], recall))[0].append(arm)
    streams = [(arms, retrieve(arms, recall)) for arms, recall in alike.values()]
    for start in range(0, len(tasks), _BLOCK):
        block = tasks[start : start + _BLOCK]
        found = [(arms, list(islice(stream, len(block)))) for arms, stream in streams]
        examples = {arm.name: shown for arms, shown in found for arm in arms}
        for (arm, recall, insights), (number, task) in product(sides, enumerate(block)):
            listed = () if not arm.insights else recall.in_mix(insights) if arm.follows_mix else insights
            shown = examples[arm.name][number] if arm.name in examples else ()
            guidance = recall.guidance(task, listed, shown, None if arm.skills else (), on_base=arm.insights)
            # The version is no part of the place, so replies that were paid for under that list are found again.
            # And `draft` is the very draft that `none` goes on to revise.
            place = "expel" if arm.release else arm.name.partition("@")[0] if arm._guided else "none"
            yield from (Rollout(task, arm.name, (place, repeat), guidance) for repeat in range(repeats))


def guidance_notes(plan: Sequence[Rollout], compared: Sequence[Arm]) -> Iterator[str]:
    told: dict[str, list[str]] = {}
    for rollout in plan:
        told.setdefault(rollout.arm, []).append(rollout.guidance.key)
    arms = [arm for arm in compared if arm.name in told and arm.revises and not arm.by_thought]
    if idle := [arm.name for arm in arms if arm._guided and not any(told[arm.name])]:
        yield f"There was no guidance to give in: {', '.join(idle)}. Any difference there is noise."
    elif len(arms) > 1 and told[arms[0].name] == told[arms[-1].name]:
        yield f"{arms[0]} and {arms[-1]} gave the very same guidance. Any difference is noise."
    yield from left_out_note(list({i.id: None for rollout in plan for i in rollout.guidance.left_out}))
