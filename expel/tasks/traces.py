"""OpenTelemetry's GenAI spans and events, as log records with messages.

Each call to a model repeats the conversation so far, so a span that no other continues is a whole one.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from expel.core.errors import InputError
from expel.core.text import digest
from expel.io.limits import load_json
from expel.messages.formats import comparable, events
from expel.messages.scores import reaches

_SIGNALS = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_SCORE = "gen_ai.evaluation.score.value"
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

    @property
    def is_agent(self) -> bool:
        return self.attributes.get("gen_ai.operation.name") == "invoke_agent"

    def briefing(self) -> dict[str, Any]:
        names = {"system": "gen_ai.system_instructions", "tools": "gen_ai.tool.definitions"}
        found = {ours: self.attributes.get(name) for ours, name in names.items()}
        for ours, value in found.items():
            with suppress(InputError):  # Then it is plain text.
                found[ours] = load_json(value, ours) if isinstance(value, str) else value
        return found

    def messages(self) -> list[Any]:
        """Of several choices, the first."""
        asked, said = (self.attributes.get(f"gen_ai.{side}.messages") or [] for side in ("input", "output"))
        asked, said = (
            load_json(side, "A gen_ai attribute") if isinstance(side, str) else side for side in (asked, said)
        )
        if not (isinstance(asked, list) and isinstance(said, list)):
            raise InputError("Its gen_ai messages must be lists.")
        return [*asked, *(said if self.is_agent else said[:1])] if asked and said and not self.failed else []


@dataclass
class Traces:
    """Remembers where each conversation's last span stands, but not its messages. A digest names each history."""

    lines: dict[int, set[str]] = field(default_factory=dict)
    """By line, the histories that no other span continues."""
    _places: dict[str, int] = field(default_factory=dict)
    _continued_by: dict[str, str] = field(default_factory=dict)
    _named: dict[str, set[str]] = field(default_factory=dict)
    _evaluations: list[_Span] = field(default_factory=list)
    _verdicts: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)
    _first_lines: dict[str, int] = field(default_factory=dict)
    _damaged: set[str] = field(default_factory=set)

    def survey(self, line: int, value: Mapping[str, Any]) -> list[InputError]:
        """Gives an error for each span that cannot be read. The others count."""
        try:
            spans = list(_spans(value))
        except (AttributeError, KeyError, TypeError, ValueError):
            return [InputError("The record is not in OpenTelemetry's JSON form.")]
        errors = []
        for span in spans:
            self._first_lines.setdefault(span.trace, line)
            try:
                self._note(span, line)
            except InputError as error:
                errors.append(InputError(f"Span {span.id[:16]}: {error}"))
                self._damaged.add(span.trace)
        return errors if spans else [InputError("The record holds no span and no event.")]

    def conclude(self) -> list[tuple[int, InputError]]:
        """Ends the survey, and gives the traces that hold no conversation."""
        for history, line in self._places.items():
            if history not in self._continued_by:
                self.lines.setdefault(line, set()).add(history)
        used = self._damaged | {trace for trace in self._first_lines if f"trace {trace}" in self._named}
        rated = {_name(one.attributes) for one in self._evaluations if _is_above_one(one.attributes.get(_SCORE))}
        for evaluation in self._evaluations:
            unscaled = {_SCORE: None} if _name(evaluation.attributes) in rated else {}
            named = next((self._named[name] for name in evaluation.names if name in self._named), set())
            if len(ends := set(map(self._end_of, named))) == 1 and evaluation.trace not in self._damaged:
                self._verdicts.setdefault(ends.pop(), []).append({**evaluation.attributes, **unscaled})
                used.add(evaluation.trace)
        return [
            (line, InputError(_NO_MESSAGES.format(trace[:32] or "without an id")))
            for trace, line in self._first_lines.items()
            if trace not in used
        ]

    def records(self, line: int, value: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        for span in _spans(value):
            with suppress(InputError):  # The survey has reported it.
                for history in {*_histories(span)[-1:]} & self.lines[line]:
                    self.lines[line].remove(history)
                    yield {"messages": span.messages(), **span.briefing(), **_verdict(self._verdicts.get(history, []))}

    def _note(self, span: _Span, line: int) -> None:
        if histories := _histories(span):
            *earlier, last = histories
            self._places.setdefault(last, line)
            self._continued_by |= {history: last for history in earlier if history not in self._continued_by}
            for name in span.names:
                self._named.setdefault(name, set()).add(last)
        if "gen_ai.evaluation.name" in span.attributes:
            scores = {name: value for name, value in span.attributes.items() if not name.endswith(".messages")}
            self._evaluations.append(_Span(span.trace, span.id, scores))

    def _end_of(self, history: str) -> str:
        while history in self._continued_by:
            history = self._continued_by[history]
        return history


def is_telemetry(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    is_lone_span = "attributes" in value and bool({"context", "traceId", "trace_id"} & value.keys())
    return any(signal[0] in value for signal in _SIGNALS) or (is_lone_span and not {"messages", "steps"} & value.keys())


def _histories(span: _Span) -> list[str]:
    """Digests of all that the span's conversation continues, and last of itself.

    An agent's span may hold only the task and the answer, so a model's call with the same two continues it.
    """
    said = events(span.messages(), strict=True)
    if not (utterances := comparable(said)):
        return []
    scope = span.attributes.get("gen_ai.conversation.id") or span.trace
    outline = digest(scope, next((event.text for event in said if event.kind == "user"), ""), utterances[-1], "agent")
    return [outline] if span.is_agent else [outline, *accumulate(map(digest, [scope, *utterances]), digest)]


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


def _name(evaluation: Mapping[str, Any]) -> str:
    return str(evaluation["gen_ai.evaluation.name"])


def _is_above_one(score: object) -> bool:
    return isinstance(score, int | float) and not reaches(1, score)


def _verdict(evaluations: list[Mapping[str, Any]]) -> dict[str, Any]:
    """A success passes every evaluation that says pass or fail. A bare 0 or 1 does, unless the scale goes higher."""
    outcomes = []
    for evaluation in evaluations:
        label, score = (evaluation.get(f"gen_ai.evaluation.score.{name}") for name in ("label", "value"))
        passed = _LABELS.get(str(label).lower(), bool(score) if score in (0, 1) else None)
        outcomes += [] if passed is None else [(passed, evaluation.get("gen_ai.evaluation.explanation"))]
    feedback = "\n".join(str(explanation) for _, explanation in outcomes if explanation)
    return {"success": all(passed for passed, _ in outcomes), "feedback": feedback} if outcomes else {}
