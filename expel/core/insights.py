"""Insights, and the log of operations that the list is folded from."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from expel.core.records import Record, Text, now, only_if_given
from expel.core.text import one_line, plural

Verb = Literal[
    "ADD", "EDIT", "UPVOTE", "DOWNVOTE", "DELETE", "PIN", "UNPIN", "MERGE", "DISMISS", "RESTORE", "FLAG", "SUSPEND"
]
"""A model has the first four, and a person the next six. FLAG marks an insight that has lost some of its sources, and
SUSPEND one that has lost them all, which keeps it out of guidance."""

WORDING: tuple[Verb, ...] = ("ADD", "EDIT", "RESTORE")
"""The verbs that set an insight's text, trigger and part."""

Source = Literal["model", "file", "person", "import", "audit", "rollback", "regrade", "withdrawal"]
"""`file` is operation lines that were applied as if a model had written them."""

BatchKind = Literal["pair", "chunk", "neighbours", "failure", "unsolved"]


Phrases = Annotated[tuple[Text, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given or ())]


class Trigger(Record):
    """When an insight is due. Every key that is given must hold, and it holds if one of its phrases is found."""

    task: Phrases = only_if_given(())
    """In the task's instruction."""
    action: Phrases = only_if_given(())
    """In the latest action, or tool call with its arguments."""
    result: Phrases = only_if_given(())
    """In that action's result."""
    after: Phrases = only_if_given(())
    """In any earlier step."""
    unless: Phrases = only_if_given(())
    """In no step so far, the latest included."""

    @property
    def at_a_step(self) -> bool:
        """Otherwise it only chooses the tasks whose opening guidance has the insight."""
        return bool(self.action or self.result or self.after or self.unless)

    def __bool__(self) -> bool:
        return bool(self.task) or self.at_a_step

    def __str__(self) -> str:
        return "; ".join(f"{key}: {' or '.join(map(repr, phrases))}" for key, phrases in self if phrases)


class Lesson(Record):
    """What an insight says, and when and to which stage of a pipeline it says so."""

    text: Text = ""
    trigger: Trigger | None = only_if_given(None)
    part: Text = only_if_given("")

    @property
    def lesson(self) -> "Lesson":
        return Lesson(text=self.text, trigger=self.trigger, part=self.part)

    @property
    def at_a_step(self) -> bool:
        """Whether it waits for a step, rather than stand in the opening guidance."""
        return bool(self.trigger and self.trigger.at_a_step)

    @property
    def occasion(self) -> str:
        """The trigger and the part, for a reader. It is empty for an insight that is always given."""
        return "; ".join(filter(None, [str(self.trigger or ""), self.part and f"part: {self.part}"]))

    @property
    def described(self) -> str:
        return f"{self.text} [{self.occasion}]" if self.occasion else self.text

    def is_due_like(self, other: "Lesson") -> bool:
        def phrases(trigger: Trigger | None) -> set[tuple[str, str]]:
            return {(key, one_line(phrase).casefold()) for key, listed in trigger or () for phrase in listed}

        return self.part == other.part and phrases(self.trigger) == phrases(other.trigger)


class Insight(Lesson):
    """A lesson. Its id outlasts edits, and it leaves the list when its count reaches 0."""

    id: str
    text: Text
    count: int
    pinned: bool = False


class Mistakes(Record):
    """How often the next step was the mistake that an insight is about, and how often its trigger fired."""

    without: tuple[int, int]
    given: tuple[int, int]

    def __str__(self) -> str:
        return "the mistake followed {} of {} times without it, and {} of {} with it".format(*self.without, *self.given)


class Evidence(Record):
    """How a change to the list did on training tasks. Those tasks chose it, so this is no test result.

    Each task goes by the id of its first trajectory, so that deleting the trajectory leaves none of its text here.
    """

    tried: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    mistakes: Mistakes | None = only_if_given(None)

    @property
    def gain(self) -> int:
        return len(self.fixed) - len(self.broken)

    def __str__(self) -> str:
        return f"fixed {len(self.fixed)} and broke {len(self.broken)} of {plural(len(self.tried), 'training task')}"


