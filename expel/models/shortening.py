"""Makes a prompt fit a window whose size we do not know."""

from expel.core.chat import Message, Request
from expel.core.text import estimate_tokens
from expel.messages.excerpts import shorten

_KEPT = 0.6
_SHORTEST_MESSAGE = 64
"""In tokens."""


def shortened(request: Request, *, cutting: bool) -> Request | None:
    """To about three fifths. Examples go first, the least similar first; then, if `cutting`, the longest messages.

    The instructions and the insights, in the system message, are cut last. None if there is nothing left to take.
    """
    messages, goal = list(request.messages), request.estimated_tokens * _KEPT
    while _size(messages) > goal and (numbers := [message.example for message in messages if message.example]):
        messages = [message for message in messages if message.example != numbers[0]]
    for spared in ("system", None):
        cap = max((estimate_tokens(message.content) for message in messages), default=0)
        while cutting and _size(messages) > goal and (cap := cap * 3 // 4) >= _SHORTEST_MESSAGE:
            messages = [m if m.role == spared else m.replace(content=shorten(m.content, cap)) for m in messages]
        if _size(messages) < request.estimated_tokens:
            return request.replace(messages=messages)
    return None


def _size(messages: list[Message]) -> int:
    return sum(estimate_tokens(message.content) for message in messages)
