"""Reads CSV, a spreadsheet or Parquet as rows."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from expel.core.errors import InputError
from expel.core.text import one_line, some
from expel.io import limits
from expel.io.extras import require_extra
from expel.io.text import read_bytes
from expel.io.workbooks import without_gaps

log = logging.getLogger(__name__)

Row = tuple[str, Any]
"""Where a record stands, and the record."""
KnownColumns = Callable[[Sequence[str]], int]
"""How many of a line's cells name a column that is sought. It is 0 if the line cannot be the header."""

_TITLE_LINES = 20
_PARQUET_ROWS = 16


def csv_rows(text: str, path: Path, known_columns: KnownColumns) -> Iterator[Row]:
    lines, delimiters = text.split("\n", _TITLE_LINES), "\t,;" if ".tsv" in path.name.lower() else ",;\t"
    splits = [
        max(
            ((next(csv.reader([line[:10_000]], delimiter=one), []), one) for one in delimiters), key=lambda s: len(s[0])
        )
        for line in lines[:_TITLE_LINES]
    ]
    found = _find_header([cells for cells, _ in splits], known_columns)
    start, delimiter = found or 0, splits[found or 0][1]
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter, strict=True)

    def numbered() -> Iterator[tuple[str, Sequence[str]]]:
        line = start + 1
        try:
            for cells in reader:
                yield f"{path}, line {line}", cells
                line = start + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: the quotes do not match ({error}).") from error

    return _under_the_header(numbered(), f" Put quotes around a value that holds {delimiter!r}.")


def spreadsheet_rows(path: Path, known_columns: KnownColumns, split: str | None) -> Iterator[Row]:
    """Of the sheet that has the header. If several have, each is a split, and the rows name theirs in a column.

    A cell gives its value, and not the format that it is shown in.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    data, row_numbers = without_gaps(read_bytes(path), path)

    def lines(sheet: str, at_most: int | None = None) -> list[list[str]]:
        grid = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False, nrows=at_most)
        return [list(map(_cell, row)) if row.count("") < len(row) else [] for row in grid]

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        tops = {name: top for name in book.sheet_names if (top := lines(name, _TITLE_LINES))}
        headers = {name: _find_header(top, known_columns) for name, top in tops.items()}
        if not (sheets := [name for name in tops if headers[name] is not None] or list(tops)[:1]):
            return iter(())
        name = _chosen(sheets, split, path)
        rows = [(f"{path}, row {row_numbers.get(n, n)}", cells) for n, cells in enumerate(lines(name), 1)]
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a spreadsheet: {error}. Save it again, or as CSV.") from error
    if others := [other for other in tops if other not in sheets]:
        log.warning("%s: only the sheet %r is read, and not %s.", path, name, some(list(map(repr, others)), 5))
    column = {"split": split} if sheets[1:] else {}
    return ((where, row | column) for where, row in _under_the_header(rows[headers[name] or 0 :]))


def _chosen(sheets: Sequence[str], split: str | None, path: Path) -> str:
    named = [name for name in sheets if not sheets[1:] or name.strip().casefold() == (split or "").casefold()]
    if not named:
        raise InputError(f"{path} has tasks on several sheets. Choose with --split: {some(sheets, 12):.300}.")
    return named[0]


def parquet_rows(path: Path) -> Iterator[Row]:
    require_extra("parquet", f"Reading {path}", "pyarrow")
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(read_bytes(path)))
        size = sum(file.metadata.row_group(number).total_byte_size for number in range(file.num_row_groups))
        limits.check_size(size, limits.FILE_BYTES, f"{path}, once unpacked,")
        limits.check_values(file.metadata.num_rows * file.metadata.num_columns, str(path))
        batches, size = [], 0
        for batch in file.iter_batches(_PARQUET_ROWS):  # A value that repeats is stored once, and counted once above.
            limits.check_size(size := size + batch.nbytes, limits.FILE_BYTES, f"{path}, once unpacked,")
            batches.append(batch)
        table = pyarrow.Table.from_batches(batches, file.schema_arrow)
        as_written = [one.with_type(pyarrow.string()) if one.type == pyarrow.float32() else one for one in table.schema]
        rows = table.cast(pyarrow.schema(as_written)).to_pylist()  # Widened, a 0.1 would gain digits.
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {one_line(str(error)):.200}") from error
    return ((f"{path}, row {number}", _as_json(row)) for number, row in enumerate(rows, 1))


def _find_header(lines: Sequence[Sequence[str]], known_columns: KnownColumns) -> int | None:
    """A title may stand above it. A line with one known name, below an unknown header as wide, is a row of data."""
    widest_above = 0
    for number, cells in enumerate(lines):
        width, known = sum(bool(cell.strip()) for cell in cells), known_columns(cells)
        if known > 1 or (known and width > widest_above):
            return number
        is_title = any(re.search(r"(?:^|\s)\d", cell) for cell in cells) and not widest_above > 1
        widest_above = max(widest_above, 1 if is_title and width == 2 else width)
    return None


def _under_the_header(lines: Iterable[tuple[str, Sequence[str]]], advice: str = "") -> Iterator[Row]:
    lines = iter(lines)
    where, cells = next(lines, ("", []))
    header = [name.strip() for name in cells]
    counts = Counter(header)
    if repeated := [name for name in header if name and counts[name] > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]!r}.")
    for where, cells in lines:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{where}: {len(cells)} values under {len(header)} columns.{advice}")
        if any(cell.strip() for cell in cells):
            padded = zip(header, [*cells, *[""] * len(header)], strict=False)
            yield where, {name: cell for name, cell in padded if name}


def _cell(value: object) -> str:
    """A spreadsheet keeps every number as a float, and shows 15 digits of a fraction."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else f"{Decimal(f'{value:.15g}'):f}"
    return str(value).lower() if isinstance(value, bool) else str(_as_json(value)).replace("\r\n", "\n")


def _as_json(value: Any) -> Any:
    """Bytes become an empty data URI, which is named but never shown to a model."""
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, bytes):
        return "data:application/octet-stream;base64,"
    return str(value) if isinstance(value, datetime | date | time | timedelta | Decimal) else value
