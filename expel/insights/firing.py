"""How often a trigger fires on the stored trajectories, and where."""

from collections.abc import Iterable

from expel.core.insights import Trigger
from expel.core.records import Record, Step, Trajectory
from expel.core.text import plural
from expel.messages.steps import firings
from expel.triggers.matcher import on_task
from expel.triggers.passage import Passage

_SHOWN = 20


class Place(Record):
    trajectory: str
    outcome: str
    task: str
    steps: tuple[int, ...]
    """The indexes of those at which it fires. There are none for a trigger on the task alone."""
    first: Step | None


class Firing(Record):
    """Where it would fire, whether or not the insight existed at the time."""

    trajectories: int
    failed: int
    steps: int
    searched: int
    places: tuple[Place, ...]
    """The first few."""

    def __str__(self) -> str:
        when = f"at {plural(self.steps, 'step')} in" if self.steps else "in"
        searched = plural(self.searched, "stored trajectory", "stored trajectories")
        return f"It fires {when} {self.trajectories:,} of {searched}, and {self.failed:,} of those failed."


def firing(trigger: Trigger, part: str, trajectories: Iterable[Trajectory]) -> Firing:
    found, searched = list[Place](), 0
    for one in trajectories:
        steps, task, searched = firings(trigger, one, part), one.task.instruction, searched + 1
        if steps or not (trigger.at_a_step or on_task(trigger.task, Passage(task)) is None):
            first = one.steps[steps[0]] if steps else None
            found.append(Place(trajectory=one.id, outcome=one.outcome, task=task, steps=steps, first=first))
    failed, total = sum(place.outcome == "failed" for place in found), sum(len(place.steps) for place in found)
    return Firing(trajectories=len(found), failed=failed, steps=total, searched=searched, places=found[:_SHOWN])
