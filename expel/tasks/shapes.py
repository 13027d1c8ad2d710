"""The shapes that tasks come in: nested fields, chat messages, and the exports of other tools."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeGuard

from expel.core.columns import COLUMNS, column_key
from expel.core.errors import InputError
from expel.io import limits
from expel.messages.formats import as_text, events
from expel.messages.replies import listed_texts

MISSING: Any = object()
ASSERTIONS = "assert"
_FLATTENED = re.compile(r"(input|output)s?[._](.+)", re.IGNORECASE)
_ASSERTION = re.compile(
    r"""(?P<type> (?:not-)? (?: i?contains (?:-[a-z]+)? | is-[a-z-]+ | equals | regex | starts-with | similar
    | fn | eval | javascript | python | ruby | file | grade | llm-rubric | g-eval | factuality | model-graded-[a-z]+
    | classifier | answer-relevance | context-[a-z]+ | levenshtein | rouge-n | bleu | gleu | meteor
    | perplexity (?:-score)? | cost | latency | moderation | webhook | finish-reason | word-count ))
    (?: \([\d.]+\) )? (?: : (?P<value>.*) | (?<=json|-xml|-sql|html|usal|call) $ )""",
    re.VERBOSE | re.DOTALL,
)
_MEDIA = re.compile(
    r"data:[\w.+-]+/[\w.+-]+(?:;[\w=-]+)*;base64,(?![\w+/]{,200}\.\.\.)|^\[(?:image|audio|video|file)\]$", re.MULTILINE
)
"""A data URL that trails off in dots is only spoken of."""


def reshaped(row: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Undoes what a tool did to fit its tasks into a table, or wrapped around each."""
    keys = {column_key(name) for name in row}
    if keys <= {"item", "sample"} and isinstance(row.get("item"), Mapping):  # OpenAI's evals.
        return dict(row["item"])
    if asserted := [name for name in row if str(name).startswith("__expected")]:  # promptfoo.
        inputs = {name: value for name, value in row.items() if not str(name).startswith("__")}
        rest = {
            name: value for name, value in row.items() if name not in inputs and not str(name).startswith("__expected")
        }
        return {"vars": inputs, ASSERTIONS: [_assertion(str(row[name])) for name in asserted if row[name]], **rest}
    if keys & {"expectedoutput", "outputs"}:  # Langfuse and LangSmith, whose tables hold JSON.
        decoded = {name: _decoded(value, starts='{["') for name, value in row.items()}
        nulls = {name for name in row if row[name] == "null"} if decoded != row else ()  # In plain text it is a word.
        return {name: None if name in nulls or value == {} else value for name, value in decoded.items()}
    if isinstance(question := row.get("question"), Mapping) and question.keys() == {"stem", "choices"}:  # ARC.
        return {**row, "question": question["stem"], "choices": question["choices"]}
    if keys.isdisjoint(COLUMNS["instruction"]):
        return _nested(row)
    return row


def at_path(row: Mapping[Any, Any], path: str) -> Any:
    """By a column's name, or a dotted path into it. It goes into JSON text too, and through every item of a list."""
    for name, value in sorted(row.items(), key=lambda item: item[0] != path):
        if column_key(name) == column_key(path):
            return value
    head, _, rest = path.partition(".")
    inner = _decoded(at_path(row, head)) if rest else None
    if isinstance(inner, list) and re.match(r"-?\d+(\.|$)", rest):
        inner = {str(n): item for start in (0, -len(inner)) for n, item in enumerate(inner, start)}
    if isinstance(inner, list):
        found = [at_path(item, rest) for item in inner if isinstance(item, Mapping)]
        return [item for item in found if item is not MISSING] or MISSING
    return at_path(inner, rest) if isinstance(inner, Mapping) else MISSING


def scalar_text(value: object) -> str | None:
    if value is None or (isinstance(value, float) and math.isnan(value)):  # pandas has NaN for an empty cell.
        return None
    if isinstance(value, Mapping | list | tuple):
        return as_text(value)
    return (str(value).lower() if isinstance(value, bool) else str(value)).strip() or None


def input_text(value: object, column: str) -> str | None:
    """Of text, chat messages, or an object of named inputs."""
    value = _literal(value) if str(column).startswith("vars.") and str(value).startswith("file:") else value
    if (turns := chat_turns(value)) is not None:
        text = conversation_text(turns)
    elif isinstance(value, Mapping):
        first = next((name for key in COLUMNS["instruction"] for name in value if column_key(name) == key), None)
        parts = {name: input_text(value[name], f"{column}.{name}") for name in sorted(value, key=lambda n: n != first)}
        named = (
            part if name == first or len(value) == 1 else f"{name}: {part}" for name, part in parts.items() if part
        )
        text = "\n\n".join(named)
    else:
        text = scalar_text(value) or ""
    if _MEDIA.search(text) and (turns or not text.startswith("[")):
        raise InputError(f"the column {column!r} holds an image or another file, and a task must be text.")
    return text or None


