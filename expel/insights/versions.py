"""Two versions of the list: how they differ, and the logged way from one back to the other."""

from collections.abc import Collection, Iterator, Sequence

from expel.core.errors import InputError, StaleError
from expel.core.insights import Difference, Insight, Operation, Revision
from expel.insights.log import InsightLog
from expel.insights.provenance import unknown
from expel.insights.state import State
from expel.insights.votes import duplicate_of


def differences(before: Sequence[Insight], after: Sequence[Insight]) -> list[Difference]:
    """In the order of `after`, and then what it lacks."""
    old, new = ({insight.id: insight for insight in insights} for insights in (before, after))
    return [Difference(id=n, before=old.get(n), after=new.get(n)) for n in new | old if old.get(n) != new.get(n)]


def restore(
    log: InsightLog, wanted: Sequence[Insight], note: str, marks: Sequence[Operation] = (), **origin: object
) -> Revision:
    """Makes `wanted` the list, with its ids, counts, pins and order."""
    return log.revise(
        lambda state: [*(o for one in differences(state.insights, wanted) for o in _operations(one)), *marks],
        **{"source": "rollback", "note": note, "order": [insight.id for insight in wanted], **origin},
    )


def undo(log: InsightLog, version: int | None) -> Revision:
    """Takes back one revision, and keeps those after it. Refuses if that would overwrite one of them."""
    with log.stored.transaction():
        version = _last_change(log) if version is None else version
        after, current = log.at(version).insights, log.current()
        if not version:
            raise InputError("There is nothing to undo.")
        revision, *later = log.stored.revisions(skip=version - 1)
        if not (revision.undoes or revision.has_effect):
            raise InputError(f"Version {version} changed nothing, so there is nothing to undo.")
        if any(other.undoes == version for other in later):
            raise StaleError(f"Version {version} was already undone.")
        before = log.at(version - 1).insights
        touched = {difference.id for difference in differences(before, after)}
        others = [insight for insight in current if insight.id not in touched]
        if since := touched & {difference.id for difference in differences(after, current)}:
            raise StaleError(f"Insight {min(since)} has changed since version {version}, so that cannot be undone.")
        if double := next(filter(None, (duplicate_of(i, others) for i in before if i.id in touched)), None):
            raise StaleError(f"Insight {double.id} now has the text that would come back. Remove or merge it first.")
        # What a person takes back of a model's work is vetoed, like any removal of theirs.
        source = "person" if revision.source in ("model", "file") else "rollback"
        wanted, marks = _mixed(before, current, touched), _lifted(log.at(version - 1), log.at(version))
        marks = [mark for mark in marks if not revision.undoes and mark.insight in touched]
        return restore(log, wanted, f"Undid version {version}.", marks, undoes=version, source=source)


def bring_back(log: InsightLog, insight_id: str) -> Revision:
    """Puts one insight back as it was just before it left, whatever else happened in that revision."""
    with log.stored.transaction():
        if log.state().find(insight_id):
            raise StaleError(f"Insight {insight_id} is already back on the list.")
        lowered = [
            r for r in log.stored.about(insight_id) for o in r.applied if o.insight == insight_id and o.delta < 0
        ]
        if not lowered:
            raise unknown(insight_id)
        before, current = log.at(lowered[-1].version - 1).insights, log.current()
        if double := next(filter(None, (duplicate_of(i, current) for i in before if i.id == insight_id)), None):
            raise StaleError(f"Insight {double.id} now has the text that would come back. Remove it first.")
        return restore(log, _mixed(before, current, {insight_id}), f"Brought back {insight_id}.")


def without_the_model(log: InsightLog, since: int) -> list[Insight]:
    """The list at version `since`, with all that people have done since. A vote does not make a new insight theirs."""
    before, state = log.at(since).insights, log.state()
    done = [o for revision in log.stored.revisions(skip=since) if revision.source != "model" for o in revision.applied]
    votes = [operation for operation in done if operation.verb in ("UPVOTE", "DOWNVOTE", "DISMISS", "FLAG", "SUSPEND")]
    theirs = {o.insight for o in done if o not in votes} | {veto.insight for veto in state.active_vetoes}
    voted = [i.replace(count=max(1, i.count + sum(o.delta for o in votes if o.insight == i.id))) for i in before]
    return _mixed(voted, state.insights, {insight.id for insight in (*before, *state.insights)} - theirs)


def _last_change(log: InsightLog) -> int:
    """Undos and what they undid are passed over, so that one undo after another goes further back."""
    revisions = log.stored.revisions()
    undone = {revision.undoes for revision in revisions}
    changes = (r for r in reversed(revisions) if r.has_effect and not r.undoes and r.version not in undone)
    return next((revision.version for revision in changes), 0)


def _mixed(before: Sequence[Insight], current: Sequence[Insight], reverted: Collection[str | None]) -> list[Insight]:
    """The current list, with some insights as they were before. One that would now be a duplicate stays away."""
    kept = [insight for insight in current if insight.id not in reverted]
    back = [insight for insight in before if insight.id in reverted and not duplicate_of(insight, kept)]
    if set(kept + back) == set(before):
        return list(before)
    for insight in back:
        ahead = {other.id for other in before[: before.index(insight)]}
        behind = (n for n, other in enumerate(kept) if _rank(other) == _rank(insight) and other.id not in ahead)
        kept.insert(next(behind, len(kept)), insight)
    return sorted(kept, key=_rank)


def _rank(insight: Insight) -> tuple[bool, int]:
    return not insight.pinned, -insight.count


def _lifted(before: State, after: State) -> list[Operation]:
    """The flags and suspensions that a person's confirmation ended."""
    flags = [Operation(verb="FLAG", insight=name) for name in before.flagged if name not in after.flagged]
    return flags + [Operation(verb="SUSPEND", insight=n) for n in before.suspended if n not in after.suspended]


def _operations(difference: Difference) -> Iterator[Operation]:
    absent = Insight(id=difference.id, text="", count=0)
    old, new = difference.before or absent, difference.after or absent
    if new is absent:
        yield Operation(verb="DELETE", insight=old.id, delta=-old.count)
        return
    if (old.lesson, old.count) != (new.lesson, new.count):
        yield Operation(verb="RESTORE", insight=new.id, delta=new.count - old.count, **dict(new.lesson))
    if old.pinned != new.pinned:
        yield Operation(verb="PIN" if new.pinned else "UNPIN", insight=new.id)
