"""What the skill commands return."""

from typing import Literal

from pydantic import Field

from expel.core.records import Record, Text
from expel.core.reports import Report
from expel.core.skills import Skill
from expel.core.text import cut, one_line, plural
from expel.evidence.comparison import Comparison
from expel.skills.testing import SkillRun


class Added(Record):
    skill: Skill
    changed: bool
    """False if the library had it already."""
    duplicate_of: str | None = None
    differs: bool = False
    """True if a merge kept `duplicate_of` in its place, although their bodies differ."""
    callers: dict[str, SkillRun | None] = Field(default_factory=dict)
    """Each one's new test. None if it has no check that can run here, and so counts as untested."""

    def __str__(self) -> str:
        name, version = self.skill.name, self.skill.version
        if self.differs:
            return f"{name} was not stored, because {self.duplicate_of} is a different skill of that name or purpose."
        if not self.changed:
            return f"{name} was not stored: {self.duplicate_of or 'it'} is here already."
        lines = [f"Stored {name}, version {version}." + f" It repeats {self.duplicate_of}." * bool(self.duplicate_of)]
        for caller, run in self.callers.items():
            result = "is untested now" if run is None else "still passes" if run.ok else f"now fails. {run.error}"
            lines.append(f"  {caller} calls it, and {one_line(result).rstrip('.')}.")
        return "\n".join(lines)


class Practice(Record):
    """One task of an exploration."""

    task: Text
    success: bool = False
    rounds: int = 1
    skill: str | None = None
    """The version that it gave or tested, as `name@version`."""
    note: Text = ""
    trajectories: tuple[str, ...] = ()
    commands: tuple[Text, ...] = ()
    """What was sent to a text world. Sending it again brings a new world to the same state."""

    def __str__(self) -> str:
        rounds = f" ({self.rounds} rounds)" if self.rounds > 1 else ""
        result = " ".join(filter(None, [self.skill, cut(one_line(self.note), 160)]))
        return f"{'done  ' if self.success else 'failed'}  {cut(self.task, 110)}{rounds}" + f": {result}" * bool(result)


class Exploration(Report):
    world: str
    tasks: tuple[Practice, ...] = ()
    """With those of earlier commands on this exploration."""
    skills: int = 0
    """In the library now, without the retired."""
    notes: tuple[Text, ...] = ()

    def conclusion(self) -> str:
        done = f"{sum(task.success for task in self.tasks):,} of {plural(len(self.tasks), 'task')} done"
        return f"{done} in {self.world}. The library has {plural(self.skills, 'skill')}."

    def __str__(self) -> str:
        return "\n".join([*map(str, self.tasks), f"{self.conclusion()} {self.usage}.", *self.notes, *self.troubles()])


class Solution(Report):
    goal: Text
    success: bool = False
    confirmed_by: Literal["world", "model"] = "model"
    answer: Text | None = None
    tasks: tuple[Practice, ...] = ()
    """The sub-goals."""
    used: tuple[str, ...] = ()
    """The library's skills that were called."""
    notes: tuple[Text, ...] = ()

    def __str__(self) -> str:
        result = f"{'Reached' if self.success else 'Not reached'}, says the {self.confirmed_by}."
        lines = [*map(str, self.tasks), *filter(None, [self.answer])]
        summary = f"{result * self.complete} Skills called: {', '.join(self.used) or 'none'}. {self.usage}."
        return "\n".join([*lines, summary.strip(), *self.notes, *self.troubles()])


class Generation(Record):
    """One iteration of EvoSkill: an entry of the feedback history. Program 0 is the base."""

    number: int
    parent: int
    verdict: Literal["improved", "kept", "discarded", "no failures", "no usable skill", "not scored"]
    action: str = ""
    skill: str = ""
    proposal: Text = ""
    justification: Text = ""
    related: Text = ""
    score: float | None = None
    change: float | None = None
    """From its parent's."""
    skills: tuple[str, ...] = ()
    evicted: int | None = None
    note: Text = ""

    def __str__(self) -> str:
        score = "" if self.score is None else f", {self.score:.2f} ({self.change:+.2f})"
        left = "" if self.evicted is None else f" Program {self.evicted} left the frontier."
        what = f"{self.action} {self.skill} on" if self.skill else "on"
        return f"{self.number}. {what} program {self.parent}: {self.verdict}{score}.{left} {self.note}".strip()


class Evolution(Report):
    splits: dict[str, int]
    base_score: float | None = None
    history: tuple[Generation, ...] = ()
    frontier: dict[int, float] = Field(default_factory=dict)
    """Each program's score on validation, which flatters it. Only the tasks that all of them finished count."""
    winner: int | None = None
    skills: tuple[str, ...] = ()
    """The winner's."""
    test: Comparison | None = None
    """The winner against no skills, on tasks that nothing else has touched."""
    notes: tuple[Text, ...] = ()

    def conclusion(self) -> str:
        if self.winner is None:
            return "There is no winner yet."
        if not self.test:
            return "No skill did better than none on validation, so the test tasks were left untouched."
        return f"Program {self.winner} won, with {', '.join(self.skills)}. {self.test.conclusion()}"

    def __str__(self) -> str:
        splits = ", ".join(f"{count:,} {name}" for name, count in self.splits.items())
        base = "" if self.base_score is None else f" Without skills, validation scores {self.base_score:.2f}."
        tested = self.test.arms if self.test else {}
        arms = [f"On the test tasks, {name}: {a.solved} of {a.total}." for name, a in tested.items()]
        lines = [f"Tasks: {splits}.{base}", *map(str, self.history), *arms, self.conclusion()]
        notes = dict.fromkeys([*(self.test.notes if self.test else ()), *self.notes])
        return "\n".join([*lines, *notes, f"{self.usage}.", *self.troubles()])
