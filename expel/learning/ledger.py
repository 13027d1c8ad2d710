"""The insight list as a fold over its log. Model and person both write through here."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

from expel.core.insights import Insight, Operation, Revision
from expel.core.protocols import Log
from expel.learning.votes import fold

Decide = Callable[[Sequence[Insight], Iterator[str]], Sequence[Operation]]
"""Given the list as it stands and a supply of unused ids, says what to log."""


class Ledger:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._folded: tuple[int, int, Sequence[Insight]] = (0, 0, ())

    def current(self) -> list[Insight]:
        """The list in prompt order, with whatever other processes wrote."""
        return list(self._catch_up()[2])

    def revise(self, decide: Decide, **origin: object) -> Revision:
        """Logs one revision. Nobody else can write between the decision and the log."""
        with self.log.transaction():
            _, added, insights = self._catch_up()
            operations = decide(insights, (f"i{number}" for number in count(added + 1)))
            revision = Revision.model_validate({"operations": operations, **origin})
            self.log.append(revision)
        return revision

    def _catch_up(self) -> tuple[int, int, Sequence[Insight]]:
        seen, added, insights = self._folded
        for revision in self.log.revisions(skip=seen):
            seen += 1
            added += sum(operation.verb == "ADD" for operation in revision.applied)
            insights = fold(insights, revision)
        self._folded = (seen, added, insights)
        return seen, added, insights
