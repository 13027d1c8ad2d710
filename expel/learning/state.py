"""All that the log of operations says, as a pure fold: the list, its vetoes, and the changes that wait."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TypeVar

from expel.core.insights import WORDING, Change, Insight, Operation, Revision
from expel.learning.likeness import same

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Veto:
    """A text that a person took off the list, or refused to let on."""

    text: str
    insight: str | None


@dataclass(frozen=True)
class State:
    """Each decision of a person maps to the version that made it, so that an undo can take it back."""

    version: int = 0
    insights: Sequence[Insight] = ()
    added: int = 0
    worded: Mapping[str, int] = field(default_factory=dict)
    """For each id, the version that last set its text."""
    changes: Sequence[Change] = ()
    settled: Mapping[str, int] = field(default_factory=dict)
    vetoes: Mapping[Veto, int] = field(default_factory=dict)
    dismissed: Mapping[frozenset[str], int] = field(default_factory=dict)
    """Pairs of texts that a person found fine together."""

    @property
    def waiting(self) -> list[Change]:
        return [change for change in self.changes if change.id not in self.settled]

    def find(self, insight_id: str | None) -> Insight | None:
        return next((insight for insight in self.insights if insight.id == insight_id), None)

    def new_ids(self) -> Iterator[str]:
        return (f"i{number}" for number in count(self.added + 1))

    def after(self, revision: Revision) -> "State":
        applied, insights = revision.applied, fold(self.insights, revision)
        written = [operation for operation in applied if operation.verb in WORDING]
        vetoes = {v: n for v, n in self.vetoes.items() if not any(same(v.text, o.text) for o in written)}
        pairs = [self._texts(operation) for operation in applied if operation.verb == "DISMISS"]
        return replace(
            self,
            version=revision.version,
            insights=insights,
            added=self.added + sum(operation.verb == "ADD" for operation in applied),
            worded=_decided(self.worded, [str(operation.insight) for operation in written], revision),
            changes=(*self.changes, *self._held(revision)) if revision.held else self.changes,
            settled=_decided(self.settled, [o.settles for o in revision.operations if o.settles], revision),
            vetoes=_decided(vetoes, self._vetoed(revision, insights), revision),
            dismissed=_decided(self.dismissed, pairs, revision),
        )

    def _texts(self, operation: Operation) -> frozenset[str]:
        return frozenset(i.text for i in self.insights if i.id in (operation.insight, operation.other))

    def _held(self, revision: Revision) -> Iterator[Change]:
        for number, operation in enumerate(revision.held, len(self.changes) + 1):
            origin = {"model": revision.model, "trajectories": revision.trajectories}
            yield Change(id=f"c{number}", operation=operation, target=self.find(operation.insight), **origin)

    def _vetoed(self, revision: Revision, insights: Sequence[Insight]) -> list[Veto]:
        if revision.source not in ("person", "audit"):
            return []
        kept = {insight.id for insight in insights}
        refused = [o.text for o in revision.operations if o.rejected == REFUSED and o.verb in WORDING]
        return [Veto(i.text, i.id) for i in self.insights if i.id not in kept] + [Veto(text, None) for text in refused]


REFUSED = "a person rejected it"


def fold(insights: Sequence[Insight], revision: Revision) -> list[Insight]:
    """The list after a revision: pinned first, then by count, ties as they stood. An import keeps its order."""
    by_id = {insight.id: insight for insight in insights}
    for operation in revision.applied:
        assert operation.insight is not None
        old = by_id.get(operation.insight) or Insight(id=operation.insight, text="", count=0)
        by_id[old.id] = old.replace(
            text=operation.text if operation.verb in WORDING else old.text,
            count=old.count + operation.delta,
            pinned={"PIN": True, "UNPIN": False}.get(operation.verb, old.pinned),
        )
    kept = [insight for insight in by_id.values() if insight.count > 0]
    if revision.order:
        return sorted(kept, key=lambda insight: revision.order.index(insight.id))
    return sorted(kept, key=lambda i: (not i.pinned, 0 if revision.source == "import" else -i.count))


def _decided(decisions: Mapping[_Key, int], new: Sequence[_Key], revision: Revision) -> Mapping[_Key, int]:
    if not new and revision.undoes is None:
        return decisions
    standing = {key: version for key, version in decisions.items() if version != revision.undoes}
    return standing | dict.fromkeys(new, revision.version)
