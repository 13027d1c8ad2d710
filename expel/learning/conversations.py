"""A proxied conversation: one trajectory that grows with it, and one version of the list for all its turns.

The protocols have no conversation id that a client must send. But a request either repeats the one before and its
reply, or names the response that it goes on from. We keep digests of these.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from uuid import uuid4

from expel.core import limits
from expel.core.chat_logs import asked_in, events_of, task_and_attempt
from expel.core.errors import InputError
from expel.core.guidance import Guidance
from expel.core.message_formats import Event, comparable
from expel.core.protocols import Pool, Turns
from expel.core.records import Task, Trajectory, Turn
from expel.core.text import digest
from expel.insights.log import InsightLog
from expel.learning.recall import Recall

_REPLYING = ("assistant", "thought", "call")


@dataclass(frozen=True)
class Exchange:
    """One request, until its reply is known. At first it has no guidance, and starts a trajectory of its own."""

    events: Sequence[Event]
    tools: str = ""
    user: object = None
    follows: str = ""
    """The id of a response or a conversation whose history the provider keeps, and `events` therefore lacks."""
    trajectory: str = field(default_factory=lambda: digest(uuid4().hex))
    guidance: Guidance = field(default_factory=Guidance)
    version: int = 0
    continues: Turn | None = None

    @property
    def caller(self) -> str:
        """Tells apart conversations that are alike so far. It may change between turns, so it only breaks ties."""
        return digest(self.user, [event.text for event in self.events if event.kind == "system"])


@dataclass(frozen=True)
class Conversations:
    pool: Pool
    turns: Turns
    log: InsightLog
    recall: Callable[[int], Recall]
    """For a version of the list."""
    records: bool = True
    """False if there is only a release, and no store."""

    def guide(self, exchange: Exchange, hint: str = "") -> Exchange:
        """`hint` is the trajectory that the client believes it is continuing."""
        turn = self._turn_before(exchange, hint) if self.records else None
        if turn is None or (earlier := self.pool.find(turn.trajectory)) is None:
            return self._guided(exchange, self.log.state().version)
        if exchange.follows:
            exchange = replace(exchange, events=[*events_of(earlier, turn.calls), *exchange.events])
        guided = self._guided(exchange, turn.version, earlier)
        # A turn that is asked again, or that follows the verdict, gets a trajectory of its own.
        return replace(guided, trajectory=earlier.id, continues=turn) if turn.open and not earlier.verdict else guided

    def finish(self, exchange: Exchange, reply: Sequence[Event], names: Sequence[str] = ()) -> None:
        """`names` are the ids by which a later request may follow this one."""
        if not exchange.events:
            raise InputError("Its messages could not be read.")
        instruction, attempt = task_and_attempt([*exchange.events, *reply])
        task, attempt = Task(instruction=instruction or "(no user message)"), attempt.replace(tools=exchange.tools)
        limits.check_size(len(attempt.model_dump_json()), limits.RECORD_BYTES, "The conversation")
        given, calls = exchange.guidance.given(), [event.call_id for event in reply if event.kind == "call"]
        with self.log.stored.transaction():
            if earlier := self.pool.find(exchange.trajectory):
                self.pool.extend(earlier.replace(task=task, attempt=attempt, given=given))
            elif exchange.continues is None:
                new = Trajectory(id=exchange.trajectory, task=task, attempt=attempt, verdict=None, given=given)
                self.pool.add(new, renumber=True)
            else:  # It was deleted while the model wrote.
                return
            for asked in (_digest(exchange.events), *map(digest, names)):
                self.turns.add(asked, _digest(reply), exchange.caller, exchange.trajectory, exchange.version, calls)

    def abandon(self, exchange: Exchange) -> None:
        """No reply came, so the client's next try is still the same turn."""
        if exchange.continues:
            self.turns.release(exchange.continues)

    def _turn_before(self, exchange: Exchange, hint: str) -> Turn | None:
        if exchange.follows:
            return self.turns.claim(digest(exchange.follows), "", exchange.caller, hint)
        said = exchange.events
        end = max((number + 1 for number, event in enumerate(said) if event.kind in _REPLYING), default=0)
        start = max((number + 1 for number in range(end) if said[number].kind not in _REPLYING), default=0)
        return self.turns.claim(_digest(said[:start]), _digest(said[start:end]), exchange.caller, hint) if end else None

    def _guided(self, exchange: Exchange, version: int, earlier: Trajectory | None = None) -> Exchange:
        """The examples stay while the agent works with its tools, and are found anew when the user has spoken."""
        task, recall = Task(instruction=asked_in(exchange.events)), self.recall(version)
        if not task.instruction:
            guidance = recall.guidance(task, examples=(), skills=())
        elif earlier and earlier.task.instruction == task.instruction:
            guidance = recall.guidance(task, examples=recall.by_id(earlier.given.examples))
        else:
            guidance = replace(recall, until=earlier.created if earlier else None).guidance(task)
        return replace(exchange, guidance=guidance, version=version)


def _digest(events: Sequence[Event]) -> str:
    return digest(comparable(events))
