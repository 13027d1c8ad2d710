"""A proxied conversation: one trajectory that grows with it, and guidance that is only ever added at its end.

A provider's cache, and a thinking block, hold only while all before them stays the same. So each text that we add is
noted before the request leaves, whatever becomes of the reply, and every later request gets it again.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

from expel.core import standing
from expel.core.errors import InputError
from expel.core.guidance import Delivery, Guidance
from expel.core.protocols import Pool
from expel.core.records import Given, Task, Trajectory
from expel.core.text import digest
from expel.core.turns import Insertion, ReplyKey, Turn
from expel.guidance.exchanges import Exchange, History, Message, events_in
from expel.guidance.recall import Recall
from expel.insights.log import InsightLog
from expel.io import limits
from expel.messages.chat_logs import asked_in, briefed, events_of, task_and_attempt
from expel.messages.formats import Event, comparable
from expel.messages.steps import with_arrivals

_SETS_OF_EXAMPLES = 4
"""None can be taken back, so a conversation gets at most so many times `k` examples."""
_TURNS_WITHOUT_A_STORE = 20
"""Only so many of the user's turns are guided there, since an unknown history costs a retrieval for each."""


class Turns(Protocol):
    def transaction(self) -> AbstractContextManager[None]: ...

    def find(self, asked: str, reply: ReplyKey, caller: str, hint: str, *, exactly: bool) -> Turn | None:
        """The turn with that request that is most alike. Unless `exactly`, its reply may have been another."""

    def after(self, parent: Turn, asked: Sequence[str]) -> Turn | None:
        """The latest that went on from `parent` with one of these requests."""

    def repeated(self, asked: str, caller: str, hint: str) -> Turn | None:
        """The turn with that request in the trajectory `hint`, or else the caller's latest, if it has just failed."""

    def claim(self, turn: Turn) -> bool:
        """Whether it has its whole reply, and no other request has gone on from it. Now one has."""

    def release(self, turn: Turn) -> None: ...

    def add(self, turn: Turn) -> Turn:
        """Returns it as it is stored: with its position, and its new insertions redacted."""

    def answer(self, turn: Turn, reply: ReplyKey, *, whole: bool) -> None: ...


