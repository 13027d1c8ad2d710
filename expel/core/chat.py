"""What is sent to a chat model, and what comes back."""

import json
from typing import Literal

from expel.core.records import Record, Text, Usage
from expel.core.text import estimate_tokens


class Message(Record):
    role: Literal["system", "user", "assistant"]
    content: Text


class Request(Record):
    messages: tuple[Message, ...]
    choices: tuple[str, ...] = ()
    """If given, the reply should be `choice_reply` of one of them. A model enforces this if it can."""
    stop: tuple[str, ...] = ()
    """The reply is cut before the first of these."""
    enough_tokens: int = 512
    """Where a local model gives up. Endpoints are not told: a reasoning model would spend it on thinking."""

    @property
    def estimated_tokens(self) -> int:
        return sum(estimate_tokens(message.content) for message in self.messages)


class Reply(Record):
    text: Text
    finished: bool = True
    """False if a length limit or a filter cut the reply short."""
    usage: Usage


def estimate_usage(request: Request, text: str) -> Usage:
    """For a model that does not report its tokens."""
    return Usage(calls=1, prompt_tokens=request.estimated_tokens, completion_tokens=estimate_tokens(text))


CHOICE_FIELD = "answer"


def choice_reply(choice: str) -> str:
    return json.dumps({CHOICE_FIELD: choice}, ensure_ascii=False)
