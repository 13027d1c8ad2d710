"""Which columns of a row are taken for which field of a task."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from expel.core.columns import COLUMNS, column_key
from expel.core.errors import InputError
from expel.core.text import some
from expel.tasks.shapes import ASSERTIONS, MISSING, at_path, is_blank

_OPTION = re.compile(r"(?:option|choice)?([a-j])|(?:option|choice|ending)(\d\d?)")
_ROLES = {"id": "the id", "instruction": "the instruction", "context": "context", "choices": "the choices"}


@dataclass(frozen=True)
class Columns:
    named: Mapping[str, str | None]
    """The user's own, for `id`, `instruction`, `expected` and `context`. Each may be a dotted path."""
    finds_options: bool = False
    """Whether columns such as `options` become the choices. A user's own agent has always read those itself."""
    outranked: Collection[Any] = ()
    """Columns that are not the answer, because other rows of the file have a likelier one."""

    def of(self, row: Mapping[Any, Any]) -> dict[str, list[Any]]:
        """By field, its columns. Only the context and the choices have several."""
        taken = {name: found[:1] for name in COLUMNS if (found := self.candidates(name, row))}
        if "instruction" not in taken:
            raise _missing("instruction", self.named.get("instruction"), row)
        if not self.named.get("expected"):
            taken |= _expected_within(row, taken)
        if context := self._context(row, taken["instruction"][0]):
            taken["context"] = context
        options = _option_columns(row, taken) if self.finds_options and "choices" not in taken else []
        if options and not {*options} & {*context}:
            taken["choices"] = options
        for name in ("id", "expected"):
            if self.named.get(name) and name not in taken:
                raise _missing(name, self.named[name], row)
        return taken

    def candidates(self, name: str, row: Mapping[Any, Any]) -> list[Any]:
        """The columns that could be this field, the best first."""
        by_key = {column_key(column): column for column in row}
        if path := self.named.get(name):
            found = by_key.get(ASSERTIONS if path.startswith("__expected") else column_key(path), path.strip())
            if at_path(row, str(found)) is not MISSING:
                return [found]
            head = by_key.get(column_key(path.partition(".")[0]))
            return [head] if name == "expected" and head is not None and is_blank(row[head]) else []
        picked = {column_key(one) for paths in self.named.values() for one in (paths or "").split(",")}
        picked |= {*map(column_key, self.outranked)}
        return [by_key[key] for key in COLUMNS[name] if key in by_key and key not in picked]

    def known(self, cells: Sequence[str]) -> int:
        """How many cells of a line are columns that we seek. Without one for the instruction, it is no header."""
        heads = {column_key(cell.partition(".")[0]) for cell in cells} | {*map(column_key, cells)}
        wanted = {
            name: [path, path.partition(".")[0]] if (path := self.named.get(name)) else COLUMNS[name]
            for name in COLUMNS
        }
        found = {name for name, names in wanted.items() if heads & {*map(column_key, names)}}
        exported = any(cell.strip().lower().startswith(("__expected", "input_")) for cell in cells)
        return len(found | {"instruction"}) if "instruction" in found or exported else 0

    def _context(self, row: Mapping[Any, Any], instruction: object) -> list[Any]:
        """Alpaca's `input` belongs to its `instruction`."""
        given = self.named.get("context") or ""
        paths = [given] if at_path(row, given) is not MISSING else [path.strip() for path in given.split(",")]
        for path in (path for path in paths if path and at_path(row, path) is MISSING):
            raise _missing("context", path, row)
        by_key = {column_key(column): column for column in row}
        alpaca = column_key(instruction) == "instruction" and "input" in by_key and not self.named.get("instruction")
        alpaca = alpaca and by_key["input"] in self.candidates("instruction", row)
        return [*[by_key.get("input")] * alpaca, *(by_key.get(column_key(path), path) for path in paths if path)]


