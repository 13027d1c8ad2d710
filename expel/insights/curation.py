"""The insight list, as a person reads and changes it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from expel.core.errors import InputError, StaleError
from expel.core.insights import Change, Difference, Insight, Lesson, Operation, Revision, Trigger, Verb
from expel.core.protocols import Pool, RunLog
from expel.core.text import canonical, one_line, some
from expel.insights import provenance, review, versions
from expel.insights.answer_leaks import leaked_task, particulars
from expel.insights.exports import Format, write_insights
from expel.insights.files import as_trigger, read_insights
from expel.insights.firing import Firing, firing
from expel.insights.log import InsightLog
from expel.insights.proposals import Proposal, parse
from expel.insights.state import State
from expel.insights.status import Flag, InsightStatus, RejectedCandidate, flags, rejected_candidates, statuses
from expel.insights.votes import DUPLICATE, NEW_COUNT, Voting, duplicate_of, judge, lesson_of, unworkable

log = logging.getLogger(__name__)

_SUSPECTS = 20
TriggerLike = Trigger | Mapping[str, str | Sequence[str]] | None


@dataclass(frozen=True)
class Insights:
    """Iterate for the list in prompt order. A change returns the insight as it then is: with count 0 if gone."""

    _log: InsightLog
    _pool: Pool
    _runs: RunLog
    _voting: Voting
    _tokens: int

    def __iter__(self) -> Iterator[Insight]:
        return iter(self._log.current())

    def __len__(self) -> int:
        return len(self._log.current())

    @property
    def version(self) -> int:
        """The number of the newest revision. Version 0 is the empty list."""
        return self._log.state().version

    def get(self, insight_id: str, *, removed: bool = False) -> Insight:
        """With `removed`, one that has left the list is found too."""
        if insight := self._log.state().find(insight_id):
            return insight
        if removed:
            return provenance.as_removed(insight_id, self.history(insight_id))
        raise provenance.unknown(insight_id)

    def overview(self) -> list[InsightStatus]:
        """The list, each insight with its evidence, its measured effect and its flags."""
        return statuses(self._log.state(), self._pool, self._runs, self._tokens)

    def status(self, insight_id: str) -> InsightStatus:
        """One insight as `overview` gives it, also if it has left the list."""
        wanted = [self.get(insight_id, removed=True)]
        return statuses(self._log.state(), self._pool, self._runs, self._tokens, wanted)[0]

    def firing(self, insight_id: str) -> Firing | None:
        """How often its trigger fires on the stored trajectories, and where. None if it has no trigger."""
        insight = self.get(insight_id, removed=True)
        return firing(insight.trigger, insight.part, self._pool.stream()) if insight.trigger else None

    def rejected(self) -> list[RejectedCandidate]:
        """The verified learner's candidates that were turned down, each with the reason, oldest first."""
        return rejected_candidates(self._log.state(), self._pool)

    def admit(self, version: int) -> Revision:
        """Takes the rejected candidate of this version anyway, with its evidence."""
        return review.admit(self._log, version)

    def history(self, insight_id: str | None = None, *, after: int = 0, limit: int = -1) -> list[Revision]:
        """Every operation, rejected and held ones too, oldest first. With an id, those on one insight.

        Each revision names the trajectories behind it. `after` is a version.
        """
        if insight_id is None:
            return self._log.stored.revisions(after, limit)
        found = [revision for revision in provenance.history(self._log.stored, insight_id) if revision.version > after]
        return found if limit < 0 else found[:limit]

    def add(self, text: str, *, pinned: bool = False, trigger: TriggerLike = None, part: str = "") -> Insight:
        """A pinned insight comes first, and a model can neither edit nor downvote it.

        With a `trigger`, such as `{"result": ["cannot be cancelled"]}`, it is given only when that fires. With a
        `part`, it is for that stage of a pipeline.
        """
        new = Insight(id="", count=NEW_COUNT, pinned=pinned, **dict(_lesson(text, trigger, part)))

        def decide(state: State) -> list[Operation]:
            _refuse_duplicate(new, state.insights)
            return _additions([new], state)

        with self._log.stored.transaction():
            return self.get(str(self._log.revise(decide, source="person").operations[0].insight))

    def edit(
        self, insight_id: str, text: str | None = None, *, trigger: TriggerLike = None, part: str | None = None
    ) -> Insight:
        """What is not given stays, and an empty `trigger` or `part` takes it away. A change counts as a vote."""
        with self._log.stored.transaction():
            before = self.get(insight_id)
            new = _lesson(before.text if text is None else text, trigger, part, before)
            if new == before.lesson:
                return before
            _refuse_duplicate(new, [insight for insight in self if insight.id != insight_id])
            return self._change(insight_id, "EDIT", 1, new)

    def upvote(self, insight_id: str) -> Insight:
        return self._change(insight_id, "UPVOTE", 1)

    def downvote(self, insight_id: str) -> Insight:
        return self._change(insight_id, "DOWNVOTE", -1)

    def remove(self, insight_id: str) -> Insight:
        """No model can bring it back. A person can, with `restore`, `undo`, `rollback` or `add`."""
        with self._log.stored.transaction():
            return self._change(insight_id, "DELETE", -self.get(insight_id).count)

    def pin(self, insight_id: str) -> Insight:
        return self._change(insight_id, "PIN")

    def unpin(self, insight_id: str) -> Insight:
        return self._change(insight_id, "UNPIN")

    @contextmanager
    def as_seen(self, version: int, *insight_ids: str) -> Iterator[None]:
        """Raises `StaleError` if one of these was reworded or removed after `version`. Inside, nobody else writes."""
        with self._log.stored.transaction():
            state = self._log.state()
            for insight_id in insight_ids:
                if insight_id in state.worded and not state.find(insight_id):
                    raise StaleError(f"Insight {insight_id} was removed meanwhile.")
                if state.worded.get(insight_id, 0) > version:
                    seen, now = self._log.at(version).find(insight_id), state.find(insight_id)
                    if not (seen and now and seen.lesson == now.lesson):
                        raise StaleError(f"Insight {insight_id} was reworded meanwhile.")
            yield

    def apply(self, lines: str) -> Revision:
        """Applies operation lines exactly as it would a model's reply."""
        return self._log.revise(
            lambda state: judge(parse(lines), state.insights, state, self._voting, self._leaked_task), source="file"
        )

    def diff(self, old: int, new: int | None = None) -> list[Difference]:
        """The insights that differ between two versions. `new` is by default the list as it stands."""
        after = self._log.state() if new is None else self._log.at(new)
        return versions.differences(self._log.at(old).insights, after.insights)

    def rollback(self, version: int) -> Revision:
        """Makes the list what it was at `version`. That is a new revision, so it can be rolled back in turn."""
        return versions.restore(self._log, self._log.at(version).insights, f"Back to version {version}.")

    def undo(self, version: int | None = None) -> Revision:
        """Takes back one revision, by default the last that changed anything, and keeps those after it."""
        return versions.undo(self._log, version)

    def restore(self, insight_id: str) -> Insight:
        """Brings back one insight that has left the list, with its count and in its place."""
        versions.bring_back(self._log, insight_id)
        return self.get(insight_id)

    def waiting(self) -> list[Change]:
        """The model's changes that are held for review, oldest first."""
        return review.waiting(self._log.state())

    def approve(self, *change_ids: str) -> list[Revision]:
        """A change that no longer fits the list is logged as rejected, with the reason."""
        return review.resolve(self._log, change_ids, approve=True)

    def reject(self, *change_ids: str) -> list[Revision]:
        """No model can propose a rejected text again."""
        return review.resolve(self._log, change_ids, approve=False)

    def flags(self) -> list[Flag]:
        """The pairs of insights that are likely conflicts or duplicates."""
        return flags(self._log.state())

    def merge(self, keep_id: str, other_id: str) -> Insight:
        """The kept insight gains the other's count, pin and history. Both must have the same trigger and part."""
        with self._log.stored.transaction():
            other = self._other(keep_id, other_id)
            if not other.is_due_like(self.get(keep_id)):
                raise InputError(
                    f"{keep_id} and {other_id} have different triggers or parts, so one cannot stand for the other. "
                    f"Edit them until they agree, or remove {other_id}."
                )
            operations = [
                Operation(verb="MERGE", insight=keep_id, other=other_id, delta=other.count),
                Operation(verb="DELETE", insight=other_id, delta=-other.count),
                *([Operation(verb="PIN", insight=keep_id)] if other.pinned else []),
            ]
            self._log.revise(lambda state: operations, source="person")
            return self.get(keep_id)

    def dismiss(self, first_id: str, second_id: str) -> Revision:
        """Says that two insights are fine together, which ends their flag."""
        with self._log.stored.transaction():
            operation = Operation(verb="DISMISS", insight=first_id, other=self._other(first_id, second_id).id)
            return self._log.revise(lambda state: [operation], source="person")

    def import_file(self, path: str | PathLike[str]) -> Revision:
        """Appends a JSON, CSV or Markdown list, keeping its counts and order. Texts already here are rejected."""
        new = read_insights(Path(path))
        return self._log.revise(lambda state: _additions(new, state), source="import")

    def export_file(self, path: str | PathLike[str], form: Format | None = None, *, replace: bool = False) -> int:
        """Writes the list, and returns how many insights that was. Without a `form`, the file's name decides.

        The form `block` updates its part of the file in place. No other replaces a file without `replace`.
        """
        listed = self.overview()
        if suspended := [insight.id for insight in listed if insight.suspended]:
            log.warning("Not exported, because all their sources were withdrawn: %s.", some(suspended, 12))
        return write_insights(
            [insight for insight in listed if not insight.suspended], Path(path), form, replace=replace
        )

    def _change(self, insight_id: str, verb: Verb, delta: int = 0, lesson: Lesson | None = None) -> Insight:
        with self._log.stored.transaction():
            before = self.get(insight_id)
            operation = Operation(verb=verb, insight=insight_id, delta=delta, **dict(lesson or ()))
            self._log.revise(lambda state: [operation], source="person")
            return self._log.state().find(insight_id) or before.replace(count=0)

    def _other(self, insight_id: str, other_id: str) -> Insight:
        if self.get(insight_id).id == other_id:
            raise InputError("Name two different insights.")
        return self.get(other_id)

    def _leaked_task(self, text: str) -> str | None:
        """Lines from a file come with no trajectories, so the pool is searched for what they name."""
        suspects = (t for item in particulars(text) for t in self._pool.select(containing=f'"{item}"', limit=_SUSPECTS))
        return leaked_task(text, suspects)


