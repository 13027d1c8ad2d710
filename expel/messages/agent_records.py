"""One record of a Claude Code or Codex transcript, as what was said and done. Neither format is stable."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from expel.core.guidance import without_guidance
from expel.core.records import Outcome
from expel.messages import boilerplate
from expel.messages.formats import text_of
from expel.triggers.steps import tool_call

_BOOKKEEPING = {
    *("system", "attachment", "progress", "summary", "file-history-snapshot", "queue-operation", "last-prompt"),
    *("session_meta", "turn_context", "event_msg", "compacted", "world_state"),
}
_INJECTED = re.compile(
    r"\s*(?:<(skill|[a-z]+[-_][\w-]+)[ >].*</(?:skill|[a-z]+[-_][\w-]+)>\s*\Z|</?image\b[^>]*>\Z"
    r"|# AGENTS\.md instructions|This session is being continued from a previous conversation|Stop hook feedback:"
    r"|Caveat: The messages below were generated|Warning: apply_patch was requested"
    r"|\[(?:Request interrupted: |Tool call |This turn ended ))",
    re.DOTALL,
)
_SLASH_COMMAND = re.compile(r"(?s)<command-(name|args)>(.*?)</command-\1>")
_REJECTED = re.compile(
    r"The user doesn't want to (?:proceed|take this action)|Permission for this tool use was denied\. The tool"
    r"|(?:exec command |patch )?rejected by user|\w+ failed[^\n]*Rejected\(\\?\"rejected by user"
)
_REASON = re.compile(r"(?s)(?:[Tt]he user said|reason for the rejection):\s*(.*?)(?:\n\nNote: The user's next .*)?\Z")
_INTERRUPTED = re.compile(r"\[Request interrupted by user|<turn_aborted>|(?:Wall time: .*\n)?(?:\w+ )?aborted by user")
_HEADED = re.compile(r"(?s)((?:Chunk ID|Exit code|Wall time): .*?)^Output:\n?(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Item:
    """A `prompt` opens a request. A `command` does so if work follows. A `remark` is the user's, within a request."""

    kind: Literal["prompt", "command", "remark", "thought", "reply", "call", "poll", "result", "interrupt", "unknown"]
    text: str = ""
    call: str = ""
    outcome: Outcome | None = None
    process: str = ""
    """Codex's name for a command that goes on running. A `poll` asks for more of its output."""


def is_record(record: object) -> bool:
    """Whether it shows its file to be a transcript."""
    if not isinstance(record, dict) or record.get("type") not in ("user", "assistant", "session_meta", "response_item"):
        return False
    return isinstance(record.get("message", record.get("payload")), dict) and "success" not in record


def items(record: dict[str, Any]) -> Iterator[Item]:
    kind, payload, attached = record["type"], record.get("payload", {}), record.get("attachment", {})
    if kind == "response_item":
        yield from _codex(payload)
    elif kind in ("user", "assistant"):
        yield from _claude(record)
    elif kind == "event_msg" and payload["type"] == "turn_aborted":
        yield from [Item("interrupt")] * (payload.get("reason", "interrupted") == "interrupted")
    elif attached.get("type") == "queued_command" and attached.get("commandMode", "prompt") == "prompt":
        yield from (Item("remark", item.text) for item in _typed(attached["prompt"]) if item.kind == "prompt")
    elif kind not in _BOOKKEEPING:
        yield Item("unknown", str(kind))


def _claude(record: dict[str, Any]) -> Iterator[Item]:
    message = record["message"]
    if record.get("isMeta") or record.get("isCompactSummary") or message.get("model") == "<synthetic>":
        return
    parts = [{"type": "text", "text": content}] if isinstance(content := message["content"], str) else content
    if record["type"] == "user":
        results = [part for part in parts if part["type"] == "tool_result"]
        yield from (item for part in results for item in _claude_result(part))
        for item in _typed([part for part in parts if part["type"] != "tool_result"]):
            yield Item("remark", item.text) if results and item.kind == "prompt" else item
        return
    for part in parts:
        if part["type"] == "tool_use":
            yield Item("call", tool_call(part["name"], part.get("input")), part["id"])
        elif part["type"] in ("text", "thinking", "redacted_thinking"):
            yield Item("reply" if part["type"] == "text" else "thought", text_of(part))
        else:
            yield Item("unknown", str(part["type"]))


def _claude_result(part: dict[str, Any]) -> Iterator[Item]:
    text, call = without_guidance(boilerplate.split(text_of(part.get("content")))[1]), part["tool_use_id"]
    outcome = (_stopped(text) or "error") if part.get("is_error") else None
    reason = _REASON.search(text) if outcome == "rejected" else None
    yield Item("result", "The user rejected this call." if outcome == "rejected" else text, call, outcome)
    yield from [Item("remark", reason[1].strip(), call)] if reason else []


def _codex(item: dict[str, Any]) -> Iterator[Item]:
    kind, call = item["type"], str(item.get("call_id"))
    if kind == "message" and item["role"] == "user":
        yield from _typed(item["content"])
    elif kind == "message":
        yield from [Item("reply", text_of(item["content"]))] * (item["role"] == "assistant")
    elif kind == "reasoning":
        yield Item("thought", text_of(item.get("summary")))
    elif kind.endswith("_call"):
        given = _parsed(item.get("arguments", item.get("input", item.get("action"))))
        tool = item.get("name", kind.removesuffix("_call"))
        polled = str(given["session_id"]) if tool == "write_stdin" and not given.get("chars") else ""
        yield Item("poll" if polled else "call", tool_call(tool, given), call, process=polled)
    elif kind.endswith("_call_output"):
        yield _codex_result(text_of(item["output"]), call)
    else:
        yield Item("unknown", str(kind))


def _codex_result(text: str, call: str) -> Item:
    """As Claude Code words it. A command's own output cannot pose as its status, which is read from the header."""
    if isinstance(wrapped := _parsed(text), dict) and isinstance(wrapped.get("metadata"), dict) and "output" in wrapped:
        text = f"Exit code: {wrapped['metadata'].get('exit_code')}\nOutput:\n{wrapped['output']}"
    if not (headed := _HEADED.match(text)):
        failed = re.match(r"apply_patch verification failed|execution error|failed in sandbox|\w+ failed\b", text)
        return Item("result", text, call, _stopped(text) or ("error" if failed else None))
    status = re.search(r"(?:exited with code|Exit code:) (-?[1-9]\d*)|running with session ID (\w+)", headed[1])
    code, process = status.groups("") if status else ("", "")
    output = f"Exit code {code}\n" * bool(code) + without_guidance(headed[2])
    return Item("result", output, call, "error" if code else None, process)


def _typed(content: Any) -> Iterator[Item]:
    """What a person typed, among all that arrives in their name."""
    said = []
    for text in [content] if isinstance(content, str) else map(text_of, content):
        rest = boilerplate.split(text)[1]
        if _INTERRUPTED.match(text):
            yield Item("interrupt")
        elif rest.lstrip().startswith("<command-") and (words := dict(_SLASH_COMMAND.findall(rest))):
            yield Item("command", f"{words.get('name', '')} {words.get('args', '')}".strip())
        elif not _INJECTED.match(rest):
            said.append(without_guidance(rest.rpartition("## My request for Codex:")[2]).strip())
    yield from [Item("prompt", "\n".join(filter(None, said)))] * any(said)


def _stopped(result: str) -> Outcome | None:
    return "rejected" if _REJECTED.match(result) else "interrupted" if _INTERRUPTED.match(result) else None


def _parsed(value: Any) -> Any:
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    return value
