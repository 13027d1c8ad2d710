"""Two versions of the list: how they differ, and the logged way from one back to the other."""

from collections.abc import Collection, Iterator, Sequence

from expel.core.errors import InputError, StaleError
from expel.core.insights import Difference, Insight, Operation, Revision
from expel.learning.ledger import Ledger
from expel.learning.votes import twin


def differences(before: Sequence[Insight], after: Sequence[Insight]) -> list[Difference]:
    """In the order of `after`, and then what it lacks."""
    old, new = ({insight.id: insight for insight in insights} for insights in (before, after))
    return [Difference(id=n, before=old.get(n), after=new.get(n)) for n in new | old if old.get(n) != new.get(n)]


def restore(ledger: Ledger, wanted: Sequence[Insight], note: str, undoes: int | None = None) -> Revision:
    """Makes `wanted` the list, with its ids, counts, pins and order."""
    return ledger.revise(
        lambda state: [o for difference in differences(state.insights, wanted) for o in _operations(difference)],
        source="rollback",
        note=note,
        order=[insight.id for insight in wanted],
        undoes=undoes,
    )


def undo(ledger: Ledger, version: int) -> Revision:
    """Takes back one revision, and keeps those after it. Refuses if that would overwrite one of them."""
    with ledger.log.transaction():
        if version < 1:
            raise InputError("There is nothing to undo. Versions start at 1.")
        after, before, current = ledger.at(version).insights, ledger.at(version - 1).insights, ledger.current()
        if any(revision.undoes == version for revision in ledger.log.revisions(skip=version)):
            raise StaleError(f"Version {version} was already undone.")
        touched = {difference.id for difference in differences(before, after)}
        if since := touched & {difference.id for difference in differences(after, current)}:
            raise StaleError(f"Insight {min(since)} has changed since version {version}, so that cannot be undone.")
        return restore(ledger, _mixed(before, current, touched), f"Undid version {version}.", undoes=version)


def without_the_model(ledger: Ledger, since: int) -> list[Insight]:
    """The list at version `since`, but with every insight that a person has touched as it is now."""
    before, current = ledger.at(since).insights, ledger.current()
    by_people = [revision for revision in ledger.log.revisions(skip=since) if revision.source != "model"]
    touched = {operation.insight for revision in by_people for operation in revision.applied}
    return _mixed(before, current, {insight.id for insight in (*before, *current)} - touched)


def _mixed(before: Sequence[Insight], current: Sequence[Insight], reverted: Collection[str | None]) -> list[Insight]:
    """The current list, with some insights as they were before. One that would now be a duplicate stays away."""
    kept = [insight for insight in current if insight.id not in reverted]
    back = [insight for insight in before if insight.id in reverted and not twin(insight.text, kept)]
    if set(kept + back) == set(before):
        return list(before)
    return sorted(kept + back, key=lambda insight: (not insight.pinned, -insight.count))


def _operations(difference: Difference) -> Iterator[Operation]:
    absent = Insight(id=difference.id, text="", count=0)
    old, new = difference.before or absent, difference.after or absent
    if new is absent:
        yield Operation(verb="DELETE", insight=old.id, delta=-old.count)
        return
    if (old.text, old.count) != (new.text, new.count):
        yield Operation(verb="RESTORE", insight=new.id, text=new.text, delta=new.count - old.count)
    if old.pinned != new.pinned:
        yield Operation(verb="PIN" if new.pinned else "UNPIN", insight=new.id)
