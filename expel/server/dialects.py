"""The three APIs that the proxy speaks: where each keeps the conversation, the guidance and the reply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from expel.server.streams import StreamedCompletion, StreamedMessage, StreamedReply, StreamedResponse

Body = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    path: str
    messages: Callable[[Body], Any]
    """A request's, with its system prompt among them."""
    guided: Callable[[Body, str], Body]
    reply: Callable[[Body], list[Any]]
    stream: Callable[[], StreamedReply]


def follows(request: Body) -> str:
    """In the Responses API, the id under which the provider keeps the conversation so far."""
    conversation = request.get("conversation")
    named = conversation.get("id") if isinstance(conversation, dict) else conversation
    return str(request.get("previous_response_id") or named or "")


def names(request: Body, reply: Body) -> list[str]:
    """The ids that a later request may follow."""
    own = [str(reply["id"])] if reply.get("object") == "response" and reply.get("id") else []
    return own + [follows(request)] * bool(request.get("conversation"))


def _joined(content: Any, guidance: str) -> Any:
    """After what is there, so that a provider's cache of that stays valid."""
    if isinstance(content, list):
        return [*content, {"type": "text", "text": guidance}]
    return f"{content}\n\n{guidance}" if content else guidance


def _guided_chat(request: Body, guidance: str) -> Body:
    """It joins the system message if there is one, since many chat templates allow no second."""
    first, *rest = request["messages"]
    if first.get("role") in ("system", "developer") and isinstance(first.get("content"), str | list):
        return request | {"messages": [first | {"content": _joined(first["content"], guidance)}, *rest]}
    return request | {"messages": [{"role": "system", "content": guidance}, first, *rest]}


def _beside(system: Any, messages: Any) -> Any:
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return [{"role": "system", "content": system}, *messages] if system and isinstance(messages, list) else messages


CHAT = Dialect(
    "chat/completions",
    lambda request: request.get("messages"),
    _guided_chat,
    lambda reply: [reply["choices"][0]["message"]],
    StreamedCompletion,
)
RESPONSES = Dialect(
    "responses",
    lambda request: _beside(request.get("instructions"), request.get("input")),
    lambda request, guidance: request | {"instructions": _joined(request.get("instructions"), guidance)},
    lambda reply: reply["output"],
    StreamedResponse,
)
MESSAGES = Dialect(
    "messages",
    lambda request: _beside(request.get("system"), request.get("messages")),
    lambda request, guidance: request | {"system": _joined(request.get("system"), guidance)},
    lambda reply: [{"role": "assistant", "content": reply["content"]}],
    StreamedMessage,
)