@dataclass(frozen=True)
class Conversations:
    pool: Pool
    turns: Turns
    log: InsightLog
    recall: Callable[[int], Recall]
    """For a version of the list."""
    records: bool = True
    """False if there is only a release, and no store. The turns then last only as long as the process."""
    shared: bool = False
    """Whether a conversation may be an example for other callers without a person's approval."""

    def resume(self, exchange: Exchange, hint: str = "") -> Exchange:
        """With all that was added to its history. `hint` is the trajectory that the client believes it continues."""
        history = exchange.history
        with self.turns.transaction():
            parent, seen, latest = self._turn_before(exchange, hint)
            if parent is None:
                if first := self.turns.repeated(history.digests[history.asked], exchange.caller, hint):
                    return _as_sent(exchange, first, len(history.messages))
                return replace(exchange, version=self.log.state().version)
            claimed = latest and self.turns.claim(parent)
            again = self.turns.after(parent, history.digests[seen:])
        exchange = replace(_as_sent(exchange, parent, seen), parent=parent, continues=claimed)
        if history.follows:
            kept = [one.replace(place=None) if one.place else one for one in exchange.insertions]
            exchange = replace(exchange, insertions=kept)
        if again:
            exchange = _as_sent(exchange, again, history.digests.index(again.asked, seen))
        earlier = self.pool.find(parent.trajectory)
        if earlier and history.follows:
            exchange = replace(exchange, earlier=events_of(earlier, parent.calls, parent.events))
        # A turn that is asked again, or that follows the verdict, gets a trajectory of its own.
        goes_on = (claimed and not earlier.verdict) if earlier else self.pool.was_deleted(parent.trajectory)
        return replace(exchange, trajectory=parent.trajectory) if goes_on else exchange

    def guide(self, exchange: Exchange) -> Exchange:
        recall = self.recall(exchange.version)
        return self._at_steps(self._at_turns(exchange, recall), recall)

    def _at_steps(self, exchange: Exchange, recall: Recall) -> Exchange:
        """Adds what the new results call for. An insight that was removed or suspended since the start is left out."""
        if not any(one.trigger for one in (*recall.insights, *(recall.base.insights if recall.base else ()))):
            return exchange
        history, insertions, state = exchange.history, list(exchange.insertions), self.log.state()
        gone = state.worded.keys() - {one.id for one in state.served()} if self.records else set()
        given: list[Delivery] = []

        @cache
        def waiting(instruction: str) -> Guidance:
            guidance = recall.guidance(Task(instruction=instruction), examples=(), skills=())
            live = [one for one in guidance.triggered if one.id not in gone]
            return guidance.replace(triggered=live, on_arrival=given.append)

        ends = [end for _, end in history.runs(replies=False) if end > (exchange.seen or 0)]
        for end in ends[-1:] if self.records else ends:
            said = [*exchange.earlier, *history.events(0, end)]
            if note := waiting(asked_in(said)).for_step(said):
                insertions.append(Insertion(place=history.places[end], lessons=note, deliveries=given))
                given.clear()
        return replace(exchange, insertions=insertions)

    def _at_turns(self, exchange: Exchange, recall: Recall) -> Exchange:
        """A new conversation is guided in its system prompt. Where the user speaks again, what is new is added there.

        Without a store, each of the user's turns is guided as it was when it came, so that a restart changes nothing.
        """
        history, insertions = exchange.history, list(exchange.insertions)
        runs = history.runs(replies=False)
        spoken = [(start, end) for start, end in runs if asked_in(history.events(start, end))]
        spoken = spoken[-1:] if self.records else spoken[:_TURNS_WITHOUT_A_STORE]
        ends = [end for start, end in spoken if asked_in(history.events(max(start, exchange.seen or 0), end))]
        if exchange.seen is not None and not ends:
            return exchange
        began = exchange.parent and self.pool.find(exchange.parent.trajectory)
        recall = replace(recall, until=began.created if began else None)

        def due(end: int) -> Guidance:
            task = Task(instruction=asked_in([*exchange.earlier, *history.events(0, end)]) if end else "")
            guidance = recall.guidance(task) if task.instruction else recall.guidance(task, examples=(), skills=())
            return guidance.replace(examples=[one for one in guidance.examples if not self._withdrawn(one.id)])

        if exchange.seen is None:
            # A later request without its history could not tell us the task, so the opening must not depend on it.
            by_task = ends and (self.records or (not exchange.kept and ends[0] == runs[0][1]))
            insertions.append(_insertion(0, due(ends.pop(0) if by_task else 0)))
        for end in ends:
            given = _given(insertions)
            if (room := _SETS_OF_EXAMPLES * recall.k - len(given.examples)) <= 0 and recall.k:
                break
            insertions.append(_insertion(history.places[end], _beyond(given, due(end), max(0, room))))
        return replace(exchange, insertions=insertions)

    def note(self, exchange: Exchange) -> Exchange:
        """As it is to be sent. What a person has withdrawn is left out, even though the provider has seen it."""
        history, parent = exchange.history, exchange.parent
        with self.turns.transaction():
            allowed = (
                one.without_examples() if any(map(self._withdrawn, one.given.examples)) else one
                for one in exchange.insertions
            )
            turn = self.turns.add(
                Turn(
                    asked=history.digests[history.asked],
                    caller=exchange.caller,
                    parent=parent.position if parent else None,
                    trajectory=exchange.trajectory,
                    version=exchange.version,
                    insertions=tuple(filter(str, allowed)),
                )
            )
        return replace(exchange, turn=turn, insertions=turn.insertions or ())

    def finish(self, exchange: Exchange, reply: Sequence[Message], names: Sequence[str] = ()) -> bool:
        """Whether the conversation is stored. `names` are the ids by which a later request may follow this one."""
        said = [*exchange.system, *exchange.earlier, *exchange.history.events(), *events_in(reply)]
        stored = None
        try:
            stored = self._record(exchange, said) if self.records else None
        finally:
            self._answer(exchange, reply, names, whole=True, events=len(events_of(stored)) if stored else None)
        return stored is not None

    def abandon(self, exchange: Exchange, reply: Sequence[Message] = (), names: Sequence[str] = ()) -> None:
        """No whole reply came. The client may try the same turn again, or go on from the part that it got."""
        if exchange.parent and exchange.continues:
            self.turns.release(exchange.parent)
        self._answer(exchange, reply, names, whole=False, events=None)

    def _record(self, exchange: Exchange, said: Sequence[Event]) -> Trajectory | None:
        instruction, attempt = task_and_attempt(said)
        task, given = Task(instruction=instruction or "(no user message)"), _given(exchange.insertions)
        delivered = [delivery for insertion in exchange.insertions for delivery in insertion.deliveries]
        attempt = with_arrivals(briefed(attempt, "", exchange.tools), delivered)
        given = given.along_with(attempt.arrivals)
        limits.check_size(len(attempt.model_dump_json()), limits.RECORD_BYTES, "The conversation")
        fields = {"task": task, "attempt": attempt, "given": given, "recorded": True, "unapproved": not self.shared}
        new = Trajectory.model_validate({"id": exchange.trajectory, "verdict": None, **fields})
        with self.log.stored.transaction():
            if self.pool.was_deleted(new.id):  # Its later turns repeat all that was deleted.
                return None
            if earlier := self.pool.find(new.id):
                self.pool.extend(earlier.replace(**fields))
            else:
                self.pool.add(new, renumber=True)
        return new

    def _answer(
        self, exchange: Exchange, reply: Sequence[Message], names: Sequence[str], *, whole: bool, events: int | None
    ) -> None:
        if exchange.turn is None:
            return
        history = exchange.history
        answer = History([*history.messages[history.asked :], *reply])
        known_as = answer.reply(*next(iter(answer.runs(replies=True)), (0, 0)))
        calls = [event.call_id for event in events_in(reply) if event.kind == "call"]
        turn = exchange.turn.replace(calls=calls, events=events)
        with self.turns.transaction():
            self.turns.answer(turn, known_as, whole=whole)
            for name in map(digest, names):
                self.turns.answer(self.turns.add(turn.replace(asked=name)), ReplyKey(words=name), whole=whole)
            if exchange.earlier:  # The client may yet send the whole history.
                repeated = turn.replace(asked=digest(comparable([*exchange.earlier, *history.events()])))
                self.turns.answer(self.turns.add(repeated), known_as, whole=whole)

    def _turn_before(self, exchange: Exchange, hint: str) -> tuple[Turn | None, int, bool]:
        """The last turn that the request repeats, how many messages that had, and whether no reply came after its own.

        A client may reword the reply that it answers. Any other must be the one that we saw.
        """
        history = exchange.history
        if history.follows:
            name = digest(history.follows)
            return self.turns.find(name, ReplyKey(words=name), "", "", exactly=False), 0, True
        runs = history.runs(replies=True)
        answered = max((start for start, _ in runs if start < history.asked), default=0)
        for start, end in reversed(runs):
            reply = history.reply(start, end)
            if turn := self.turns.find(history.digests[start], reply, exchange.caller, hint, exactly=start != answered):
                return turn, start, start >= answered
        return None, 0, False

    def _withdrawn(self, example: str) -> bool:
        """An example that has only been overtaken by newer work is no reason to change a history."""
        if (found := self.pool.find(example)) is None:
            return self.pool.was_deleted(example) or self._withdrawn_from_release(example)
        found = found.replace(retired=None) if found.retired == "redone" else found
        return found not in standing.valid_successes([found, *self.pool.contenders(found.task)])

    def _withdrawn_from_release(self, example: str) -> bool:
        """By the scope that builds on it. A release that cannot be read just now changes no history."""
        try:
            recall = self.recall(self.log.state().version)
        except InputError:
            return False
        shared = recall.base.pool.find(example) if recall.base else None
        return shared is not None and not recall.allowed([shared])


def _as_sent(exchange: Exchange, turn: Turn, seen: int) -> Exchange:
    known = turn.insertions is not None
    return replace(exchange, version=turn.version, insertions=turn.insertions or (), seen=seen if known else None)


def _insertion(place: int, guidance: Guidance) -> Insertion:
    lessons, examples = guidance.replace(examples=()), Guidance(examples=guidance.examples)
    return Insertion(place=place, lessons=str(lessons), examples=str(examples), given=guidance.given())


def _beyond(given: Given, guidance: Guidance, examples: int) -> Guidance:
    return guidance.replace(
        insights=[one for one in guidance.insights if one.id not in given.insights],
        skills=[one for one in guidance.skills if one.id not in given.skills],
        examples=[one for one in guidance.examples if one.id not in given.examples][:examples],
    )


def _given(insertions: Iterable[Insertion]) -> Given:
    each = [dict(insertion.given) for insertion in insertions]
    return Given(**{kind: tuple(name for given in each for name in given[kind]) for kind in Given.model_fields})
