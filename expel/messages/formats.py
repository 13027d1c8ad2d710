"""Reads the message histories of other libraries into one form.

Known are OpenAI's chat messages and response items (and so its Agents SDK), Anthropic's messages, Pydantic AI's,
LangChain's, ShareGPT's, LLaMA-Factory's and OpenTelemetry's. They are told apart by shape, so none of those libraries
is imported.
"""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel

from expel.core.errors import InputError
from expel.io.limits import load_json
from expel.messages import boilerplate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    kind: Literal["system", "user", "assistant", "thought", "call", "result"]
    text: str
    """For a call, its arguments."""
    tool: str = ""
    call_id: str = ""
    definitions: Sequence[Any] = ()
    """Of the tools that a system event offers."""


_SPEAKERS: dict[str, Literal["system", "user", "assistant", "result"]] = {
    **dict.fromkeys(["system", "developer", "system-prompt"], "system"),
    **dict.fromkeys(["user", "human", "customer", "request", "user-prompt", "retry-prompt"], "user"),
    **dict.fromkeys(["assistant", "ai", "gpt", "chatgpt", "bot", "agent", "model", "response"], "assistant"),
    **dict.fromkeys(["tool", "function", "observation", "function_response", "tool_response", "ipython"], "result"),
}
REPLYING = ("assistant", "thought", "call")
"""The kinds of event that come from the model."""
_CALLS = ("_call", "-call", "tool_use")
_RESULTS = ("_output", "tool_result", "-return", "call_response")
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
_TEXT_FIELDS = ("text", "content", "refusal", "thinking", "reasoning", "summary")
_MEDIUM = re.compile(r"(?:input_|output_)?(image|audio|video|file|document|blob|uri|binary)(?:[_-]url)?")
_PAYLOADS = {"source", "image_url", "input_audio", "file", "file_id", "file_data", "data", "base64", "uri", "modality"}
_ENCRYPTED = ("encrypted_content", "encrypted_index", "encrypted_stdout")
_TEXT_KINDS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", *_THOUGHTS)
_SAME_KIND = {
    **dict.fromkeys(["text-content", "text-plain", "speech", "search_result", "tools"], "text"),
    **dict.fromkeys(["container_upload", "uploaded-file"], "file"),
    **{"tool_calls": "tool_call", "program": "program_call", "tool-result": "tool_result"},
    "retry-feedback": "retry-prompt",
}
_SAME_FIELD = {
    **{"toolName": "name", "toolCallId": "id", "transcript": "text", "actions": "arguments"},
    **{"server_tool_call": "arguments", "server_tool_call_response": "response"},
}
_BOOKKEEPING = (
    *("compaction", "compaction_trigger", "item_reference", "fallback", "configuration_update", "reasoning_deadline"),
    *("current_time_reminder", "mcp_list_tools", "mcp_tool_listing", "mcp_approval_request", "mcp_approval_response"),
    *("tool_addition", "tool_removal", "cache-point", "step-start", "instruction-baseline", "instruction-delta"),
    *("tool-availability-delta", "capability-load-delta", "model-settings-delta"),
)
"""What a provider or a framework notes for its own use. Nobody said it, so it is no part of the conversation."""
_SAYINGS = {"content", "parts", "tool_calls", "function_call", "refusal", "reasoning", "reasoning_content", "tools"}
_HEADERS = {"role", "type", "id", "name", "status", "tool_call_id", "timestamp"}
"""A message with only these is empty. One with other fields and no saying has its words where we do not look."""
_WRITTEN_CALL = re.compile(r"(?s)\s*(?:<think>(.*?)</think>\s*)?(?:<tool_call>(.*)</tool_call>\s*|(.*))")


def history(value: Any) -> list[Any] | None:
    """The messages of a framework's result, or of a list of them. None if it is neither."""
    for method in ("to_input_list", "all_messages"):
        if callable(getattr(value, method, None)):
            return list(getattr(value, method)())
    if isinstance(fields := plain(value), Mapping):
        if isinstance(fields.get("messages"), list | tuple):
            return list(fields["messages"])
        if (replied := _replied(fields)) is not None:
            return replied or None
        value = [value]
    return list(value) if isinstance(value, list | tuple) and any(map(is_message, value)) else None