def is_conversation(value: object) -> TypeGuard[list[Any]]:
    """Response items, which have only a type, may stand among the messages."""
    if not (isinstance(value, list) and all(isinstance(one, Mapping) for one in value)):
        return False
    speakers = ("human", "ai", "system", "tool")
    spoken = ["role" in one or {"from", "value"} <= one.keys() or one.get("type") in speakers for one in value]
    return any(spoken) and all(is_spoken or "type" in one for is_spoken, one in zip(spoken, value, strict=True))


def chat_turns(value: object) -> list[tuple[str, str]] | None:
    """Who said what, if the value is a list of chat messages or an object with only that.

    Reasoning is left out, since it would give the answer away.
    """
    value = _decoded(value)
    if isinstance(value, Mapping) and list(value) == ["messages"]:
        value = value["messages"]
    if not is_conversation(value):
        return None
    said = (e for e in events(value, strict=True) if e.kind != "thought" and (e.text or e.tool))
    return [(e.kind, f"{e.tool}[{e.text}]" if e.tool else e.text.strip()) for e in said]


def conversation_text(turns: list[tuple[str, str]]) -> str:
    """One question needs no labels, with or without a system message before it."""
    if [speaker for speaker, _ in turns if speaker != "system"] in ([], ["user"]):
        return "\n\n".join(text for _, text in turns)
    labels = {"call": "Tool call", "result": "Tool result"}
    return "\n\n".join(f"{labels.get(speaker, speaker.capitalize())}: {text}" for speaker, text in turns)


def answer_of(value: object, *, in_a_cell: bool) -> str | tuple[str, ...] | None:
    """A list is several answers, also when it is written out in a table's cell. An object becomes JSON."""
    if in_a_cell and isinstance(value, str):
        value = listed_texts(value) or value
    if not isinstance(value, str) and (turns := chat_turns([value] if _is_message(value) else value)):
        return turns[-1][1]
    if isinstance(value, list | tuple):
        return tuple(text for item in value if (text := scalar_text(item))) or None
    return scalar_text(value)


def asserted_answer(assertions: object, *, as_criteria: bool) -> str | None:
    """Of promptfoo's. Only `equals` gives an answer. A judge or a user's evaluator can take the others as text."""
    listed = [one for one in assertions if isinstance(one, Mapping)] if isinstance(assertions, list) else []
    if len(listed) == 1 and listed[0].get("type") == "equals":
        return scalar_text(_literal(listed[0].get("value")))
    if listed and not as_criteria:
        kinds = " and ".join(dict.fromkeys(str(one.get("type")) for one in listed))
        raise InputError(
            f"promptfoo's assertion {kinds} is not one expected answer. "
            "Use --evaluator judge or your own, which get the assertion as text; or write the answer itself."
        )
    return "\n".join(f"{one.get('type')}: {scalar_text(one.get('value')) or ''}".strip() for one in listed) or None


def _literal(value: object) -> object:
    if isinstance(value, str) and re.search(r"^file://|\{\{.*\}\}", value):
        raise InputError(f"promptfoo would fill in {value!r:.60}, and expel does not. Write the text itself.")
    return value


def _assertion(cell: str) -> dict[str, str]:
    found = _ASSERTION.fullmatch(cell.strip())
    return (
        {"type": found["type"], "value": (found["value"] or "").strip()} if found else {"type": "equals", "value": cell}
    )


def _nested(row: Mapping[Any, Any]) -> dict[Any, Any]:
    """`input_question` and `outputs.answer` become fields of `inputs` and `outputs`."""
    groups: dict[str, dict[str, str]] = {}
    for name, value in row.items():
        if (parts := _FLATTENED.fullmatch(str(name))) and isinstance(value, str):
            groups.setdefault(f"{parts[1].lower()}s", {})[parts[2]] = value
    nested = {**row, **{key: row[key] | new if isinstance(row.get(key), dict) else new for key, new in groups.items()}}
    outputs = nested.get("outputs")
    return nested | (
        {"outputs": None} if isinstance(outputs, dict) and not any(map(scalar_text, outputs.values())) else {}
    )


def _is_message(value: object) -> bool:
    speaker = value.get("role", value.get("type")) if isinstance(value, Mapping) else None
    return speaker in ("assistant", "ai") and isinstance(value, Mapping) and bool(value.keys() & {"content", "data"})


def is_blank(value: object) -> bool:
    return value == {} or (not isinstance(value, Mapping | list) and scalar_text(value) is None)


def _decoded(value: Any, starts: str = "{[") -> Any:
    """An object or a list that stands as JSON text. Anything else is left as it is."""
    if isinstance(value, str) and value.lstrip().startswith(tuple(starts)):
        with suppress(InputError):
            return limits.load_json(value, "")
    return value
