"""What is sent to a chat model, and what comes back."""

import json
from typing import Any, Literal

from pydantic import Field

from expel.core.records import Data, Record, Text, Usage, only_if_given
from expel.core.text import estimate_tokens


class Function(Record):
    name: Text
    arguments: Text


class ToolCall(Record):
    id: str
    type: Literal["function"] = "function"
    function: Function
    extra_content: dict[str, Any] | None = only_if_given(None)
    """Gemini's signature of its thinking, which it wants back."""


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: Text
    tool_calls: tuple[ToolCall, ...] = only_if_given(())
    tool_call_id: str = only_if_given("")
    reasoning: Data = only_if_given({})
    """The `reasoning` of the reply that this message repeats."""
    image: str = Field("", exclude=True)
    """A data URL. The journal does not go by it, since no two screenshots are quite the same."""
    example: int = Field(0, exclude=True)
    """The number of the example that it belongs to, from 1. They are the first to go from a prompt that is too long."""

    def as_sent(self) -> dict[str, Any]:
        parts = [{"type": "text", "text": self.content}, {"type": "image_url", "image_url": {"url": self.image}}]
        return (
            self.model_dump(mode="json", exclude={"reasoning"})
            | self.reasoning
            | ({"content": parts} if self.image else {})
        )


class Request(Record):
    messages: tuple[Message, ...]
    choices: tuple[str, ...] = ()
    """If given, the reply should be `choice_reply` of one of them. A model enforces this if it can."""
    stop: tuple[str, ...] = ()
    """The reply is cut before the first of these."""
    enough_tokens: int = 512
    """Where a local model gives up. Endpoints are not told: a reasoning model would spend it on thinking."""
    tools: tuple[dict[str, Any], ...] = only_if_given(())
    """Functions that the model may call, in OpenAI's form."""
    reply_schema: dict[str, Any] | None = only_if_given(None)
    """A JSON schema that the reply is held to where the server can. The caller must accept plain text too."""
    may_shorten: bool = Field(True, exclude=True)
    """False if the caller knows better what to leave out of a prompt that is too long."""
    cut: bool = Field(False, exclude=True)
    """Whether the caller left out a part of the records that it shows. The user is told."""

    def showing(self, image: str) -> "Request":
        """With a picture in its last message, if there is one."""
        return self.replace(messages=(*self.messages[:-1], self.messages[-1].replace(image=image))) if image else self

    def continued(self, reply: str, told: str) -> "Request":
        """With the model's reply, and the user's next turn."""
        turns = (Message(role="assistant", content=reply or "."), Message(role="user", content=told))
        return self.replace(messages=(*self.messages, *turns))

    @property
    def estimated_tokens(self) -> int:
        return sum(estimate_tokens(message.content) for message in self.messages)


def ask(system: str, *turns: str, tokens: int = 512) -> Request:
    """The turns are the user's and the assistant's by turns, the user's first."""
    said = (Message(role="assistant" if number % 2 else "user", content=turn) for number, turn in enumerate(turns))
    return Request(messages=(Message(role="system", content=system), *said), enough_tokens=tokens)


def dialogue(text: str, tokens: int = 512) -> Request:
    """From a template whose first line of `---` ends the system message."""
    return ask(*text.split("\n---\n", 1), tokens=tokens)


class Reply(Record):
    text: Text
    finished: bool = True
    """False if a length limit cut the reply short."""
    usage: Usage
    shortened: bool = only_if_given(False)
    """Whether the prompt had to be."""
    tool_calls: tuple[ToolCall, ...] = only_if_given(())
    reasoning: Data = only_if_given({})
    """Fields that a provider wants back together with the tool calls, such as DeepSeek's `reasoning_content`."""
    cache_write_tokens: int = Field(0, exclude=True)
    """The part of the prompt that went into a cache, which can cost more."""


def estimate_usage(request: Request, text: str) -> Usage:
    """For a model that does not report its tokens."""
    return Usage(calls=1, prompt_tokens=request.estimated_tokens, completion_tokens=estimate_tokens(text))


CHOICE_FIELD = "answer"


def object_schema(**fields: dict[str, Any]) -> dict[str, Any]:
    """With every field required, as strict servers demand."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def choice_reply(choice: str) -> str:
    return json.dumps({CHOICE_FIELD: choice}, ensure_ascii=False)