def events(messages: Sequence[Any], *, strict: bool = False) -> list[Event]:
    """A part that we cannot read is an error if `strict`. Otherwise it is left out with a warning, for a running
    agent must outlive its provider's next new kind of part.
    """
    found: list[Event] = []
    for number, message in enumerate(messages, 1):
        unknown: list[str] = []
        found += (event for one in _standard(message, number, unknown) for event in _by_author(one, number))
        for part in unknown:
            if strict:
                raise InputError(
                    f"Message {number} has a part {part}, which cannot be read. Remove it, or make it text."
                )
            _warn_once(part)
    return found


def verbatim_events(messages: Sequence[Any]) -> list[Event]:
    """With no part put into a standard form or left out. The ids of records in stores up to format 5 rest on this."""
    return [event for n, message in enumerate(messages, 1) for event in _events(_unwrapped(message, n), n)]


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


def _replied(fields: Mapping[str, Any]) -> list[Any] | None:
    """The messages in a whole reply of OpenAI's APIs. None for anything else."""
    if fields.get("object") == "response" and isinstance(fields.get("output"), list):
        return list(fields["output"])
    choices = fields.get("choices") if fields.get("object") == "chat.completion" else None
    if isinstance(choices, list) and all(isinstance(plain(choice), Mapping) for choice in choices):
        return [plain(choice).get("message") for choice in choices[:1]]
    return None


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


@lru_cache(maxsize=256)
def _warn_once(part: str) -> None:
    log.warning("A message has a part %s, which cannot be read. Such parts are not recorded.", part)


def _unwrapped(message: Any, number: int) -> Mapping[str, Any]:
    if not isinstance(message := plain(message), Mapping):
        raise InputError(f"Message {number} must be an object, not {type(message).__name__}.")
    if isinstance(message.get("data"), Mapping):  # As LangChain serialises one.
        message = {**message["data"], "type": message.get("type")}
    if {"from", "value"} <= message.keys():  # ShareGPT's form.
        message = {"role": message["from"], "content": message["value"]}
    inner = message.get("kwargs") if "lc" in message else None  # LangChain's other way.
    return dict(inner if isinstance(inner, Mapping) else message)


def _by_author(message: Mapping[str, Any], number: int) -> Iterator[Event]:
    """What a coding agent puts among the messages on its own account is the system's."""
    if _kind(message) == "additional_tools" and isinstance(message.get("tools"), list | tuple):
        yield Event("system", "", definitions=message["tools"])
        return
    for event in _events(message, number):
        blocks, rest = boilerplate.split(event.text) if event.kind in ("user", "result") else ([], event.text)
        yield from (Event("system", block) for block in blocks)
        if rest or not blocks or event.kind == "result":
            yield replace(event, text=rest) if blocks else event


def _role(message: Mapping[str, Any]) -> str:
    return str(message.get("role") or _kind(message)).strip().lower()


def _standard(given: Any, number: int, unknown: list[str]) -> Iterator[Mapping[str, Any]]:
    """The message in the forms that `_events` reads. Parts that have no such form are described in `unknown`."""
    message = _unwrapped(given, number)
    name = "content" if message.get("parts") is None else "parts"
    content = message.get(name) if name in message else _first(message, "text", "value", "message")
    if (replied := _replied(message)) is not None:
        yield from (one for item in replied for one in _standard(item, number, unknown))
    elif _kind(message) == "additional_tools":
        yield message
    elif message.get("role") and _role(message) in ("function_call", "tool_call"):
        yield {"role": "assistant", "content": _written_calls(content)}
    elif _role(message) not in _SPEAKERS:
        yield from [message] if "role" in message or not _kind(message) else _standard_part(message, unknown)
    elif content is None and not message.keys() & _SAYINGS and message.keys() - _HEADERS:
        unknown.append(_described(message))
    else:
        from_a_tool = _SPEAKERS[_role(message)] == "result" and name == "content"
        yield {**message, name: _standard_content(content, None if from_a_tool else unknown)}