class Citation(Record):
    """A place in a trajectory: a step's index, or None for the request that opened it."""

    trajectory: str
    step: int | None

    def __str__(self) -> str:
        return f"trajectory {self.trajectory[:8]}, {'the request' if self.step is None else f'step {self.step + 1}'}"


class Operation(Lesson):
    """One change to one insight, or one that was turned down or put off.

    One that sets the text sets the trigger and the part too, so it repeats those that stay.
    """

    verb: Verb
    insight: str | None = None
    """The target's id. For an ADD that was turned down, the insight that it repeats, if any."""
    delta: int = 0
    """The change of count. It is logged so that history does not depend on today's settings."""
    other: str | None = None
    """The second insight of a MERGE or a DISMISS, or the one that a rejected candidate was judged to repeat."""
    rejected: str | None = None
    """Why the operation had no effect."""
    held: str | None = None
    """Why the operation waits for a person."""
    settles: str | None = None
    """The id of the held change that this approves or rejects."""
    refused: bool = only_if_given(False)
    """Whether a person rejected it, which vetoes its text."""
    repeats: bool = only_if_given(False)
    """Whether it was rejected because the list says the same, so that it still backs that insight."""
    evidence: Evidence | None = None
    """If the verified learner tried it."""
    cites: tuple[Citation, ...] = only_if_given(())
    """The corrections and errors in a coding agent's transcripts that it was written from."""
    mistake: Phrases = only_if_given(())
    """By these, its mistake is counted in transcripts. One of them stands in the action, or in the error."""

    def __str__(self) -> str:
        other = self.other and f"{'from' if self.verb == 'MERGE' else 'with'} {self.other}"
        head = " ".join(filter(None, [self.verb, self.insight, other, f"({self.delta:+})" * bool(self.delta)]))
        return f"{head}: {self.described}" if self.text else head


class Revision(Record):
    """Operations that took effect together: one reply of a model, or one act of a person."""

    version: int = 0
    """Its place in the log, from 1. The list as this revision left it goes by the same number."""
    source: Source
    operations: tuple[Operation, ...]
    model: str | None = None
    trajectories: tuple[str, ...] = ()
    """The ids of the trajectories that the model was shown."""
    note: Text = ""
    order: tuple[str, ...] = ()
    """Ids in the order that a rollback gives them. Counts alone would not settle ties."""
    undoes: int | None = None
    run: int | None = only_if_given(None)
    step: str = only_if_given("")
    """Of a learner's run, and its place there, by which a resumed run knows that it was logged."""
    tested: bool = only_if_given(False)
    """Whether it is a candidate of the verified learner, whatever came of that."""
    created: datetime = Field(default_factory=now)

    @property
    def applied(self) -> list[Operation]:
        return [operation for operation in self.operations if not (operation.rejected or operation.held)]

    @property
    def rejected(self) -> list[Operation]:
        return [operation for operation in self.operations if operation.rejected]

    @property
    def held(self) -> list[Operation]:
        return [operation for operation in self.operations if operation.held]

    @property
    def has_effect(self) -> bool:
        """Whether it changed the list or settled a held change, so that there is something to undo."""
        return bool(self.applied) or any(operation.settles for operation in self.operations)


class Change(Record):
    """A model's operation that waits for a person to approve or reject it."""

    id: str
    operation: Operation
    target: Insight | None
    """The insight as it was when the model wrote."""
    model: str | None
    trajectories: tuple[str, ...]
    stale: str = only_if_given("")
    """Why the list as it stands cannot take it."""


class Difference(Record):
    """One insight in two versions of the list. None where a version lacks it."""

    id: str
    before: Insight | None
    after: Insight | None


class Batch(Record):
    """The trajectories of one extraction call.

    The paper's kinds are a `pair`, a success and a failure of one task, and a `chunk` of successes. For a failure of
    a task never solved, ours are `neighbours`, with the success of a similar task, and `failure`, with nothing else.
    `unsolved` has one failure each of several such tasks.
    """

    id: str
    kind: BatchKind
    trajectories: tuple[str, ...]
    tries: int = 0
    """Unusable replies so far. Each try is a new sample, also in a later run."""
    problem: Text | None = None
