"""ExpeL's arithmetic, as a pure function: `judge` makes operations of proposals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from expel.core.insights import WORDING, Insight, Lesson, Operation
from expel.core.text import canonical, one_line
from expel.insights.proposals import Proposal, asks_for_no_choice, is_fragment, is_placeholder
from expel.insights.similarity import relation, same
from expel.insights.state import State
from expel.triggers import matcher
from expel.triggers.phrases import NAME

NEW_COUNT = 2
MAX_OPERATIONS = 4
PLACEHOLDER = "the text is a placeholder"
NO_TEXT = "there is no text"
FRAGMENT = "the text is a bare label or a fragment"
NO_CHOICE = "it asks for an answer that is none of the choices"
DUPLICATE = "the list already says this"
VETOED = "a person removed or rejected this text"
CHANGED = "the insight changed meanwhile"
UNTESTED = "the insight is verified, and this vote was not tested"
_UNREAD_OCCASION = re.compile(rf"[.!?] (\[(?:{'|'.join(matcher.KEYS)}|part)s?:.*\])$")


@dataclass(frozen=True)
class Voting:
    cap: int = 20
    """From this length the writer is asked to prune. An ADD is never refused for it."""
    constant_downvote: bool = False
    """The paper's -1 at any length. Its code, and our default, is -3 from `cap` + 5."""
    review: bool = False
    """Whether every operation waits for a person."""
    at_most: int = MAX_OPERATIONS
    """In one reply."""
    tested: bool = False
    """Whether operations are tried on tasks before they count. Only then may they change a verified insight."""

    def downvote(self, length: int) -> int:
        return -3 if length >= self.cap + 5 and not self.constant_downvote else -1


def judge(
    proposals: Sequence[Proposal],
    shown: Sequence[Insight],
    state: State,
    voting: Voting,
    leaked_task: Callable[[str], str | None] = lambda text: None,
    labels: Sequence[str] = (),
    choices: Sequence[str] = (),
) -> list[Operation]:
    """One operation for each proposal: applied, held for a person, or rejected, the last two with the reason.

    Numbers refer to `shown`, which may be only a part of the list, and out of date. `leaked_task` gives the id of a
    task whose answer a text gives away. `labels` are the tasks' choices and answers, none of which is an insight.
    If there are `choices`, an insight may not ask for another answer.
    """
    operations: list[Operation] = []
    accepted: list[Operation] = []
    new_ids = state.new_ids()
    for proposal in proposals:
        verb, target = proposal.verb, target_of(proposal, shown)
        lesson = lesson_of(proposal, target)
        unchanged = target and canonical(target.text) == canonical(lesson.text) and target.is_due_like(lesson)
        if verb == "EDIT" and unchanged:
            verb = "UPVOTE"
        operation = Operation(verb=verb, insight=target.id if target else None, **dict(lesson))
        fault = proposal.fault or _malformed(operation, target, accepted, voting.at_most, labels)
        fault = fault or (NO_CHOICE if verb in WORDING and asks_for_no_choice(proposal.text, choices) else None)
        fault = fault or (unworkable(lesson, target) if verb in WORDING else None)
        if reason := fault or objection(operation, target, state, tested=voting.tested):
            operations.append(rejected(operation, reason, state))
            continue
        if reason := _repeated(operation, accepted, state):
            operations.append(operation.replace(rejected=reason))
            continue
        delta = {"ADD": NEW_COUNT, "DOWNVOTE": voting.downvote(len(state.insights))}.get(verb, 1)
        held = _doubt(operation, state, leaked_task) or (None if voting.tested else _overruling(operation, state))
        held = held or ("review is on" if voting.review else None)
        insight = operation.insight or (None if held else next(new_ids))
        accepted.append(operation.replace(insight=insight, delta=delta, held=held))
        operations.append(accepted[-1])
    return operations


def lesson_of(proposal: Proposal, target: Insight | None) -> Lesson:
    old = target if target and proposal.verb == "EDIT" else Lesson()
    trigger = old.trigger if proposal.trigger is None else proposal.trigger
    part = old.part if proposal.part is None else one_line(proposal.part)
    return Lesson(text=proposal.text, trigger=trigger or None, part=part)


def unworkable(lesson: Lesson, old: Lesson | None = None) -> str | None:
    """`old` is the lesson that it replaces."""
    if unread := _UNREAD_OCCASION.search(lesson.text):
        return (
            f"the text ends in {unread[1]:.80}, which was not read as a trigger or a part. Give those apart from the "
            "text, or in a file as [result: 'one phrase' or 'another'; part: name]"
        )
    if old and old.trigger and not lesson.trigger and (name := NAME.search(lesson.text)) and name[0] in old.text:
        return f"the text has {name[0]}, which gets no value without a trigger"
    reason = None if lesson.trigger is None else matcher.fault(dict(lesson.trigger), lesson.text)
    return reason and f"the trigger cannot work: {reason}"


