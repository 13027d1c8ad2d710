"""Follows a streamed reply as it passes, to learn the whole of it. What cannot be read is passed over."""

import json
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from expel.io.limits import RECORD_BYTES


class StreamedReply(ABC):
    def __init__(self) -> None:
        self.finished = False
        self._broken = False
        self._size = 0
        self._unread = b""

    def feed(self, chunk: bytes) -> None:
        if self.finished or self._broken:
            return
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
                event = {"type": "done"} if data == b"[DONE]" else json.loads(data)
                self._broken |= bool(event.get("error")) or event.get("type") == "error"
                self.finished |= not self._broken and self._ends_with(event)
        self._broken |= self._size + len(self._unread) > RECORD_BYTES

    @abstractmethod
    def whole(self) -> dict[str, Any]:
        """The body that the reply would have had without streaming, as far as it has come."""

    @abstractmethod
    def _ends_with(self, event: dict[str, Any]) -> bool:
        """Takes in one event, and says whether the reply is complete."""


class StreamedResponse(StreamedReply):
    """The Responses API repeats everything in its last event, but Codex's server leaves the output out of it."""

    def __init__(self) -> None:
        super().__init__()
        self._response: dict[str, Any] = {}
        self._items: list[Any] = []

    def whole(self) -> dict[str, Any]:
        return self._response | {"output": self._response.get("output") or self._items}

    def _ends_with(self, event: dict[str, Any]) -> bool:
        self._response = dict(event.get("response") or self._response)
        if event["type"] == "response.output_item.done":
            self._items.append(event["item"])
            self._size += len(json.dumps(event["item"]))
        return event["type"] in ("response.completed", "response.incomplete")


class StreamedMessage(StreamedReply):
    """Of Anthropic's Messages API."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Any]] = {}

    def whole(self) -> dict[str, Any]:
        blocks = self._blocks.values()
        return {"content": [one | {"input": one["partial_json"]} if one.get("partial_json") else one for one in blocks]}

    def _ends_with(self, event: dict[str, Any]) -> bool:
        if event["type"] == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            block = self._blocks[event["index"]]
            for name in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                block[name] = block.get(name, "") + event["delta"][name]
                self._size += len(event["delta"][name])
        return bool(event["type"] == "message_stop")


class StreamedCompletion(StreamedReply):
    """Of a chat completion's first choice."""

    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning_content": [], "reasoning": []}
        self._calls: list[dict[str, str]] = []
        self._by_index: dict[object, dict[str, str]] = {}

    def whole(self) -> dict[str, Any]:
        texts = {name: "".join(pieces) for name, pieces in self._texts.items() if pieces}
        calls = [{"id": call["id"], "function": call} for call in self._calls]
        return {"choices": [{"message": {"role": "assistant", **texts, "tool_calls": calls}}]}

    def _ends_with(self, event: dict[str, Any]) -> bool:
        if event.get("type") == "done":
            return True
        first = [choice for choice in event["choices"] if not choice.get("index")]
        for choice in first:
            self._add(choice.get("delta") or {})
        return any(choice.get("finish_reason") for choice in first)

    def _add(self, delta: dict[str, Any]) -> None:
        for name, pieces in self._texts.items():
            if isinstance(piece := delta.get(name), str) and piece:
                pieces.append(piece)
                self._size += len(piece)
        for part in delta.get("tool_calls") or ():
            function = part.get("function") or {}
            call = self._call_of(part, function)
            call["id"], call["name"] = part.get("id") or call["id"], function.get("name") or call["name"]
            call["arguments"] += function.get("arguments") or ""

    def _call_of(self, part: dict[str, Any], function: dict[str, Any]) -> dict[str, str]:
        """Gemini gives parallel calls one index, or none. So a new id, or a new name without one, starts a call too."""
        call = self._by_index.get(index := part.get("index") or 0)
        if call and (
            call["id"] in ("", part["id"])
            if part.get("id")
            else not (function.get("name") and call["arguments"].endswith("}"))
        ):
            return call
        self._calls.append({"id": "", "name": "", "arguments": ""})
        self._by_index[index] = self._calls[-1]
        return self._calls[-1]
