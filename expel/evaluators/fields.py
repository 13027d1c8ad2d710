"""Partial credit for a JSON object, field by field."""

import json
from collections.abc import Iterator
from typing import Any

from expel.core.records import Attempt, Task, Verdict
from expel.core.text import some
from expel.evaluators.match import same_answer, structure
from expel.evaluators.presentation import layers

_Fields = dict[tuple[str, ...], Any]
_NAMED = 20


def fields(task: Task, attempt: Attempt) -> Verdict:
    """The score is the share of right fields among those that either side has. The feedback gives no value away."""
    given = next((found for found in map(fields_of, layers(str(attempt))) if found is not None), None)
    if given is None:
        return Verdict(success=False, feedback="The answer is not a JSON object.")
    verdicts = (_compared(given, fields_of(expected) or {}, task.instruction) for expected in task.answers)
    return max(verdicts, key=lambda verdict: verdict.score)


def fields_of(text: str) -> _Fields | None:
    """Each value by its path through the nested objects, or None if the text is no JSON object."""
    value = json.loads(text) if structure(text) else None
    return dict(_leaves(value, ())) if isinstance(value, dict) else None


def _leaves(value: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, item in value.items():
        yield from _leaves(item, (*path, name)) if item and isinstance(item, dict) else [((*path, name), item)]


def _compared(given: _Fields, wanted: _Fields, asked: str) -> Verdict:
    shared = [path for path in wanted if path in given]
    faults = {
        "Wrong": [path for path in shared if not _same(given[path], wanted[path], f"{' '.join(path)} {asked}")],
        "Missing": [path for path in wanted if path not in given],
        "Not asked for": [path for path in given if path not in wanted],
    }
    named = [f"{fault}: {some(list(map('.'.join, paths)), _NAMED)}." for fault, paths in faults.items() if paths]
    right, total = len(shared) - len(faults["Wrong"]), len(given.keys() | wanted.keys())
    return Verdict(success=not named, score=right / total if total else 1, feedback=" ".join(named))


def _same(given: Any, wanted: Any, asked: str) -> bool:
    if isinstance(given, str) and isinstance(wanted, str):
        return given == wanted or same_answer(given, wanted, asked)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(_same(*pair, asked) for pair in zip(given, wanted, strict=True))
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_same(given[name], wanted[name], asked) for name in wanted)
    return isinstance(given, bool) == isinstance(wanted, bool) and bool(given == wanted)
