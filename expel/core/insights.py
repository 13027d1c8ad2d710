"""Insights, and the log of operations that the list is folded from."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from expel.core.records import Record, Text, now

Verb = Literal["ADD", "EDIT", "UPVOTE", "DOWNVOTE", "DELETE", "PIN", "UNPIN"]
"""A model has the first four. The others are a person's."""


class Insight(Record):
    """A lesson. Its id outlasts edits, and it leaves the list when its count reaches 0."""

    id: str
    text: Text
    count: int
    pinned: bool = False


class Operation(Record):
    """One change to one insight, or one that was turned down."""

    verb: Verb
    insight: str | None = None
    """The target's id. None if a rejected operation had no target."""
    text: Text = ""
    delta: int = 0
    """The change of count. It is logged so that history does not depend on today's settings."""
    rejected: str | None = None
    """Why the operation had no effect."""


class Revision(Record):
    """Operations that took effect together: one reply of a model, or one act of a person."""

    source: Literal["model", "person", "import"]
    operations: tuple[Operation, ...]
    model: str | None = None
    trajectories: tuple[str, ...] = ()
    """The ids of the trajectories that the model was shown."""
    created: datetime = Field(default_factory=now)

    @property
    def applied(self) -> list[Operation]:
        return [operation for operation in self.operations if not operation.rejected]

    @property
    def rejected(self) -> list[Operation]:
        return [operation for operation in self.operations if operation.rejected]


class Batch(Record):
    """The trajectories of one extraction call: a success and a failure of one task, or several successes."""

    id: str
    kind: Literal["pair", "chunk"]
    trajectories: tuple[str, ...]
    tries: int = 0
    """Unusable replies so far. Each try is a new sample, also in a later run."""
    problem: Text | None = None
