"""ExpeL's arithmetic, as pure functions: `judge` makes operations of proposals, and `fold` applies them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from expel.core.insights import Insight, Operation, Revision
from expel.core.text import canonical
from expel.learning.proposals import Proposal, is_placeholder

NEW_COUNT = 2
MAX_OPERATIONS = 4
PLACEHOLDER = "the text is a placeholder"
NO_TEXT = "there is no text"
DUPLICATE = "the list already has this text"


@dataclass(frozen=True)
class Voting:
    cap: int = 20
    """From this length the writer is asked to prune. An ADD is never refused for it."""
    constant_downvote: bool = False
    """The paper's -1 at any length. Its code, and our default, is -3 from `cap` + 5."""

    def downvote(self, length: int) -> int:
        return -3 if length >= self.cap + 5 and not self.constant_downvote else -1


def judge(
    proposals: Sequence[Proposal],
    shown: Sequence[Insight],
    current: Sequence[Insight],
    new_ids: Iterator[str],
    voting: Voting,
) -> list[Operation]:
    """One operation for each proposal, accepted or with the reason why not.

    Numbers refer to `shown`. That differs from `current` if someone changed the list while the model wrote.
    """
    operations: list[Operation] = []
    accepted: list[Operation] = []
    for proposal in proposals:
        verb, target = proposal.verb, _target(proposal, shown)
        if verb == "EDIT" and target and canonical(target.text) == canonical(proposal.text):
            verb = "UPVOTE"
        operation = Operation(verb=verb, insight=target.id if target else None, text=proposal.text)
        if reason := _objection(operation, target, current, accepted):
            operations.append(operation.replace(rejected=reason))
            continue
        delta = {"ADD": NEW_COUNT, "DOWNVOTE": voting.downvote(len(shown))}.get(verb, 1)
        accepted.append(operation.replace(insight=operation.insight or next(new_ids), delta=delta))
        operations.append(accepted[-1])
    return operations


def fold(insights: Sequence[Insight], revision: Revision) -> list[Insight]:
    """The list after a revision: pinned first, then by count, ties as they stood. An import keeps its order."""
    by_id = {insight.id: insight for insight in insights}
    for operation in revision.applied:
        assert operation.insight is not None
        old = by_id.get(operation.insight) or Insight(id=operation.insight, text="", count=0)
        by_id[old.id] = old.replace(
            text=operation.text if operation.verb in ("ADD", "EDIT") else old.text,
            count=old.count + operation.delta,
            pinned={"PIN": True, "UNPIN": False}.get(operation.verb, old.pinned),
        )
    kept = [insight for insight in by_id.values() if insight.count > 0]
    return sorted(kept, key=lambda i: (not i.pinned, 0 if revision.source == "import" else -i.count))


def _target(proposal: Proposal, shown: Sequence[Insight]) -> Insight | None:
    """Quoted text beats the number, which models often get wrong."""
    if proposal.verb == "ADD":
        return None
    by_text = {canonical(insight.text): insight for insight in shown}
    return by_text.get(canonical(proposal.text)) or dict(enumerate(shown, 1)).get(proposal.number or 0)


def _objection(
    operation: Operation, target: Insight | None, current: Sequence[Insight], accepted: Sequence[Operation]
) -> str | None:
    verb, writes = operation.verb, operation.verb in ("ADD", "EDIT")
    live = next((insight for insight in current if insight.id == operation.insight), None)
    texts = [insight.text for insight in current] + [o.text for o in accepted if o.verb in ("ADD", "EDIT")]
    objections = {
        f"a reply may hold {MAX_OPERATIONS} operations": len(accepted) >= MAX_OPERATIONS,
        PLACEHOLDER: is_placeholder(operation.text),
        NO_TEXT: writes and not operation.text,
        "no insight has this number or text": verb != "ADD" and target is None,
        "the insight changed meanwhile": target and (live is None or live.text != target.text),
        "the insight is pinned": live and live.pinned and verb != "UPVOTE",
        "a second operation on one insight": target and any(o.insight == target.id for o in accepted),
        DUPLICATE: writes and canonical(operation.text) in map(canonical, texts),
    }
    return next((reason for reason, holds in objections.items() if holds), None)
