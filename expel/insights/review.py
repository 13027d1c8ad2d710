"""A person's answer to the changes that were held."""

from collections.abc import Sequence

from expel.core.errors import InputError, StaleError
from expel.core.insights import WORDING, Change, Operation, Revision
from expel.insights.log import InsightLog
from expel.insights.state import State
from expel.insights.votes import NEW_COUNT, duplicate_of, objection, rejected


def waiting(state: State) -> list[Change]:
    return [one.replace(stale=objection(one.operation, one.target, state) or "") for one in state.waiting]


def admit(log: InsightLog, version: int) -> Revision:
    """Applies a wording that the verified learner turned down at this version, with its evidence."""
    with log.stored.transaction():
        found = [r for r in log.stored.revisions(max(0, version - 1), 1) if r.tested and r.version == version]
        if not (wordings := [o for revision in found for o in revision.rejected if o.verb in WORDING]):
            raise InputError(f"Version {version} holds no rejected wording.")
        state, adds = log.state(), wordings[0].verb == "ADD"
        target = None if adds else state.find(wordings[0].insight)
        if not (adds or target):
            raise StaleError(f"Insight {wordings[0].insight} is no longer on the list.")
        if double := duplicate_of(wordings[0], state.insights):
            raise StaleError(f"Insight {double.id} already says this.")
        name = target.id if target else next(state.new_ids())
        operation = wordings[0].replace(insight=name, rejected=None, held=None, delta=NEW_COUNT if adds else 1)
        origin = {"model": found[0].model, "trajectories": found[0].trajectories}
        return log.revise(lambda state: [operation], source="person", **origin)


def resolve(log: InsightLog, change_ids: Sequence[str], *, approve: bool) -> list[Revision]:
    """One revision for each change, which keeps the change's model and trajectories. All are logged, or none."""
    with log.stored.transaction():
        changes = [_waiting(log.state(), change_id) for change_id in dict.fromkeys(change_ids)]
        return [_resolve(log, change, approve) for change in changes]


def _waiting(state: State, change_id: str) -> Change:
    if change_id in state.resolved:
        raise StaleError(f"Change {change_id} was already approved or rejected.")
    for change in state.changes:
        if change.id == change_id:
            return change
    raise InputError(f"No change {change_id!r} waits for review. Ids look like c3; see `expel insights review`.")


def _resolve(log: InsightLog, change: Change, approve: bool) -> Revision:
    def decide(state: State) -> list[Operation]:
        operation = change.operation.replace(held=None, settles=change.id)
        if not approve:
            return [rejected(operation, "a person rejected it", state).replace(refused=True)]
        if reason := objection(operation, change.target, state):
            return [rejected(operation, reason, state)]
        return [operation.replace(insight=operation.insight or next(state.new_ids()))]

    note = f"{'Approved' if approve else 'Rejected'} {change.id}."
    return log.revise(decide, source="person", model=change.model, trajectories=change.trajectories, note=note)
