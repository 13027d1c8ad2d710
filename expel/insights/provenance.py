"""Where an insight came from."""

from collections.abc import Sequence

from expel.core.errors import NotFound
from expel.core.insights import WORDING, Insight, Revision
from expel.core.protocols import Log


def history(log: Log, insight_id: str) -> list[Revision]:
    """The revisions on one insight and on those merged into it, narrowed to these operations, oldest first."""
    ids, found = [insight_id], dict[int, Revision]()
    for current in ids:
        about, undone = log.about(current), set[int | None]()
        found |= {revision.version: revision for revision in about}
        for revision in reversed(about):
            undone |= set() if revision.version in undone else {revision.undoes}
        for revision in (revision for revision in about if revision.version not in undone):
            merges = [o for o in revision.applied if o.verb == "MERGE" and o.insight == current]
            ids.extend(str(merge.other) for merge in merges if merge.other not in ids)
    if not found:
        raise unknown(insight_id)
    return [r.replace(operations=[o for o in r.operations if o.insight in ids]) for _, r in sorted(found.items())]


def sources(revisions: Sequence[Revision]) -> list[Revision]:
    """Those in which someone came up with the lesson: its ADD, and each later one that was merged into it."""
    return [
        revision
        for revision in revisions
        if any(o.verb == "ADD" and (o.repeats or not o.rejected) for o in revision.operations)
    ]


def as_removed(insight_id: str, revisions: Sequence[Revision]) -> Insight:
    """An insight that has left the list, with its last text."""
    texts = [o.lesson for r in revisions for o in r.applied if o.verb in WORDING and o.insight == insight_id]
    return Insight(id=insight_id, count=0, **dict(texts[-1]))


def unknown(insight_id: str) -> NotFound:
    return NotFound(f"The list has no insight {insight_id!r}. Ids look like i3; see `expel insights list`.")
