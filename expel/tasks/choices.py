"""A file's choices, and expected answers that name one by its text, its letter or its number."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from expel.core.choices import find_choice
from expel.core.errors import InputError
from expel.core.records import Task
from expel.io.rows import parse_json
from expel.tasks.shapes import answer_of, scalar_text

log = logging.getLogger(__name__)

Labelled = dict[str, str]
"""By a label such as `B`, the choice. Where the file gives no labels, they are the letters from A.
An empty one is no choice, but keeps its place for answers that count."""
_Lookup = Callable[[str, Labelled], str | None]


def read_choices(value: object) -> Labelled:
    """A list, an object by label, or labels beside texts. In a table's cell, a list or values between `|`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        listed = answer_of(value, in_a_cell=True)
        value = listed if isinstance(listed, tuple) else parse_json(value, Path("the choices"))
    value = value.split("|") if isinstance(value, str) else value
    if isinstance(value, Mapping) and isinstance(value.get("label"), list) and isinstance(value.get("text"), list):
        value = dict(zip(value["label"], value["text"], strict=False))
    if isinstance(value, list | tuple) and all(
        isinstance(one, Mapping) and {"label", "text"} <= {*one} for one in value
    ):
        value = {one["label"]: one["text"] for one in value}
    if isinstance(value, list | tuple):
        value = {chr(ord("A") + number): one for number, one in enumerate(value)}
    if not isinstance(value, Mapping) and scalar_text(value):
        raise InputError("choices must be a list.")
    given = value.items() if isinstance(value, Mapping) else ()
    choices = {str(label): scalar_text(one) or "" for label, one in given}
    return choices if any(choices.values()) else {}


def with_choices(read: Sequence[tuple[str, Task, Labelled]], counted_from: int | None) -> tuple[list[Task], str]:
    """The tasks with each expected answer as a choice's text, and a note if the file named them otherwise.

    One reading holds for the whole file. Taken row by row, the index 1 could pass for the choice "1".
    """
    answers = [(where, answer, choices) for where, task, choices in read if choices for answer in task.answers]
    firsts = (0, 1) if counted_from is None else (counted_from,)
    by_number = {f"The expected answers count the choices from {n}.": _by_number(n) for n in firsts}
    labelled = "The expected answers are read as the labels of the choices."
    readings: dict[str, _Lookup] = {"": _by_text, labelled: _by_label, **by_number}
    fitting = [note for note, lookup in readings.items() if all(lookup(a, choices) for _, a, choices in answers)]
    counting = [note for note in fitting if note in by_number]
    if not fitting:
        best = max(readings.values(), key=lambda lookup: sum(bool(lookup(a, choices)) for _, a, choices in answers))
        where, answer, choices = next(one for one in answers if not best(*one[1:]))
        listed = ", ".join(_texts(choices))
        raise InputError(f"{where}: the expected answer {answer!r} is not one of the choices: {listed:.200}.")
    if fitting == counting and len(counting) > 1:
        raise InputError(
            f"{answers[0][0]}: the expected answer {answers[0][1]} may count the choices from 0 or from 1. "
            "Say which, with --choices-from 0 or --choices-from 1."
        )
    note = counting[0] if answers and counting and counted_from is not None else fitting[0]
    tasks = [_resolved(task, choices, readings[note]) for _, task, choices in read]
    if counting and not note and len({task.choices for task in tasks}) > 1:
        log.warning("The expected answers are read as the choices' texts. If they are positions, give --choices-from.")
    return tasks, note


def _resolved(task: Task, choices: Labelled, lookup: _Lookup) -> Task:
    if not choices:
        return task
    answers = tuple(lookup(answer, choices) for answer in task.answers)
    expected = answers if isinstance(task.expected, tuple) else next(iter(answers), None)
    return task.replace(choices=_texts(choices), expected=expected)


def _texts(choices: Labelled) -> list[str]:
    return list(dict.fromkeys(filter(None, choices.values())))


def _by_text(answer: str, choices: Labelled) -> str | None:
    """An object with one field, such as `{"team": "billing"}`, stands for that field's value."""
    only = re.fullmatch(r'\{"[^"]*": "([^"\\]*)"\}', answer)
    listed = _texts(choices)
    return find_choice(answer, listed) or (find_choice(only[1], listed) if only else None)


def _by_label(answer: str, choices: Labelled) -> str | None:
    """pandas writes 2 as 2.0 in a column that has a gap."""
    return choices.get(label := answer.removesuffix(".0").strip("(). ")) or choices.get(label.upper())


def _by_number(first: int) -> _Lookup:
    return lambda answer, choices: _by_label(answer, {str(n): text for n, text in enumerate(choices.values(), first)})
