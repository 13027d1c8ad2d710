"""Reads insights out of text: a writer's operation lines, or a Markdown list."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from expel.core.chat import object_schema
from expel.core.choices import find_choice
from expel.core.insights import WORDING, Trigger, Verb
from expel.core.text import one_line
from expel.messages.replies import without_reasoning

WRITES: tuple[Verb, ...] = ("ADD", "EDIT")
VOTES: tuple[Verb, ...] = ("UPVOTE", "DOWNVOTE")
_VERBS: dict[str, Verb] = {
    "add": "ADD",
    "edit": "EDIT",
    "upvote": "UPVOTE",
    "agree": "UPVOTE",
    "downvote": "DOWNVOTE",
    "remove": "DOWNVOTE",
}
_LINE = re.compile(
    rf"""
    (?: (?:[-+•] | \*\s | \d+[.)]) \s* )?                    # list marker
    (?P<bold>[*_`]*) (?P<verb>(?a:{"|".join(_VERBS)})) (?![^\W\d_])
    (?P<closed> [*_`\s]* (?: [\#<\[(]? (?P<number>[0-9]{{1,9}}) (?![0-9]) [>\])]? [*_`\s]* )? )
    (?P<colon> [:\uff1a] | [-.\u2013\u2014](?=\s|$) )?
    (?P<text>.*)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"""
    [\W_]* (?: none | null | nil | nothing | n/?a | tbd | todo | empty | no\ changes?
             | (?:the\ |your\ )? (?:new\ |existing\ )? (?:insight|rule|lesson|text) (?:\ text)? (?:\ here)? )? [\W_]*
    | (?: \([^()]*\) | <[^<>]*> | \[[^\[\]]*\] | \{[^{}]*\} ) \.?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_FRAGMENT = re.compile(r"[\"'`*]*[\w/-]+[\"'`*]*|.*(?:[,:]| (?:and|or|the|if|when|because))", re.ASCII)
_ITEM = re.compile(r"(?P<indent>\s*)(?:[-*+•]|\d+[.)])\s+(?P<text>.*)")
_HEADING = re.compile(r"#+(?:\s|$)|<!--")
_RULE = re.compile(r"\s*(?:[-*_]\s*){3,}")
_NONE = re.compile(r"\W*none\W*", re.IGNORECASE)
_NO_CHANGE = re.compile(
    r"\bno (?:\w+ )?(?:change|operation|update|edit|insight)s?\b"
    r"|\bnothing (?:new|(?:more |else )?to (?:add|change|learn))\b|\balready cover",
    re.IGNORECASE,
)
_PHRASE = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_KEY = rf"({'|'.join(Trigger.model_fields)}): ({_PHRASE}(?>(?: or {_PHRASE})*))"
_OCCASION = re.compile(rf" \[(?!\])(?>(?:{_KEY}(?:; )?)*)(?:part: (?P<part>[^\[\]]+))?\]$")


@dataclass(frozen=True)
class Proposal:
    """An operation as it was written. `number` counts from 1 in the list as it was shown."""

    verb: Verb
    number: int | None = None
    text: str = ""
    trigger: Trigger | None = None
    part: str | None = None
    """Where either is None, an EDIT keeps the insight's own. An empty one takes it away."""
    fault: str = ""
    """Why a part of what was written could not be taken."""


def parse(reply: str) -> list[Proposal]:
    """Operation lines, or JSON that fits `operation_schema`. Lines that a verb does not open are commentary."""
    lines = (_LINE.match(line.strip()) for line in _as_lines(reply).splitlines())
    return [with_occasion(_proposal(line)) for line in lines if line and _is_operation(line)]


def with_occasion(proposal: Proposal) -> Proposal:
    """Reads a trigger and a part off the end of the text, where `Lesson.described` writes them."""
    with suppress(ValueError, SyntaxError):
        if found := _OCCASION.search(proposal.text):
            keys = {k: [*map(ast.literal_eval, re.findall(_PHRASE, said))] for k, said in re.findall(_KEY, found[0])}
            part = found["part"] or ""
            return replace(proposal, text=proposal.text[: found.start()], trigger=Trigger(**keys), part=part)
    return proposal


def operation_schema(verbs: Sequence[Verb], listed: int, then: Sequence[str] = ()) -> dict[str, Any]:
    """One operation on a list of that length. An insight comes in two halves, which leaves no room for a bare label.

    `then` has the only second halves allowed, if there are such.
    """
    heads = [f"{verb} {number}" for verb in verbs if verb != "ADD" for number in range(1, listed + 1)]
    text: dict[str, Any] = {"type": "string"}
    halves = {"when": text, "then": {**text, "enum": list(then)} if then else text}
    operation = {"type": "string", "enum": ["ADD"] * ("ADD" in verbs) + heads}
    return object_schema(operation=operation, **(halves if {*verbs} & {*WORDING} else {}))


def is_fragment(text: str, labels: Iterable[str] = ()) -> bool:
    """Whether the text is one of the `labels`, a lone word, or a sentence that breaks off."""
    return bool(_FRAGMENT.fullmatch(text) or find_choice(text, list(labels)))


def asks_for_no_choice(text: str, choices: Sequence[str]) -> bool:
    """A small writer sometimes copies the example in its prompt, answer and all."""
    named = re.search(r", answer ([\w-]+)\.$", text)
    return bool(choices and named and not find_choice(named[1], choices))


def is_placeholder(text: str) -> bool:
    """Whether the text is an echo of the template, such as `(none)` or `<new insight>`."""
    return bool(text) and _PLACEHOLDER.fullmatch(text) is not None


def declines(reply: str) -> bool:
    """Whether a reply says that the list needs no change, rather than just failing to give one."""
    lines = [line for line in _as_lines(reply).splitlines() if line.strip()]
    return any(map(_NONE.fullmatch, lines)) or (len(lines) <= 2 and any(map(_NO_CHANGE.search, lines)))


def list_items(markdown: str) -> list[str]:
    """An item takes in the lines right below it and its nested items. Headings, code and other prose are left."""
    items: list[str] = []
    depth = None
    for line in re.sub(r"(?ms)^\s*```.*?^\s*```", "", markdown).expandtabs(4).splitlines():
        item = _ITEM.fullmatch(line)
        if not line.strip() or _HEADING.match(line) or _RULE.fullmatch(line):
            depth = None
        elif item and (depth is None or len(item["indent"]) < depth + 2):
            items.append(item["text"])
            depth = len(item["indent"])
        elif depth is not None:
            items[-1] += f" {line}"
    return [item for item in items if item.strip()]


def _as_lines(reply: str) -> str:
    reply = without_reasoning(reply)
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        value = json.loads(reply.strip("`\n ").removeprefix("json"))
        return "\n".join(map(_as_line, value.get("operations", [value]))) or "NONE"
    return reply


def _as_line(operation: dict[str, Any]) -> str:
    head, when, then = (one_line(operation.get(name) or "") for name in ("operation", "when", "then"))
    numbers = (operation.get(name) for name in ("number", "insight", "id"))  # As a model writes it with no schema.
    if head.isalpha() and (number := next((one for one in numbers if str(one).isdecimal()), None)):
        head = f"{head} {number}"
    if not head.upper().startswith(WORDING) and head:
        return head
    if not (when and then) or is_placeholder(when):
        return f"{head or 'ADD'}:" if head or when or then else operation["operation"]
    when = _uncapitalised(re.sub(r"(?i)^(?:when|if)\b,? *|[.,:; ]+$", "", when))
    then = _uncapitalised(then).removeprefix("then ").rstrip(".")
    return f"{head or 'ADD'}: When {when.removesuffix(f', {then}')}, {then}."


def _uncapitalised(text: str) -> str:
    """A name from code or an acronym stays as it is."""
    return re.sub(r"^[A-Z](?=[a-z]* )(?<!I)|^I(?=[a-z]+ )", lambda first: first[0].lower(), text)


def _is_operation(line: re.Match[str]) -> bool:
    """Without a colon, only capitals tell an operation from a sentence such as "Add these to the list"."""
    return bool(line["colon"]) or line["verb"].isupper() or (line["number"] is not None and not line["text"])


def _proposal(line: re.Match[str]) -> Proposal:
    text, bold = line["text"].strip(), line["bold"]
    if bold and bold not in line["closed"]:  # The mark closes after the colon, or at the end of the line.
        text = text.removeprefix(bold) if text.startswith(bold) else text.removesuffix(bold)
    return Proposal(_VERBS[line["verb"].lower()], int(line["number"]) if line["number"] else None, text.strip())
