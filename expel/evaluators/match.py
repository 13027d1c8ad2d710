"""The default grader. It forgives how an answer is presented, and never what it says."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

from expel.core.chat import CHOICE_FIELD
from expel.core.errors import InputError
from expel.core.records import Attempt, Task, Verdict
from expel.evaluators.presentation import alike, layers, without_markup
from expel.messages.formats import as_text
from expel.messages.replies import listed_texts

_SEPARATORS = (re.compile(r"[,;\n\u3001]|\s(?:and|&)\s"), re.compile(r",(?!\d{3}\b)|[;\n\u3001]|\s(?:and|&)\s"))
"""The second leaves the comma in 1,000."""
_BULLET = re.compile(r"^\s*(?:[-*\u2022]|\d{1,2}[.)])\s+", re.MULTILINE)


def same_answer(answer: str, expected: str, asked: str = "") -> bool:
    """An object or a list is compared as JSON, by value. For an object with one field, that field's value will do."""
    if (wanted := structure(expected)) is None:
        accepted = without_markup(expected)
        return any(alike(layer, accepted, asked) for layer in layers(_only_field(answer).get(CHOICE_FIELD, answer)))
    bare = any(same_answer(answer, value, f"{name} {asked}") for name, value in _only_field(expected).items())
    return bare or any(structure(layer) == wanted for layer in layers(answer))


def match(task: Task, attempt: Attempt, *, same: Callable[[str, str], bool] | None = None) -> Verdict:
    """Any one of several expected answers is right, and so is the whole list."""
    if task.expected is None:
        raise InputError(f"Task {task.id} has no expected answer to match.")
    if (answer := attempt.answer) is None:
        return Verdict(success=False, feedback="The attempt ended without an answer.")
    if answer in task.choices and {*task.answers} <= {*task.choices}:  # Two choices may differ only in presentation.
        success = answer in task.answers
    else:
        same = same or partial(same_answer, asked=task.instruction)
        success = any(same(answer, expected) for expected in task.answers) or _is_the_list(answer, task)
    return Verdict(success=success, feedback="" if success else "The answer is wrong.")


def same_set(task: Task, attempt: Attempt) -> Verdict:
    """All the expected items and no other, in any order. The score is the share of all items that both have."""

    def score(answer: str, separator: re.Pattern[str]) -> float:
        given = _items(answer, separator)
        wanted = [item for expected in task.answers for item in _items(expected, separator)]
        found = sum(any(same_answer(item, one, task.instruction) for item in given) for one in wanted)
        extra = sum(not any(same_answer(item, one, task.instruction) for one in wanted) for item in given)
        return found / (len(wanted) + extra) if wanted or extra else 1

    if attempt.answer is None:
        return Verdict(success=False, feedback="The attempt ended without an answer.")
    best = max(score(layer, separator) for layer in layers(attempt.answer) for separator in _SEPARATORS)
    feedback = "" if best == 1 else "An item is missing or wrong." if best else "The answer is wrong."
    return Verdict(success=best == 1, score=best, feedback=feedback)


def _items(text: str, separator: re.Pattern[str]) -> list[str]:
    """Both sides are split alike, so an item may itself hold a comma."""
    parts = _listed(text) or [_BULLET.sub("", re.sub(r"^\[([^\[\]]*)\]$", r"\1", text))]
    pieces = (piece for part in parts for piece in ([part] if structure(part) else separator.split(part)))
    return [piece.strip() for piece in pieces if piece.strip()]


def _is_the_list(answer: str, task: Task) -> bool:
    lists = map(_listed, layers(answer)) if isinstance(task.expected, tuple) else ()
    same = partial(same_answer, asked=task.instruction)
    return any(len(items) == len(task.answers) and all(map(same, items, task.answers)) for items in lists)


def _listed(text: str) -> list[str]:
    value = json.loads(text) if structure(text) else None
    return list(map(as_text, value)) if isinstance(value, list) else listed_texts(text)


def _only_field(text: str) -> dict[str, str]:
    """Empty unless the text is a JSON object with one field."""
    value = json.loads(text) if structure(text) else None
    return {name: as_text(item) for name, item in value.items()} if isinstance(value, dict) and len(value) == 1 else {}


def structure(text: str) -> object:
    """A JSON object or list in a form that compares by value, or None."""
    with suppress(ValueError, RecursionError, ArithmeticError):
        if text.lstrip().startswith(("{", "[")):
            return _comparable(json.loads(text, parse_float=Decimal, parse_int=lambda n: Decimal(int(n))))
    return None


def _comparable(value: Any) -> object:
    """With each value's type, since Python takes `true` for 1."""
    if isinstance(value, dict):
        return dict, {name: _comparable(item) for name, item in value.items()}
    return type(value), list(map(_comparable, value)) if isinstance(value, list) else value
