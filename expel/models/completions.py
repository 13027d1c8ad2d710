"""The shape of a usable chat completion. The SDK checks nothing, and HTTP 200 can carry anything."""

import json
import re
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from expel.core.chat import Function, Reply, Request, ToolCall, estimate_usage
from expel.core.records import Usage
from expel.messages.formats import text_of

_FAILED_FINISHES = {"error": 502, "abort": 503, "insufficient_system_resource": 503, "content_filter": 400}
"""Each with the status that it amounts to."""
_ECHOED = {"reasoning_content", "reasoning_details"}


class Failed(Exception):
    """An error that came with HTTP 200."""

    def __init__(self, status: int, body: str) -> None:
        self.status, self.body = status, body


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Function
    extra_content: dict[str, Any] | None = None


class _Message(BaseModel):
    tool_calls: list[_ToolCall] | None = None
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Any] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None

    @property
    def cut_short(self) -> bool:
        return self.finish_reason == "length"

    @property
    def text(self) -> str:
        content = self.message.content
        if isinstance(content, list):
            return "".join(part.text for part in content if part.type == "text")
        return content or self.message.refusal or ""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.message.content is None and not (self.message.refusal or self.message.tool_calls or self.cut_short):
            raise ValueError("the content is null, with no reason given")
        return self


class _PromptDetails(BaseModel):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None

    @property
    def tokens_read(self) -> int:
        """Of the prompt, or 0 if the server does not say. Some leave out the tokens that a cache served."""
        usage = self.usage or _Usage()
        read, cached = usage.prompt_tokens or 0, (usage.prompt_tokens_details or _PromptDetails()).cached_tokens or 0
        return read + cached if cached > read else read

    def to_reply(self, request: Request) -> Reply:
        """Token counts that the server leaves out are estimated, so that limits still hold."""
        choice, reported = self.choices[0], self.usage or _Usage()
        estimate, details = estimate_usage(request, choice.text), reported.prompt_tokens_details or _PromptDetails()
        # Gemini counts thinking in the total alone, and bills it as output.
        billed = (reported.total_tokens or 0) - reported.prompt_tokens if reported.prompt_tokens else 0
        usage = Usage(
            calls=1,
            prompt_tokens=reported.prompt_tokens or estimate.prompt_tokens,
            completion_tokens=max(reported.completion_tokens or 0, billed) or estimate.completion_tokens,
            cached_tokens=details.cached_tokens or reported.prompt_cache_hit_tokens or 0,
        )
        calls = tuple(
            ToolCall(
                id=call.id or f"call_{n}",
                function=Function(name=call.function.name, arguments=text_of(call.function.arguments)),
                extra_content=call.extra_content,
            )
            for n, call in enumerate([] if choice.cut_short else choice.message.tool_calls or [])
        )
        return Reply(
            text=choice.text,
            finished=not choice.cut_short,
            usage=usage,
            tool_calls=calls,
            reasoning=choice.message.model_dump(include=_ECHOED, exclude_none=True) if calls else {},
            cache_write_tokens=details.cache_write_tokens or reported.cache_creation_input_tokens or 0,
        )


def read_completion(body: Any) -> Completion:
    """Raises `Failed` for an error in its place, or for a reply that the provider broke off."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        choices = body.get("choices")
        choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
        error, finish = body.get("error") or choice.get("error"), str(choice.get("finish_reason"))
        if error or finish in _FAILED_FINISHES:
            code = str(error.get("code")) if isinstance(error, dict) else ""
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else _FAILED_FINISHES.get(finish, 502)
            raise Failed(status, json.dumps({"error": error or {"message": f"The reply ended with {finish}."}}))
    return Completion.model_validate(body)
