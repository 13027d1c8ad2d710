"""Reads the message histories of other libraries into one form.

Known are OpenAI's chat messages and response items (and so its Agents SDK), Anthropic's messages, Pydantic AI's,
LangChain's, ShareGPT's and OpenTelemetry's. They are told apart by shape, so none of those libraries is imported.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal

from pydantic import BaseModel

from expel.core.errors import InputError


@dataclass(frozen=True)
class Event:
    kind: Literal["system", "user", "assistant", "thought", "call", "result"]
    text: str
    """For a call, its arguments."""
    tool: str = ""
    call_id: str = ""


_SPEAKERS: dict[str, Literal["system", "user", "assistant", "result"]] = {
    **dict.fromkeys(["system", "developer", "system-prompt"], "system"),
    **dict.fromkeys(["user", "human", "customer", "request", "user-prompt", "retry-prompt"], "user"),
    **dict.fromkeys(["assistant", "ai", "gpt", "bot", "agent", "model", "response"], "assistant"),
    **dict.fromkeys(["tool", "function"], "result"),
}
_CALLS = ("_call", "-call", "tool_use")
_RESULTS = ("_output", "tool_result", "-return", "call_response")
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
_TEXT_FIELDS = ("text", "content", "refusal", "thinking", "reasoning", "summary")
_MEDIUM = re.compile(r"(?:input_|output_)?(image|audio|video|file|document|blob|uri|binary)(?:[_-]url)?")
_PAYLOADS = {"source", "image_url", "input_audio", "file", "file_id", "file_data", "data", "base64", "uri", "modality"}
_ENCRYPTED = ("encrypted_content", "encrypted_index", "encrypted_stdout")
_TEXT_KINDS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", *_THOUGHTS)


def history(value: Any) -> list[Any] | None:
    """The messages of a framework's result, or of a list of them. None if it is neither."""
    for method in ("to_input_list", "all_messages"):
        if callable(getattr(value, method, None)):
            return list(getattr(value, method)())
    if isinstance(fields := plain(value), Mapping):
        if isinstance(fields.get("messages"), list | tuple):
            return list(fields["messages"])
        value = (
            [plain(choice).get("message") for choice in fields["choices"][:1]] if _is_completion(fields) else [value]
        )
    return list(value) if isinstance(value, list | tuple) and any(map(is_message, value)) else None


def events(messages: Sequence[Any]) -> list[Event]:
    return [event for number, message in enumerate(messages, 1) for event in _events(plain(message), number)]


def plain(value: Any) -> Any:
    """A model or a dataclass as a mapping, one level deep."""
    return dict(value) if isinstance(value, BaseModel) else vars(value) if is_dataclass(value) else value


def text_of(content: Any) -> str:
    """Text as it is, parts joined, media by their kind alone, and other data as JSON."""
    content = plain(content)
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list | tuple) and all(isinstance(part, str) or _is_part(plain(part)) for part in content):
        return "\n".join(filter(None, map(text_of, content)))
    if _is_part(content):
        medium = _MEDIUM.fullmatch(_kind(content))
        return f"[{medium[1]}]" if medium else text_of(next(filter(None, map(content.get, _TEXT_FIELDS)), ""))
    return as_text(_readable(content))


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda v: str(v) if plain(v) is v else plain(v))


def comparable(conversation: Sequence[Event]) -> list[object]:
    """Without what may differ when a history is sent again: the system prompt, reasoning, the layout of arguments."""
    said = (event for event in conversation if event.kind not in ("system", "thought"))
    return [(e.tool, e.call_id) if e.kind == "call" else e.text.strip() for e in said if e.text or e.tool]


def _readable(value: Any) -> Any:
    """Without what a provider encrypted for its own use, such as the pages behind Anthropic's search results."""
    if isinstance(fields := plain(value), Mapping):
        return {name: _readable(item) for name, item in fields.items() if name not in _ENCRYPTED}
    return list(map(_readable, value)) if isinstance(value, list | tuple) else value


def _is_completion(fields: Mapping[str, Any]) -> bool:
    choices = fields.get("choices") if fields.get("object") == "chat.completion" else None
    return isinstance(choices, list) and all(isinstance(plain(choice), Mapping) for choice in choices)


def is_message(value: Any) -> bool:
    return isinstance(fields := plain(value), Mapping) and (
        bool({"role", "lc"} & fields.keys()) or {"from", "value"} <= fields.keys() or _kind(fields) in _SPEAKERS
    )


