"""What the proxy remembers of a conversation, so that it can send the provider the same again."""

from expel.core.guidance import Delivery
from expel.core.records import Given, Record, Text, only_if_given


class Insertion(Record):
    """A text that was added to a conversation. Every later request of it gets the same text in the same place."""

    place: int | None
    """It follows so many of the user's turns and tools' results, so 0 is the system prompt.

    None if it is in a history that the provider keeps.
    """
    lessons: Text = ""
    examples: Text = ""
    """The part that quotes trajectories, which goes when one of them is withdrawn."""
    given: Given = Given()
    deliveries: tuple[Delivery, ...] = only_if_given(())
    """If a step called for it."""

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.lessons, self.examples]))

    def without_examples(self) -> "Insertion":
        return self.replace(examples="", given=self.given.replace(examples=()))


class ReplyKey(Record):
    """How a reply is known when a later request repeats it."""

    words: str
    """A digest of what it said and called."""
    seal: str = ""
    """A digest of the provider's signature or id, which differs even between replies in the same words."""


class Turn(Record):
    """One forwarded request of a proxied conversation."""

    position: int = 0
    asked: str
    """A digest of the request, or of an id by which the provider continues it."""
    caller: str
    parent: int | None
    """The position of the turn that it went on from."""
    trajectory: str
    version: int
    """Of the insight list, when the conversation began."""
    insertions: tuple[Insertion, ...] | None
    """None if a store of format 5 or earlier recorded it."""
    calls: tuple[str, ...] = ()
    """The ids of the tool calls in its reply."""
    events: int | None = None
    """How much of the trajectory there was after it."""
