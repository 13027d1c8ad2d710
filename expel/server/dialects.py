"""The three APIs that the proxy speaks: where each keeps the conversation, the guidance and the reply."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from expel.core.errors import InputError
from expel.guidance.exchanges import Exchange, History, Message
from expel.messages.chat_logs import tools_of
from expel.messages.formats import events
from expel.server.streams import StreamedCompletion, StreamedMessage, StreamedReply, StreamedResponse

log = logging.getLogger(__name__)

Body = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    path: str
    messages_field: str
    system_field: str | None
    """None if the system prompt is among the messages."""
    text_type: str
    reply_of: Callable[[Body], list[Any]]
    stream: Callable[[], StreamedReply]
    keeps_history: bool = False

    def exchange(self, request: Body) -> Exchange | None:
        """None if the messages are for the upstream to refuse."""
        listed, follows = self._messages(request), _follows(request) if self.keeps_history else ""
        if not (isinstance(listed, list) and (listed or follows) and all(isinstance(one, dict) for one in listed)):
            return None
        system = self.system_field and request.get(self.system_field)
        return Exchange(
            History(list(map(_message, listed)), follows),
            events([{"role": "system", "content": system}] if system else []),
            tools_of(request.get("tools")),
            request.get("user") or request.get("safety_identifier") or request.get("metadata"),
            kept=self.keeps_history and request.get("store") is not False,
        )

    def reply(self, body: Body) -> list[Message]:
        return list(map(_message, self.reply_of(body)))

    def guided(self, request: Body, additions: Mapping[int | None, str]) -> Body:
        """With each text at the end of the message of that number, or under None of the system prompt."""
        messages = [
            extended
            for number, message in enumerate(self._messages(request))
            for extended in (self._extended(message, additions[number]) if number in additions else [message])
        ]
        if opening := additions.get(None):
            if self.system_field:
                request = request | {self.system_field: _after(request.get(self.system_field), opening)}
            else:
                messages = _with_system(messages, opening)
        if not isinstance(own := request.get(self.messages_field), list):
            return request | {self.messages_field: messages[0]["content"]} if isinstance(own, str) else request
        return request | {self.messages_field: messages}

    def _messages(self, request: Body) -> Any:
        listed = request.get(self.messages_field)
        return [{"role": "user", "content": listed}] if isinstance(listed, str) else listed or []

    def _extended(self, message: Body, text: str) -> list[Body]:
        """A client may send one message as text now and as a list of one block later, and both must come out alike."""
        content = message.get(name := "content" if "role" in message else "output")
        if isinstance(content, str):
            return [message | {name: f"{content}\n\n{text}"}]
        if not isinstance(content, list):
            return [message, {"role": "user", "content": text}]
        if content and isinstance(last := content[-1], dict) and isinstance(last.get("text"), str):
            return [message | {name: [*content[:-1], last | {"text": f"{last['text']}\n\n{text}"}]}]
        return [message | {name: [*content, {"type": self.text_type, "text": text}]}]


def names(request: Body, reply: Body) -> list[str]:
    """The ids that a later request may follow."""
    own = [str(reply["id"])] if reply.get("object") == "response" and reply.get("id") else []
    return own + [_follows(request)] * bool(request.get("conversation"))


def _follows(request: Body) -> str:
    conversation = request.get("conversation")
    named = conversation.get("id") if isinstance(conversation, dict) else conversation
    return str(request.get("previous_response_id") or named or "")


def _message(message: Body) -> Message:
    """One that cannot be read must not cost a conversation the guidance that it has."""
    try:
        return Message(events([message]), _signature(message))
    except InputError as error:
        log.warning("A message was forwarded, but not recorded. %s", error)
        return Message(())


def _signature(message: Body) -> str:
    """Of Anthropic's thinking block, or the id of an item that the Responses API gave."""
    if message.get("role", "assistant") != "assistant":
        return ""
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    signed = (block.get("signature") or block.get("data") for block in blocks if isinstance(block, dict))
    return str(next(filter(None, signed), None) or message.get("id") or message.get("encrypted_content") or "")


def _after(system: Any, guidance: str) -> Any:
    """In a block of its own, so that a provider's cache of the system prompt serves every conversation."""
    if isinstance(system, list):
        return [*system, {"type": "text", "text": guidance}]
    return f"{system}\n\n{guidance}" if system else guidance


def _with_system(messages: list[Body], guidance: str) -> list[Body]:
    """It joins the system message if there is one, since many chat templates allow no second."""
    first, *rest = messages
    if first.get("role") in ("system", "developer") and isinstance(first.get("content"), str | list):
        return [first | {"content": _after(first["content"], guidance)}, *rest]
    return [{"role": "system", "content": guidance}, first, *rest]


CHAT = Dialect(
    "chat/completions", "messages", None, "text", lambda reply: [reply["choices"][0]["message"]], StreamedCompletion
)
RESPONSES = Dialect(
    "responses", "input", "instructions", "input_text", lambda reply: reply["output"], StreamedResponse, True
)
MESSAGES = Dialect(
    "messages",
    "messages",
    "system",
    "text",
    lambda reply: [{"role": "assistant", "content": reply["content"]}],
    StreamedMessage,
)
BY_PATH = {dialect.path: dialect for dialect in (CHAT, RESPONSES, MESSAGES)}