def _is_part(value: Any) -> bool:
    """A tool's own data may have a `type` too, so the name alone is not enough."""
    kind = _kind(value) if isinstance(value, Mapping) else ""
    if _MEDIUM.fullmatch(kind):
        return bool(value.keys() & _PAYLOADS) or kind.endswith("url")
    return kind in _THOUGHTS or (kind in _TEXT_KINDS and bool(value.keys() & {*_TEXT_FIELDS}))


def _kind(fields: Mapping[str, Any]) -> str:
    return str(_first(fields, "part_kind", "type", "kind") or "")


def _first(fields: Mapping[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _events(message: Any, number: int) -> Iterator[Event]:
    if not isinstance(message, Mapping):
        raise InputError(f"Message {number} must be an object, not {type(message).__name__}.")
    if isinstance(message.get("data"), Mapping):  # As LangChain serialises one.
        message = {**message["data"], "type": message.get("type")}
    if {"from", "value"} <= message.keys():  # ShareGPT's form.
        message = {"role": message["from"], "content": message["value"]}
    if "lc" in message and isinstance(message.get("kwargs"), Mapping):  # Its other way.
        message = message["kwargs"]
    speaker = _SPEAKERS.get(str(message.get("role") or _kind(message)).strip().lower())
    if speaker is None:
        if "role" in message or not _kind(message):
            raise InputError(f"Message {number} has no role that we know, such as user, assistant or tool.")
        yield from _from_part(message, "system")  # A response item stands alone. Those of other kinds say nothing.
        return
    content = _first(message, "parts", "content", "refusal")
    if speaker == "result" and "parts" not in message:
        yield Event("result", text_of(content), call_id=str(message.get("tool_call_id") or ""))
        return
    if isinstance(thought := _first(message, "reasoning_content", "reasoning"), str):
        yield Event("thought", thought)
    calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
    if not isinstance(calls, list | tuple):
        raise InputError(f"Message {number}: tool_calls must be a list.")
    parts = content if isinstance(content, list | tuple) else [content or ""]
    found = [event for part in parts for event in _from_part(plain(part), speaker)]
    known = {event.call_id for event in found if event.kind == "call"}  # LangChain may list a call in both places.
    yield from _joined(found)
    yield from (call for call in map(_call, calls) if not call.call_id or call.call_id not in known)


def _from_part(part: Any, speaker: Literal["system", "user", "assistant", "result"]) -> Iterator[Event]:
    kind = _kind(part) if isinstance(part, Mapping) else ""
    if kind.endswith(_RESULTS) or (kind == "retry-prompt" and part.get("tool_name")):
        call_id = _first(part, "tool_use_id", "tool_call_id", "call_id", "id")
        result = text_of(_first(part, "content", "output", "response", "result"))
        yield Event("result", f"Error: {result}" if part.get("is_error") else result, call_id=str(call_id or ""))
    elif kind.endswith(_CALLS):
        yield (call := _call(part))
        if outcome := _first(part, "error", "output", "outputs", "results"):  # A tool that the provider ran itself.
            yield Event("result", f"{'Error: ' * bool(part.get('error'))}{text_of(outcome)}", call_id=call.call_id)
    elif kind in _THOUGHTS:
        yield Event("thought", text_of(part))
    elif kind in _SPEAKERS:
        yield Event(_SPEAKERS[kind], text_of(part.get("content")))
    else:
        yield Event(speaker, text_of(part.get("text", part) if isinstance(part, Mapping) and not kind else part))


def _call(call: Any) -> Event:
    call = plain(call)
    inner = plain(_first(call, "function", "custom") or call) if isinstance(call, Mapping) else None
    if not isinstance(inner, Mapping) or not (name := _first(inner, "name", "tool_name") or _kind(call)):
        raise InputError("A tool call must be an object with a name.")
    arguments = _first(inner, "arguments", "args", "input", "action", "code", "queries", "operation")
    text = "" if arguments is None else as_text(arguments)
    return Event("call", text, str(name), str(_first(call, "call_id", "tool_call_id", "id") or ""))


def _joined(found: Sequence[Event]) -> list[Event]:
    """The texts of one message are one utterance."""
    joined: list[Event] = []
    for event in found:
        if joined and event.kind == joined[-1].kind and event.kind in ("user", "assistant"):
            event = Event(event.kind, f"{joined.pop().text}\n{event.text}".strip())
        joined.append(event)
    return joined
