"""All that the log of operations says, as a pure fold: the list, its vetoes, and the changes that wait."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from typing import TypeVar

from expel.core.insights import WORDING, Change, Evidence, Insight, Lesson, Operation, Revision
from expel.insights.similarity import same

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
    wordings: Mapping[str, Sequence[tuple[datetime, Lesson]]] = field(default_factory=dict)
    """For each id, all that it has said, and since when."""
    changes: Sequence[Change] = ()
    resolved: Mapping[str, int] = field(default_factory=dict)
    vetoes: Mapping[Veto, int] = field(default_factory=dict)
    aliases: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """The text of each merged insight, with the id of the one that was kept."""
    dismissed: Mapping[frozenset[str], int] = field(default_factory=dict)
    """Pairs of texts that a person found fine together."""
    verified: Sequence[Operation] = ()
    """Every operation that the verified learner tried on tasks, whatever came of it."""
    turned_down: Sequence[Revision] = ()
    """The verified learner's candidates that it rejected."""
    flagged: Mapping[str, int] = field(default_factory=dict)
    """The ids of the insights that rest on withdrawn answers, until a person upvotes, edits or pins them."""
    suspended: Mapping[str, int] = field(default_factory=dict)
    """Likewise those that rest on nothing else."""

    def served(self, insights: Sequence[Insight] | None = None) -> list[Insight]:
        """The list, or the one given, without the insights that are kept out of guidance."""
        return [i for i in (self.insights if insights is None else insights) if i.id not in self.suspended]

    def evidence(self, insight: Insight) -> Evidence | None:
        """For its present text, trigger and part."""
        return next((o.evidence for o in self.tested(insight.id) if o.lesson == insight.lesson), None)

    def tested(self, insight_id: str) -> Iterator[Operation]:
        """Its wordings that came with evidence, newest first."""
        own = (o for o in reversed(self.verified) if o.insight == insight_id)
        return (o for o in own if o.verb in WORDING and not (o.rejected or o.held))

    def said(self, insight_id: str, when: datetime) -> Lesson | None:
        """What an insight said at that time. None if it did not exist yet."""
        return next((lesson for since, lesson in reversed(self.wordings.get(insight_id, ())) if since <= when), None)

    def learner_owns(self, insight: Insight) -> bool:
        """Whether the verified learner tested it, and no person has taken it over by pinning or rewording it."""
        return not insight.pinned and self.evidence(insight) is not None

    @property
    def waiting(self) -> list[Change]:
        return [change for change in self.changes if change.id not in self.resolved]

    def find(self, insight_id: str | None) -> Insight | None:
        return next((insight for insight in self.insights if insight.id == insight_id), None)

    def new_ids(self) -> Iterator[str]:
        return (f"i{number}" for number in count(self.added + 1))

    @property
    def active_vetoes(self) -> list[Veto]:
        """A veto is for good, but rests while a person has its insight or its text back on the list."""
        return [v for v in self.vetoes if not any(i.id == v.insight or same(i.text, v.text) for i in self.insights)]

    def duplicate_of(self, lesson: Lesson, other_than: Insight | None = None) -> Insight | None:
        """The insight that says this, or into which a person merged one that did."""
        merged = [kept for alias, kept in self.aliases if same(alias, lesson.text)]
        saying = (i for i in self.insights if i.id in merged or same(i.text, lesson.text))
        return next((i for i in saying if i != other_than and i.is_due_like(lesson)), None)

    def after(self, revision: Revision) -> "State":
        applied, insights = revision.applied, fold(self.insights, revision)
        new = (o for o in applied if o.verb == "ADD" or (o.verb in WORDING and not self._says(o)))
        reworded = {str(o.insight): (*self.wordings.get(str(o.insight), ()), (revision.created, o.lesson)) for o in new}
        merges = [(self._text(o.other), str(o.insight)) for o in applied if o.verb == "MERGE"]
        refused = [Veto(o.text, None) for o in revision.operations if o.refused and o.verb in WORDING]
        pairs = [self._texts(operation) for operation in applied if operation.verb == "DISMISS"]
        tried = [operation for operation in revision.operations if operation.evidence]
        checked = {o.insight for o in applied if revision.source == "person" and o.verb in ("UPVOTE", "EDIT", "PIN")}

        def marked(earlier: Mapping[str, int], verb: str) -> Mapping[str, int]:
            kept = {name: version for name, version in earlier.items() if name not in checked}
            return _decided(
                kept, [str(o.insight) for o in applied if o.verb == verb and o.insight not in kept], revision
            )

        return replace(
            self,
            version=revision.version,
            insights=insights,
            added=self.added + sum(operation.verb == "ADD" for operation in applied),
            worded={**self.worded, **dict.fromkeys(reworded, revision.version)} if reworded else self.worded,
            wordings={**self.wordings, **reworded} if reworded else self.wordings,
            changes=(*self.changes, *self._held(revision)) if revision.held else self.changes,
            resolved=_decided(self.resolved, [o.settles for o in revision.operations if o.settles], revision),
            vetoes={**_decided(self.vetoes, refused, revision), **dict.fromkeys(self._removed(revision, insights), 0)},
            aliases=_decided(self.aliases, merges, revision),
            dismissed=_decided(self.dismissed, pairs, revision),
            verified=(*self.verified, *tried) if tried else self.verified,
            turned_down=(*self.turned_down, revision) if revision.tested and revision.rejected else self.turned_down,
            flagged=marked(self.flagged, "FLAG"),
            suspended=marked(self.suspended, "SUSPEND"),
        )

    def _says(self, operation: Operation) -> bool:
        return (insight := self.find(operation.insight)) is not None and insight.lesson == operation.lesson

    def _text(self, insight_id: str | None) -> str:
        return insight.text if (insight := self.find(insight_id)) else ""

    def _texts(self, operation: Operation) -> frozenset[str]:
        return frozenset(i.text for i in self.insights if i.id in (operation.insight, operation.other))

    def _held(self, revision: Revision) -> Iterator[Change]:
        for number, operation in enumerate(revision.held, len(self.changes) + 1):
            origin = {"model": revision.model, "trajectories": revision.trajectories}
            yield Change(id=f"c{number}", operation=operation, target=self.find(operation.insight), **origin)

    def _removed(self, revision: Revision, insights: Sequence[Insight]) -> list[Veto]:
        if revision.source not in ("person", "audit") or all(o.delta >= 0 for o in revision.operations):
            return []
        accounted = {insight.id for insight in insights} | {operation.other for operation in revision.applied}
        return [Veto(insight.text, insight.id) for insight in self.insights if insight.id not in accounted]


def fold(insights: Sequence[Insight], revision: Revision) -> list[Insight]:
    """The list after a revision: pinned first, then by count, ties as they stood. An import keeps its order."""
    by_id = {insight.id: insight for insight in insights}
    for operation in revision.applied:
        assert operation.insight is not None
        old = by_id.get(operation.insight) or Insight(id=operation.insight, text="", count=0)
        by_id[old.id] = old.replace(
            **dict(operation.lesson) if operation.verb in WORDING else {},
            count=old.count + operation.delta,
            pinned={"PIN": True, "UNPIN": False}.get(operation.verb, old.pinned),
        )
    kept = [insight for insight in by_id.values() if insight.count > 0]
    if revision.order:
        places = {name: place for place, name in enumerate(revision.order)}
        return sorted(kept, key=lambda insight: places[insight.id])
    return sorted(kept, key=lambda i: (not i.pinned, 0 if revision.source == "import" else -i.count))


def _decided(decisions: Mapping[_Key, int], new: Sequence[_Key], revision: Revision) -> Mapping[_Key, int]:
    if not new and revision.undoes is None:
        return decisions
    kept = {key: version for key, version in decisions.items() if version != revision.undoes}
    return kept | dict.fromkeys(new, revision.version)
