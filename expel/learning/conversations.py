"""A proxied conversation: the same guidance at every turn, and one trajectory that grows with it.

The protocol has no conversation id, but each request repeats the one before and its reply. We keep digests of both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from expel.core.dialects import events
from expel.core.guidance import Guidance, without_guidance
from expel.core.insights import Insight
from expel.core.protocols import Pool, Turns
from expel.core.records import Given, Task, Trajectory, Turn
from expel.core.text import digest
from expel.learning.ledger import Ledger
from expel.learning.recall import Recall
from expel.tasks.logs import conversation_of


@dataclass(frozen=True)
class Exchange:
    """One request, until its reply is known."""

    trajectory: str
    messages: Sequence[Any]
    guidance: Guidance
    version: int
    continues: Turn | None = None


@dataclass(frozen=True)
class Conversations:
    pool: Pool
    turns: Turns
    ledger: Ledger
    recall: Callable[[Sequence[Insight]], Recall]

    def resume(self, messages: Sequence[Any]) -> Exchange | None:
        """None for a new conversation. A turn asked again, or one after the verdict, starts a trajectory of its own."""
        last = max((n for n, message in enumerate(messages) if message.get("role") == "assistant"), default=None)
        turn = None if last is None else self.turns.claim(_digest(messages[:last]), _digest([messages[last]]))
        if turn is None or (earlier := self.pool.find(turn.trajectory)) is None:
            return None
        listed = self.ledger.at(turn.version).insights
        guidance = Guidance(
            insights=tuple(insight for insight in listed if insight.id in earlier.given.insights),
            examples=tuple(self.recall(()).by_id(earlier.given.examples)),
        )
        if turn.open and earlier.verdict is None:
            return Exchange(earlier.id, messages, guidance, turn.version, turn)
        return Exchange(_new_id(), messages, guidance, turn.version)

    def begin(self, messages: Sequence[Any]) -> Exchange:
        state = self.ledger.state()
        recall = self.recall(state.insights)
        texts = (without_guidance(event.text).strip() for event in events(messages) if event.kind == "user")
        task = next(filter(None, texts), "")
        return Exchange(_new_id(), messages, recall.guidance(task) if task else recall.lessons, state.version)

    def unguided(self, messages: Sequence[Any]) -> Exchange:
        return Exchange(_new_id(), messages, Guidance(), 0)

    def finish(self, exchange: Exchange, reply: Any) -> None:
        instruction, attempt = conversation_of([*exchange.messages, reply])
        guidance = exchange.guidance
        given = Given(insights=[i.id for i in guidance.insights], examples=[e.id for e in guidance.examples])
        with self.ledger.log.transaction():
            if earlier := self.pool.find(exchange.trajectory):
                self.pool.amend(earlier.replace(attempt=attempt))
            elif exchange.continues is None:
                task = Task(instruction=instruction or "(no user message)")
                new = Trajectory(id=exchange.trajectory, task=task, attempt=attempt, verdict=None, given=given)
                self.pool.add(new, renumber=True)
            else:  # It was deleted while the model wrote.
                return
            self.turns.add(_digest(exchange.messages), _digest([reply]), exchange.trajectory, exchange.version)

    def abandon(self, exchange: Exchange) -> None:
        """No reply came, so the client's next try is still the same turn."""
        if exchange.continues:
            self.turns.release(exchange.continues)


@dataclass(frozen=True)
class Proxying:
    """What the proxy needs of an `Experience`."""

    conversations: Conversations
    upstream: str | None
    api_key: str | None = field(repr=False)


def _digest(messages: Sequence[Any]) -> str:
    """Without what clients change between turns: the system prompt, reasoning, and the layout of arguments."""
    said = [event for event in events(messages) if event.kind not in ("system", "thought")]
    return digest([(e.tool, e.call_id) if e.kind == "call" else e.text.strip() for e in said if e.text or e.tool])


def _new_id() -> str:
    return digest(uuid4().hex)
