"""One request of a proxied conversation, and the digests by which its history is recognised.

The protocols have no conversation id that a client must send. But a request either repeats the one before and its
reply, or names the response that it goes on from.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from uuid import uuid4

from expel.core.text import digest
from expel.core.turns import Insertion, ReplyKey, Turn
from expel.messages.formats import REPLYING, Event, comparable


@dataclass(frozen=True)
class Message:
    events: Sequence[Event]
    signature: str = ""
    """What the provider gave a reply to tell it from all others."""

    @cached_property
    def replies(self) -> bool:
        """A signature is enough, since a client may send a reply's id in place of the reply."""
        spoken = {event.kind for event in self.events} - {"system"}
        return not spoken.isdisjoint(REPLYING) if spoken else bool(self.signature)

    @cached_property
    def inputs(self) -> int:
        """How many turns of the user and results of tools it holds."""
        heard = (event.kind == "result" or (event.kind == "user" and bool(event.text)) for event in self.events)
        return 0 if self.replies else sum(heard)


@dataclass(frozen=True)
class History:
    """A request's messages. What may differ when they are sent again changes none of its digests or places."""

    messages: Sequence[Message] = ()
    follows: str = ""
    """The id of a response or a conversation whose history the provider keeps, and `messages` therefore lacks."""

    def events(self, start: int = 0, end: int | None = None) -> list[Event]:
        return events_in(self.messages[start:end])

    @cached_property
    def digests(self) -> list[str]:
        """Of no message, of the first, of the first two, and so on. Each is `digest` of a list, made in one pass."""
        hashed, separator, found = hashlib.sha256(f"{self.follows}[[".encode(errors="replace")), "", []
        for message in [Message(()), *self.messages]:
            for said in comparable(message.events):
                hashed.update(f"{separator}{json.dumps(said)}".encode())
                separator = ", "
            (closed := hashed.copy()).update(b"]]")
            found.append(closed.hexdigest()[:16])
        return found

    @cached_property
    def places(self) -> list[int]:
        """For the same starts of the history, the place of a text that is added at their end."""
        return [0, *accumulate(message.inputs for message in self.messages)]

    def runs(self, *, replies: bool) -> list[tuple[int, int]]:
        """Where each run of the model's messages starts and ends, or each run of the others."""
        spoken = [(number, one.replies) for number, one in enumerate(self.messages) if one.replies or one.inputs]
        runs = ([number for number, _ in run] for kind, run in groupby(spoken, lambda one: one[1]) if kind == replies)
        return [(run[0], run[-1] + 1) for run in runs]

    @cached_property
    def asked(self) -> int:
        """How many messages make the request: a reply that the model is to go on with is part of the answer."""
        return max((end for _, end in self.runs(replies=False)), default=0)

    def reply(self, start: int, end: int) -> ReplyKey:
        signature = next(filter(None, (message.signature for message in self.messages[start:end])), "")
        return ReplyKey(words=digest(comparable(self.events(start, end))), seal=signature and digest(signature))


@dataclass(frozen=True)
class Exchange:
    """One request, until its reply is known. At first it has no guidance, and starts a trajectory of its own."""

    history: History = History()
    system: Sequence[Event] = ()
    """What the request says beside its messages."""
    tools: str = ""
    user: object = None
    kept: bool = False
    """Whether the provider may keep the history, so that later requests come without it."""
    trajectory: str = field(default_factory=lambda: digest(uuid4().hex))
    version: int = 0
    insertions: Sequence[Insertion] = ()
    seen: int | None = None
    """How many of the messages the provider has had. None if the conversation is new to us."""
    earlier: Sequence[Event] = ()
    """The history that the provider keeps, as far as we recorded it."""
    parent: Turn | None = None
    continues: bool = False
    """Whether it has claimed its parent, which no other request can then go on from."""
    turn: Turn | None = None
    """Once it is noted."""

    @cached_property
    def caller(self) -> str:
        """Tells apart conversations that are alike so far. It may change between turns, so it only breaks ties."""
        opening = self.history.events(0, min((start for start, _ in self.history.runs(replies=True)), default=None))
        return digest(self.user, [event.text for event in (*self.system, *opening) if event.kind == "system"])

    def additions(self) -> dict[int | None, str]:
        """The texts to add, by the number of the message that they end. Under None is the system prompt's."""
        places, texts = self.history.places, dict[int | None, list[str]]()
        for insertion in self.insertions:
            if insertion.place is not None and insertion.place <= places[-1] and str(insertion):
                end = next(end for end, place in enumerate(places) if place >= insertion.place)
                texts.setdefault(end - 1 if end else None, []).append(str(insertion))
        return {number: "\n\n".join(listed) for number, listed in texts.items()}


def events_in(messages: Iterable[Message]) -> list[Event]:
    return [event for message in messages for event in message.events]