@dataclass
class Reading:
    """How the rows of one file were read."""

    taken: dict[str, dict[Any, None]] = field(default_factory=dict)
    rivals: dict[Any, None] = field(default_factory=dict)
    """Other columns that could hold the expected answer."""
    seen: dict[Any, None] = field(default_factory=dict)

    def add(self, row: Mapping[Any, Any], taken: Mapping[str, Sequence[Any]], rivals: Iterable[Any]) -> None:
        for name, columns in taken.items():
            self.taken.setdefault(name, {}).update(dict.fromkeys(columns))
        self.rivals |= dict.fromkeys(rivals)
        self.seen |= dict.fromkeys(row)

    def summary(self) -> str:
        roles = _ROLES | {"expected": "the expected answer"}
        parts = [f"{_names(self.taken[name])} as {role}" for name, role in roles.items() if name in self.taken]
        return f"Read {', '.join(parts)}." + " No expected answer was found; --expected-column names one." * (
            "expected" not in self.taken
        )

    def doubts(self, also_used: Iterable[str | None]) -> list[str]:
        read = [*(column for columns in self.taken.values() for column in columns), *also_used]
        used = {column_key(part) for column in read for part in (column, str(column).partition(".")[0])}
        rivals = [column for column in self.rivals if column_key(column) not in used]
        unread = [
            c for c in self.seen if column_key(c) not in used and c not in self.rivals and not _is_nested(c, used)
        ]
        doubts = {
            f"{_names(rivals)} could also be the expected answer. Choose with --expected-column.": rivals,
            f"Not read: {_names(unread)}. Only your own agent or evaluator gets that, in task.metadata. "
            "To show a column to the model, name it with --context-column.": unread,
        }
        return [doubt for doubt, holds in doubts.items() if holds]


def _expected_within(row: Mapping[Any, Any], taken: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """An object's own `answer` is the answer, as it is when an agent returns one. promptfoo has assertions instead."""
    if "expected" not in taken:
        return {"expected": [ASSERTIONS]} if "vars" in row and ASSERTIONS in row else {}
    value = row[column := taken["expected"][0]]
    names = list(value) if isinstance(value, Mapping) else []
    within = {
        "answer": "answer" in names,
        "text": "answer_start" in names,  # SQuAD.
        **{name: names == [name] for name in ("output", "message", "messages")},  # LangSmith.
    }
    paths = [f"{column}.{name}" for name, holds in within.items() if holds]
    return {"expected": paths[:1]} if paths else {}


def _option_columns(row: Mapping[Any, Any], taken: Mapping[str, Sequence[Any]]) -> list[Any]:
    """A list under `options`, or one column for each choice, from A, 0 or 1.

    Where the names alone could mean something else, the answer must point to one.
    """
    answer = str(at_path(row, str(taken["expected"][0]))).strip() if "expected" in taken else ""
    for column, value in row.items():
        if column_key(column) == "options" and isinstance(value, list | Mapping) and value:
            listed = value.values() if isinstance(value, Mapping) else value
            return [column] if answer in map(str, listed) or re.fullmatch(r"\(?[A-Z]\)?|\d", answer) else []
    options = {(found[1] or found[2]): column for column in row if (found := _OPTION.fullmatch(column_key(column)))}
    labels, count = sorted(options, key=lambda label: (len(label), label)), len(options)
    in_order = labels in ([*"abcdefghij"[:count]], *([str(n + first) for n in range(count)] for first in (0, 1)))
    meant = re.fullmatch(r"\(?[A-J]\)?", answer) or any(len(column_key(column)) > 1 for column in options.values())
    return [options[label] for label in labels] if count > 1 and in_order and meant else []


def _is_nested(column: object, used: set[str]) -> bool:
    """Whether it was read as a field of `inputs` or `outputs`."""
    return any(str(column).lower().startswith(name) and f"{name}s" in used for name in ("input", "output"))


def _missing(name: str, path: str | None, row: Mapping[Any, Any]) -> InputError:
    inner = (f"{column}.{key}" for column, value in row.items() if isinstance(value, Mapping) for key in value)
    fields = ", ".join(map(repr, [*row, *inner]))
    sought = f"Name one {path or name!r}, or pick one with --{name}-column."
    return InputError(f"no {name} among the fields {fields:.300}. {sought}")


def _names(columns: Iterable[Any]) -> str:
    return some([f"{column!r:.60}" for column in columns], 12)