def reconciled(
    operations: Sequence[Operation], unseen: Sequence[Operation], state: State, voting: Voting
) -> list[Operation]:
    """Turns a clash with what the same wave did before, `unseen` by this writer, into the vote that it amounts to.

    To add what was just added is to agree with it. The first edit of an insight stands; a later one is logged as
    rejected, and counts as an upvote. A vote on the old wording goes to the new.
    """
    worded = {operation.insight for operation in unseen if operation.verb in WORDING and state.find(operation.insight)}
    voted = {operation.insight for operation in operations if not operation.rejected}
    merged: list[Operation] = []
    for operation in operations:
        clashes = operation.rejected in (DUPLICATE, CHANGED) and operation.insight in worded - voted
        if operation.verb in WORDING or not clashes:
            merged.append(operation)
        if clashes and len(voted) < voting.at_most:
            voted.add(operation.insight)
            verb, delta = (
                ("DOWNVOTE", voting.downvote(len(state.insights))) if operation.verb == "DOWNVOTE" else ("UPVOTE", 1)
            )
            merged.append(Operation.model_validate({"verb": verb, "insight": operation.insight, "delta": delta}))
    return merged


def objection(operation: Operation, target: Insight | None, state: State, *, tested: bool = True) -> str | None:
    """Why the list as it stands cannot take an operation that was written against `target`."""
    live, writes = state.find(operation.insight), operation.verb in WORDING
    objections = {
        CHANGED: target and (live is None or live.lesson != target.lesson),
        "the insight is pinned": live and live.pinned and operation.verb != "UPVOTE",
        UNTESTED: live and not tested and state.learner_owns(live),
        DUPLICATE: writes and state.duplicate_of(operation, other_than=live),
        VETOED: writes and any(same(veto.text, operation.text) for veto in state.active_vetoes),
    }
    return next((reason for reason, holds in objections.items() if holds), None)


def rejected(operation: Operation, reason: str, state: State) -> Operation:
    """An ADD that repeats an insight, on the list or removed, is filed in that insight's history."""
    listed = state.duplicate_of(operation)
    removed = next((veto.insight for veto in state.vetoes if same(veto.text, operation.text)), None)
    repeats = {DUPLICATE: listed and listed.id, VETOED: removed}.get(reason)
    return operation.replace(insight=operation.insight or repeats, rejected=reason, delta=0)


def duplicate_of(lesson: Lesson, insights: Sequence[Insight]) -> Insight | None:
    return next((insight for insight in insights if alike(insight, lesson)), None)


def alike(one: Lesson, other: Lesson) -> bool:
    """The same text with another trigger or part is another insight."""
    return same(one.text, other.text) and one.is_due_like(other)


def target_of(proposal: Proposal, shown: Sequence[Insight]) -> Insight | None:
    """Quoted text beats the number, which models often get wrong."""
    if proposal.verb == "ADD":
        return None
    numbered, quoted = dict(enumerate(shown, 1)).get(proposal.number or 0), canonical(proposal.text)
    saying = [insight for insight in shown if canonical(insight.text) == quoted]
    return saying[-1] if saying and numbered not in saying else numbered


def _malformed(
    operation: Operation, target: Insight | None, accepted: Sequence[Operation], at_most: int, labels: Sequence[str]
) -> str | None:
    faults = {
        f"a reply may hold {at_most} operations": len(accepted) >= at_most,
        PLACEHOLDER: is_placeholder(operation.text),
        NO_TEXT: operation.verb in WORDING and not operation.text,
        FRAGMENT: operation.verb in WORDING and is_fragment(operation.text, labels),
        "no insight has this number or text": operation.verb != "ADD" and target is None,
        "a second operation on one insight": target and any(o.insight == target.id for o in accepted),
    }
    return next((reason for reason, holds in faults.items() if holds), None)


def _repeated(operation: Operation, accepted: Sequence[Operation], state: State) -> str | None:
    earlier = {
        "the reply already says this": accepted,
        "this already waits for review": [change.operation for change in state.waiting],
    }
    for reason, others in earlier.items() if operation.verb in WORDING else ():
        if any(other.verb in WORDING and alike(other, operation) for other in others):
            return reason
    return None


def _overruling(operation: Operation, state: State) -> str | None:
    """To contradict a verified insight would undo it as surely as an edit."""
    for insight in state.insights if operation.verb in WORDING else ():
        clashes = relation(insight.text, operation.text) == "conflict" and insight.is_due_like(operation)
        if clashes and state.learner_owns(insight):
            return f"it is untested, and contradicts the verified insight {insight.id}"
    return None


def _doubt(operation: Operation, state: State, leaked_task: Callable[[str], str | None]) -> str | None:
    if operation.verb not in WORDING:
        return None
    if task := leaked_task(operation.described):
        return f"task-specific: it copies the answer or the user's words from task {task}"
    edited = state.find(operation.insight)
    for veto in state.active_vetoes:
        if relation(veto.text, operation.text) == "duplicate" and not (edited and relation(veto.text, edited.text)):
            return (
                f"it resembles {veto.insight or 'a text'}, which a person {'removed' if veto.insight else 'rejected'}"
            )
    return None
