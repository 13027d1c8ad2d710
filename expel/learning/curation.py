"""The insight list, as a person reads and changes it."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from expel.core.errors import InputError
from expel.core.insights import Insight, Operation, Revision, Verb
from expel.core.text import canonical, one_line
from expel.learning.insight_files import read_insights
from expel.learning.ledger import Ledger
from expel.learning.proposals import parse
from expel.learning.votes import DUPLICATE, NEW_COUNT, Voting, judge


class Insights:
    """Iterate for the list in prompt order. A change returns the insight as it then is: with count 0 if gone."""

    def __init__(self, ledger: Ledger, voting: Voting) -> None:
        self._ledger = ledger
        self._voting = voting

    def __iter__(self) -> Iterator[Insight]:
        return iter(self._ledger.current())

    def __len__(self) -> int:
        return len(self._ledger.current())

    def get(self, insight_id: str) -> Insight:
        for insight in self:
            if insight.id == insight_id:
                return insight
        raise _unknown(insight_id)

    def history(self, insight_id: str | None = None) -> list[Revision]:
        """Every operation, rejected ones too, oldest first. With an id, those on one insight, even a removed one."""
        revisions = self._ledger.log.revisions()
        if insight_id is None:
            return revisions
        narrowed = (r.replace(operations=[o for o in r.operations if o.insight == insight_id]) for r in revisions)
        if history := [revision for revision in narrowed if revision.operations]:
            return history
        raise _unknown(insight_id)

    def add(self, text: str, *, pinned: bool = False) -> Insight:
        """A pinned insight comes first, and a model can neither edit nor downvote it."""
        new = Insight(id="", text=_tidy(text), count=NEW_COUNT, pinned=pinned)

        def decide(current: Sequence[Insight], new_ids: Iterator[str]) -> list[Operation]:
            _refuse_duplicate(new.text, current)
            return _additions([new], current, new_ids)

        return new.replace(id=self._ledger.revise(decide, source="person").operations[0].insight)

    def edit(self, insight_id: str, text: str) -> Insight:
        return self._change(insight_id, "EDIT", 1, _tidy(text))

    def upvote(self, insight_id: str) -> Insight:
        return self._change(insight_id, "UPVOTE", 1)

    def downvote(self, insight_id: str) -> Insight:
        return self._change(insight_id, "DOWNVOTE", -1)

    def remove(self, insight_id: str) -> Insight:
        return self._change(insight_id, "DELETE")

    def pin(self, insight_id: str) -> Insight:
        return self._change(insight_id, "PIN")

    def unpin(self, insight_id: str) -> Insight:
        return self._change(insight_id, "UNPIN")

    def apply(self, lines: str) -> Revision:
        """Applies operation lines exactly as it would a model's reply."""
        return self._ledger.revise(
            lambda current, new_ids: judge(parse(lines), current, current, new_ids, self._voting), source="person"
        )

    def import_file(self, path: str | PathLike[str]) -> Revision:
        """Appends a JSON or Markdown list, keeping its counts and order. Texts already here are rejected."""
        new = read_insights(Path(path))
        return self._ledger.revise(lambda current, new_ids: _additions(new, current, new_ids), source="import")

    def _change(self, insight_id: str, verb: Verb, delta: int = 0, text: str = "") -> Insight:
        with self._ledger.log.transaction():
            before = self.get(insight_id)
            _refuse_duplicate(text, [insight for insight in self if insight != before])
            operation = Operation(
                verb=verb, insight=insight_id, text=text, delta=-before.count if verb == "DELETE" else delta
            )
            self._ledger.revise(lambda current, new_ids: [operation], source="person")
        return next((insight for insight in self if insight.id == insight_id), before.replace(count=0))


def _additions(new: Sequence[Insight], current: Sequence[Insight], new_ids: Iterator[str]) -> list[Operation]:
    known = {canonical(insight.text) for insight in current}
    operations = []
    for insight in new:
        if canonical(insight.text) in known:
            operations.append(Operation(verb="ADD", text=insight.text, rejected=DUPLICATE))
            continue
        known.add(canonical(insight.text))
        operations.append(Operation(verb="ADD", insight=next(new_ids), text=insight.text, delta=insight.count))
        if insight.pinned:
            operations.append(Operation(verb="PIN", insight=operations[-1].insight))
    return operations


def _unknown(insight_id: str) -> InputError:
    return InputError(f"The list has no insight {insight_id!r}. Ids look like i3; see `expel insights list`.")


def _tidy(text: str) -> str:
    if not canonical(text):
        raise InputError("An insight needs some text.")
    return one_line(text)


def _refuse_duplicate(text: str, insights: Sequence[Insight]) -> None:
    for insight in insights:
        if canonical(insight.text) == canonical(text):
            raise InputError(f"Insight {insight.id} already says this. Upvote it instead.")
