"""Reads a file of records or a table as rows. Every error names the file and the place."""

import json
import logging
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Self

from expel.core.errors import InputError
from expel.core.text import one_line, some
from expel.io import limits
from expel.io.tables import KnownColumns, csv_rows, parquet_rows, spreadsheet_rows
from expel.io.tables import Row as Row
from expel.io.text import read_text

log = logging.getLogger(__name__)

_WRAPPERS = ("tasks", "data", "rows", "items", "examples", "tests", "samples", "questions")

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", *_SPREADSHEETS)
"""Their cells hold only text."""
_LONG_KEY = re.compile(
    rf"""(?:^|[\[{{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{limits.DEPTH}}}""",
    re.MULTILINE,
)
"""In TOML. The parser's memory grows with the square of a key's parts."""
_ALIAS_GROWTH = 50
_LONGEST_LINE = {".json": limits.FILE_BYTES, ".yaml": limits.RECORD_BYTES, ".yml": limits.RECORD_BYTES}


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_rows(path: Path, known_columns: KnownColumns, split: str | None = None) -> Iterator[Row]:
    if (kind := kind_of(path)) in _SPREADSHEETS:
        return spreadsheet_rows(path, known_columns, split)
    if kind == ".parquet":
        return parquet_rows(path)
    if kind not in (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".yaml", ".yml"):
        raise InputError(
            f"{path}: the name must end in .jsonl, .json, .csv, .tsv, .xlsx, .parquet, .yaml or, for a suite, .toml."
        )
    text = read_text(path, line=_LONGEST_LINE.get(kind, limits.LINE_BYTES))
    if kind in (".csv", ".tsv"):
        return csv_rows(text, path, known_columns)
    if kind in (".yaml", ".yml"):
        return numbered(_entries(parse_yaml(text, str(path)), path), f"{path}, entry")
    if text.lstrip().startswith("[") or (kind == ".json" and not re.search(r"(?m)\}[ \t]*\n\s*\{", text)):
        return numbered(_entries(parse_json(text, path), path), f"{path}, entry")
    lines = enumerate(text.split("\n"), 1)
    return ((f"{path}, line {n}", parse_json(line, path, first_line=n)) for n, line in lines if line.strip())


def numbered(records: Iterable[Any], noun: str) -> Iterator[Row]:
    return ((f"{noun} {number}", record) for number, record in enumerate(records, 1))


def _entries(document: Any, path: Path) -> list[Any]:
    """A list; or an object that wraps one list of objects, as in `{"tasks": [...]}`; or a single entry."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    wrapped = [value for name, value in document.items() if str(name).lower() in _WRAPPERS and isinstance(value, list)]
    if len(wrapped) != 1:
        return [document]
    if others := [
        repr(name) for name, value in document.items() if isinstance(value, dict | list) and value is not wrapped[0]
    ]:
        log.warning("%s: only its list of entries is read, and not %s.", path, some(others, 8))
    return wrapped[0]


def read_toml(path: Path) -> dict[str, Any]:
    """With the top-level names in lower case, and `_` for `-` or a space."""
    if _LONG_KEY.search(text := read_text(path)):
        raise InputError(f"{path} is nested too deeply: a key has over {limits.DEPTH} parts.")
    try:
        table = tomllib.loads(text, parse_float=_Decimal)
    except tomllib.TOMLDecodeError as error:
        hint = " Text needs straight quotes, and a Windows path 'single' ones." if "(at line" in str(error) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path} is nested too deeply, or holds a huge number.") from error
    return plain_names(table, path)


def plain_names(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for written, value in table.items():
        if (name := re.sub(r"[- ]", "_", written.strip().lower())) in named:
            raise InputError(f"{path}: {name} is given twice.")
        named[name] = value
    return named


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    limits.check_depth(text, f"{path}, line {first_line}: the JSON")
    try:
        return json.loads(text, parse_float=_Decimal)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}, column {error.colno}).") from error
    except ValueError as error:
        raise InputError(f"{path}, line {first_line}: a number is huge.") from error


def parse_yaml(text: str, where: str) -> Any:
    """Every value but a null stays text, so `no` is not false and `007` is not 7."""
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
            start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
            for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
        }

    try:
        document = yaml.load(text, Loader)
        sizes = accumulate(map(len, json.JSONEncoder().iterencode(document)))
        if any(size > _ALIAS_GROWTH * (len(text) + 1000) for size in sizes):
            raise InputError(f"{where}: its aliases make it far too large.")
    except (yaml.YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InputError(f"{where} is not valid YAML: {one_line(str(error)):.300}.") from error
    return document


class _Decimal(float):
    """Prints as it was written, so that an expected answer of 41.70 does not become 41.7."""

    _written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number._written = written
        return number

    def __str__(self) -> str:
        return self._written
