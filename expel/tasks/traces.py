"""OpenTelemetry's GenAI spans and events, as log records with messages.

Each call to a model repeats the conversation so far, so of a conversation's spans the longest is the whole of it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from expel.core.dialects import events
from expel.core.errors import InputError
from expel.core.limits import load_json
from expel.core.text import digest

_SIGNALS = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_LABELS = {
    **dict.fromkeys(["pass", "passed", "correct", "success", "true", "yes"], True),
    **dict.fromkeys(["fail", "failed", "incorrect", "failure", "false", "no"], False),
}
_NO_MESSAGES = (
    "Trace {} has no finished call with gen_ai.input.messages and gen_ai.output.messages. Have the instrumentation "
    "capture message content, with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental."
)


@dataclass(frozen=True)
class _Span:
    """A span, a log record, or an event of a span."""

    trace: str
    id: str
    attributes: Mapping[str, Any]
    failed: bool = False

    @property
    def names(self) -> list[str]:
        """By which an evaluation may point to it, the most exact first."""
        response = self.attributes.get("gen_ai.response.id")
        return [f"span {self.trace} {self.id}", *([f"response {response}"] if response else []), f"trace {self.trace}"]

    def messages(self) -> list[Any]:
        """Of several choices, the first."""
        asked, said = (self.attributes.get(f"gen_ai.{side}.messages") or [] for side in ("input", "output"))
        asked, said = (
            load_json(side, "A gen_ai attribute") if isinstance(side, str) else side for side in (asked, said)
        )
        is_agent = self.attributes.get("gen_ai.operation.name") == "invoke_agent"
        return [*asked, *(said if is_agent else said[:1])] if asked and said and not self.failed else []


@dataclass
class Traces:
    """Remembers where each conversation's longest span stands, but not its messages."""

    lines: dict[int, dict[str, str]] = field(default_factory=dict)
    """By line, the mark of each such span, with its conversation."""
    _longest: dict[str, tuple[int, int, str]] = field(default_factory=dict)
    _conversations: dict[str, str] = field(default_factory=dict)
    _evaluations: list[_Span] = field(default_factory=list)
    _verdicts: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)
    _first_lines: dict[str, int] = field(default_factory=dict)

    def survey(self, line: int, value: Mapping[str, Any]) -> InputError | None:
        try:
            spans = [(span, *_identity(span)) for span in _spans(value)]
        except InputError as error:
            return error
        except (AttributeError, KeyError, TypeError, ValueError):
            return InputError("The record is not in OpenTelemetry's JSON form.")
        for span, conversation, length, mark in spans:
            self._first_lines.setdefault(span.trace, line)
            if length:
                if length >= self._longest.get(conversation, (0,))[0]:
                    self._longest[conversation] = (length, line, mark)
                for name in span.names:
                    self._conversations.setdefault(name, conversation)
            if "gen_ai.evaluation.name" in span.attributes:
                scores = {name: value for name, value in span.attributes.items() if not name.endswith(".messages")}
                self._evaluations.append(_Span(span.trace, span.id, scores))
        return None if spans else InputError("The record holds no span and no event.")

    def conclude(self) -> list[tuple[int, InputError]]:
        """Ends the survey, and gives the traces that hold no conversation."""
        for conversation, (_, line, mark) in self._longest.items():
            self.lines.setdefault(line, {})[mark] = conversation
        used = set(self._conversations)
        for evaluation in self._evaluations:
            if name := next((name for name in evaluation.names if name in self._conversations), None):
                self._verdicts.setdefault(self._conversations[name], []).append(evaluation.attributes)
                used.add(f"trace {evaluation.trace}")
        return [
            (line, InputError(_NO_MESSAGES.format(trace[:32] or "without an id")))
            for trace, line in self._first_lines.items()
            if f"trace {trace}" not in used
        ]

    def records(self, line: int, value: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        for span in _spans(value):
            if conversation := self.lines[line].pop(_identity(span)[2], None):
                yield {"messages": span.messages(), **_verdict(self._verdicts.get(conversation, []))}


def is_telemetry(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    is_lone_span = "attributes" in value and bool({"context", "traceId", "trace_id"} & value.keys())
    return any(signal[0] in value for signal in _SIGNALS) or (is_lone_span and not {"messages", "steps"} & value.keys())


def _identity(span: _Span) -> tuple[str, int, str]:
    """Its conversation, that conversation's length so far, and a mark of the span itself."""
    said = events(span.messages())
    opening = next((event.text for event in said if event.kind == "user"), "")
    conversation = digest(span.attributes.get("gen_ai.conversation.id") or span.trace, opening)
    return conversation, len(said), digest(conversation, span.id, len(said))


def _spans(value: Mapping[str, Any]) -> Iterator[_Span]:
    """Reads OTLP's JSON, and the form that the Python SDK's console exporter prints."""
    found = [
        item
        for resources, scopes, items in _SIGNALS
        for resource in value.get(resources, ())
        for scope in resource.get(scopes, ())
        for item in scope.get(items, ())
    ]
    for item in found or [value] * ("attributes" in value):
        ids, status = item.get("context") or item, item.get("status") or {}
        trace, span = (str(ids.get(f"{name}Id") or ids.get(f"{name}_id") or "") for name in ("trace", "span"))
        failed = status.get("code") in (2, "STATUS_CODE_ERROR") or status.get("status_code") == "ERROR"
        for part in (item, *(item.get("events") or ())):
            yield _Span(trace, span, _attributes(part.get("attributes") or {}), failed)


def _attributes(listed: Any) -> dict[str, Any]:
    if isinstance(listed, Mapping):
        return dict(listed)
    return {entry["key"]: _any_value(entry.get("value") or {}) for entry in listed}


def _any_value(value: Mapping[str, Any]) -> Any:
    if "arrayValue" in value:
        return [_any_value(item) for item in value["arrayValue"].get("values", ())]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values", ()))
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def _verdict(evaluations: list[Mapping[str, Any]]) -> dict[str, Any]:
    """A success passes every evaluation that says pass or fail. A bare score says so only if it is 0 or 1."""
    outcomes = []
    for evaluation in evaluations:
        label, score = (evaluation.get(f"gen_ai.evaluation.score.{name}") for name in ("label", "value"))
        passed = _LABELS.get(str(label).lower(), bool(score) if score in (0, 1) else None)
        outcomes += [] if passed is None else [(passed, evaluation.get("gen_ai.evaluation.explanation"))]
    feedback = "\n".join(str(explanation) for _, explanation in outcomes if explanation)
    return {"success": all(passed for passed, _ in outcomes), "feedback": feedback} if outcomes else {}