def _additions(new: Sequence[Insight], state: State) -> list[Operation]:
    known, new_ids, operations = list(state.insights), state.new_ids(), []
    for insight in new:
        if earlier := duplicate_of(insight, known):
            operations.append(Operation(verb="ADD", insight=earlier.id, rejected=DUPLICATE, **dict(insight.lesson)))
            continue
        known.append(insight.replace(id=next(new_ids)))
        operations.append(Operation(verb="ADD", insight=known[-1].id, delta=insight.count, **dict(insight.lesson)))
        if insight.pinned:
            operations.append(Operation(verb="PIN", insight=known[-1].id))
    return operations


def _lesson(text: str, trigger: TriggerLike, part: str | None, old: Insight | None = None) -> Lesson:
    if not canonical(text):
        raise InputError("An insight needs some text.")
    lesson = lesson_of(Proposal("EDIT", None, one_line(text), as_trigger(trigger, "The trigger"), part), old)
    if isinstance(trigger, Mapping) and trigger and not (old or lesson.trigger):
        raise InputError("Nothing was changed, because the trigger has no phrase.")
    if reason := unworkable(lesson, old):
        raise InputError(f"Nothing was changed, because {reason}.")
    return lesson


def _refuse_duplicate(lesson: Lesson, insights: Sequence[Insight]) -> None:
    if earlier := duplicate_of(lesson, insights):
        raise InputError(f"Insight {earlier.id} already says this. Upvote it instead.")
