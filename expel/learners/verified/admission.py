"""Logs what came of a round's candidates, and tells the user."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

from expel.core.insights import Operation
from expel.insights.state import State
from expel.insights.votes import objection
from expel.learners.verified.candidates import Candidate, list_with, removal
from expel.learners.verified.proposing import NO_ROOM
from expel.learners.workspace import PROVISIONAL, Workspace


def admit(
    candidates: Sequence[Candidate], step: str, workspace: Workspace, ids: Mapping[str, str], *, tested: bool = True
) -> None:
    """One revision for each, so that a person can undo it alone. What a person changed meanwhile stands."""
    log, seen, review = workspace.services.log, workspace.state, workspace.services.voting.review

    def decide(operation: Operation, state: State) -> list[Operation]:
        if operation.rejected:
            return [operation]
        if reason := objection(operation, seen.find(operation.insight), state, tested=tested):
            return [operation.replace(rejected=reason, delta=0)]
        if held := operation.held or ("review is on" if review else None):
            return [operation.replace(held=held)]
        return [operation.replace(insight=operation.insight or freed.get(operation.described) or next(state.new_ids()))]

    if not candidates:
        return
    with log.stored.transaction():
        again = step != PROVISIONAL and any(revision.step == step for revision in workspace.revisions())
        freed, now = {} if again else _take_back(workspace), log.state()
        admitted = [one for one in candidates if one.open and not review]
        order = [freed.get(i.described, i.id) for i in (list_with(admitted, now) if admitted else ())]
        order = [*dict.fromkeys([*order, *(i.id for i in now.insights), *islice(now.new_ids(), len(admitted))])]
        decisions = [(partial(decide, one.operation), [ids[task.key] for task in one.tasks]) for one in candidates]
        note = f"Verified learner, run {workspace.run.id}, {step}."
        logged = workspace.commit(step, decisions, note=note, order=order, tested=True)
    for operation in (revision.operations[0] for revision in logged if not again):
        workspace.services.progress.announce(f"{step.capitalize()}: {_fate(operation)}")


def admit_for_now(candidates: Sequence[Candidate], workspace: Workspace, ids: Mapping[str, str]) -> None:
    """For a stopped round whose list has passed its first tests. The resumed round replaces these."""
    listed = {insight.text for insight in workspace.services.log.current()}
    is_new = {one.operation.text for one in candidates} - listed
    if is_new and not workspace.services.voting.review and all(one.operation.verb == "ADD" for one in candidates):
        admit(candidates, PROVISIONAL, workspace, ids)


def advice(candidates: Sequence[Candidate]) -> str:
    """How to go on with the failures that are left after this round, if it was the last."""
    if any(one.operation.rejected == NO_ROOM for one in candidates):
        return "The list is full. Raise --insight-tokens, or show each task a part of it with --insight-k."
    if any(one.open for one in candidates):
        return "The last round still helped. Run the command again, or raise --rounds."
    return "No fix was found for them. Try a stronger --insight-model."


def _take_back(workspace: Workspace) -> dict[str, str]:
    """Removes this run's provisional insights that no person has taken over. Gives their ids by their texts."""
    state = workspace.services.log.state()
    latest = {o.insight: r.step for r in workspace.revisions(provisional_too=True) for o in r.applied}
    doomed = [i for i in state.insights if latest.get(i.id) == PROVISIONAL and state.learner_owns(i)]
    if doomed:
        origin = {"note": "The stopped round was finished.", "order": [i.id for i in state.insights]}
        workspace.commit(PROVISIONAL, [(lambda state: list(map(removal, doomed)), ())], **origin)
    return {insight.described: insight.id for insight in doomed}


def _fate(operation: Operation) -> str:
    text = f"remove {operation.insight}" if operation.verb == "DELETE" else operation.described
    if operation.rejected:
        return f"rejected, because {operation.rejected}: {text}"
    if operation.held:
        return f"held for review, because {operation.held}: {text}"
    if operation.evidence and operation.verb == "ADD" and not operation.evidence.fixed:
        return f"admitted with its list, since no runs were left to try that without it: {text}"
    return f"admitted ({operation.evidence}): {text}" if operation.evidence else f"admitted: {text}"
