"""Readies a workbook for calamine, which holds a sheet as a full grid: a stray cell in a far corner takes gigabytes."""

import io
import re
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from expel.core.errors import InputError
from expel.io import limits

_SMALL_GRID = 200_000
_PLACE = re.compile(rb"""(<(?:\w+:)?(?:c|row)\s(?:[^<>]*?\s)?r=["'])([A-Z]{0,3})(\d{1,10})(?=["'])""")
"""Of a cell or a row, in Excel's XML."""
_EMPTY_ROWS = re.compile(
    rb"""(<table:table-row\s[^<>]*?rows-repeated=")\d{4,}(?="[^<>]*+>\s*+
    (?>(?:<table:table-cell(?>(?:\s++table:[\w-]++="[^"]*+")*)\s*+/>\s*+)*)</table:table-row>)""",
    re.VERBOSE,
)
"""A thousand or more in a run, in OpenDocument's XML."""


def without_gaps(data: bytes, path: Path) -> tuple[bytes, dict[int, int]]:
    """Closes up the unused rows and columns if they are many. Also gives the old number of each row of Excel's."""
    if not data.startswith(b"PK"):
        return data, {}
    parts = _unpacked(data, path)
    if "content.xml" in parts:
        parts["content.xml"], found = _EMPTY_ROWS.subn(rb"\g<1>1", parts["content.xml"])
        return _packed(parts) if found else data, {}
    sheets = {name: _used(xml) for name, xml in parts.items() if b"sheetData" in xml}
    if _largest_grid(sheets.values()) <= _SMALL_GRID:
        return data, {}
    rows, columns = (_ranks({number for used in sheets.values() for number in used[axis]}) for axis in (0, 1))
    closed_up = [([rows[n] for n in down], [columns[n] for n in across]) for down, across in sheets.values()]
    limits.check_values(size := _largest_grid(closed_up), f"A sheet of {path}")
    if _largest_grid(sheets.values()) <= 2 * size:
        return data, {}

    def moved(place: re.Match[bytes]) -> bytes:
        return b"%s%s%d" % (place[1], place[2] and _letters(columns[_number(place[2])]), rows[int(place[3])])

    parts |= {name: _PLACE.sub(moved, parts[name]) for name in sheets}
    return _packed(parts), {new: old for old, new in rows.items()}


def _unpacked(data: bytes, path: Path) -> dict[str, bytes]:
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            size = sum(part.file_size for part in archive.infolist())
            limits.check_size(size, limits.FILE_BYTES, f"{path}, once unpacked,")
            return {part.filename: archive.open(part).read(part.file_size) for part in archive.infolist()}
    except (BadZipFile, EOFError, zlib.error, RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as a spreadsheet: {error}. Save it again, or as CSV.") from error


def _packed(parts: dict[str, bytes]) -> bytes:
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name, contents in parts.items():
            archive.writestr(name, contents)
    return file.getvalue()


def _used(sheet: bytes) -> tuple[set[int], set[int]]:
    """The numbers of its rows and of its columns."""
    rows, columns = set(), set()
    for place in _PLACE.finditer(sheet):
        columns.add(place[2])
        rows.add(place[3])
    return {*map(int, rows)}, {*map(_number, columns - {b""})}


def _largest_grid(sheets: Iterable[tuple[Collection[int], Collection[int]]]) -> int:
    return max((max(rows, default=0) * max(columns, default=1) for rows, columns in sheets), default=0)


def _ranks(numbers: set[int]) -> dict[int, int]:
    return {number: rank for rank, number in enumerate(sorted(numbers), 1)}


def _number(letters: bytes) -> int:
    return 26 * _number(letters[:-1]) + letters[-1] - ord("A") + 1 if letters else 0


def _letters(number: int) -> bytes:
    return _letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""
