"""Picks one split of a file that holds several, such as train and test."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from expel.core.columns import column_key
from expel.core.errors import InputError
from expel.core.text import some
from expel.io.rows import Row, numbered

_USUAL = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}


def rows_of_split(rows: Sequence[Row], split: str | None, path: Path, is_task: Callable[[list[str]], int]) -> list[Row]:
    """A split is a list under its name, or the rows that have the name in a column `split`.

    `is_task` tells by an object's keys whether it is one task, whose lists are then no splits.
    """
    splits = _lists(rows[0][1], path, is_task) if len(rows) == 1 else {}
    if not rows or (split is None and len(splits) < 2):
        return next(iter(splits.values()), list(rows))
    splits = splits or _by_column(rows)
    if not splits:
        raise InputError(f"{path} has no splits, so leave out --split.")
    if found := [listed for name, listed in splits.items() if name.casefold() == (split or "").casefold()]:
        return found[0]
    fault = f"has no split {split!r}" if split else "holds several splits"
    raise InputError(f"{path} {fault}. Choose with --split: {some(list(splits), 12):.300}.")


def _lists(document: Any, path: Path, is_task: Callable[[list[str]], int]) -> dict[str, list[Row]]:
    if not isinstance(document, Mapping) or is_task(list(map(str, document))):
        return {}
    splits = {
        str(name): list(numbered(listed, f"{path}, {name}, entry"))
        for name, listed in document.items()
        if isinstance(listed, list) and listed and (isinstance(listed[0], Mapping | list) or column_key(name) in _USUAL)
    }
    return splits if _USUAL & {*map(column_key, splits)} else {}


def _by_column(rows: Sequence[Row]) -> dict[str, list[Row]]:
    splits: dict[str, list[Row]] = {}
    for where, row in rows:
        for column in (name for name in row if column_key(name) == "split") if isinstance(row, Mapping) else ():
            rest = {name: value for name, value in row.items() if name != column}
            splits.setdefault(str(row[column]).strip().casefold(), []).append((where, rest))
    return splits