def _standard_content(content: Any, unknown: list[str] | None) -> Any:
    """Without a list for the `unknown` it is a tool's result, in which anything but known parts is the tool's data."""
    listed = isinstance(content, list | tuple)
    if not listed and not (isinstance(plain(content), Mapping) and plain(content).keys() & {"value", "text"}):
        return content
    unread: list[str] = []
    parts = [one for part in (content if listed else [content]) for one in _standard_part(plain(part), unread)]
    if unknown is None or not listed:
        is_whole = len(parts) == (len(content) if listed else 1)
        return parts if is_whole and all(isinstance(one, str) or _is_part(one) for one in parts) else content
    unknown += unread
    return parts


def _standard_part(given: Any, unknown: list[str]) -> list[Any]:
    if not isinstance(given, Mapping):
        return [given]
    kind = _SAME_KIND.get(_kind(given), _kind(given))
    part = {ours: given[theirs] for theirs, ours in _SAME_FIELD.items() if theirs in given}
    part |= {name: value for name, value in given.items() if value is not None} | {"part_kind": kind}
    value = part.get("value")
    if kind in _BOOKKEEPING:
        return []
    if kind == "non_standard":  # LangChain's wrapper for a provider's own part.
        return _standard_part(value, unknown)
    if kind.endswith(_CALLS):
        return [part] if value is None else _written_calls(value)
    if kind.endswith(_RESULTS) or kind in _SPEAKERS:
        inner = _first(part, "content", "output", "response", "result", "value")
        return [part | {"content": _standard_content(inner, unknown if kind == "user-prompt" else None)}]
    if (readable := _text_or_medium(part, kind)) is None:
        unknown.append(_described(given))
    return [] if readable is None else [readable]


def _described(part: Mapping[str, Any]) -> str:
    kind = f"of the type {_kind(part)!r:.60} " if _kind(part) else ""
    return f"{kind}with the fields {str(list(part))[1:-1]:.200}"


def _text_or_medium(part: dict[str, Any], kind: str) -> dict[str, Any] | None:
    is_empty = part.keys() <= {"type", "part_kind"}
    if _MEDIUM.fullmatch(kind):
        return part | {"data": ""} if is_empty or part.keys() & {*_PAYLOADS, "url", "value", "content", kind} else None
    if isinstance(text := plain(part.get("text")), Mapping) and "value" in text:  # OpenAI's assistants.
        part = part | {"text": text["value"]}
    if kind in _TEXT_KINDS and (is_empty or isinstance(part.get("value"), str)):
        part = part | {"text": part.get("value", "")}
    return part if _is_part(part) or (not kind and "text" in part) else None


def _written_calls(value: Any) -> list[Any]:
    """Fine-tuning files hold a call, or a list of them, as JSON text. Reasoning may come before it."""
    thought = None
    if isinstance(value, str) and (written := _WRITTEN_CALL.fullmatch(value)):
        thought, value = written[1], load_json(written[2] or written[3] or "", "A tool call")
    calls = value if isinstance(value, list) else [value]
    if not all(isinstance(call, Mapping) and call.keys() & {"name", "function"} for call in calls):
        raise InputError("A tool call must be an object with a name.")
    return [
        *([{"type": "reasoning", "text": thought.strip()}] if thought else []),
        *({"arguments": call.get("parameters"), **call, "type": "tool_call"} for call in calls),
    ]


def _events(message: Mapping[str, Any], number: int) -> Iterator[Event]:
    if (speaker := _SPEAKERS.get(_role(message))) is None:
        if "role" in message or not _kind(message):
            raise InputError(f"Message {number} has no role that we know, such as user, assistant or tool.")
        yield from _from_part(message, "system")  # A response item stands alone.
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
