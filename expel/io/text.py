"""Turns a user's file into text. One that gzip compressed is unpacked, and lines end in a newline alone."""

import gzip
import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from expel.core.errors import InputError
from expel.io import limits

log = logging.getLogger(__name__)


def check_file(path: Path, size: int | None = limits.FILE_BYTES, line: int = limits.FILE_BYTES) -> None:
    """Refuses a file that is too large, or has too long a line, without holding it. A `size` of None allows any."""
    with _opened(path) as file:
        for _ in _blocks(file, path, size, line):
            pass


def read_bytes(path: Path, size: int = limits.FILE_BYTES, line: int = limits.FILE_BYTES) -> bytes:
    if path.is_file():  # A pipe can be read only once.
        check_file(path, size, line)
    with _opened(path) as file:
        return b"".join(_blocks(file, path, size, line))


def read_text(path: Path, size: int = limits.FILE_BYTES, line: int = limits.FILE_BYTES) -> str:
    """UTF-8, UTF-16 with its mark, or Windows-1252, as spreadsheets save it."""
    from bs4 import UnicodeDammit

    if not (data := read_bytes(path, size, line)):
        return ""
    read = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if "\0" in (text := read.unicode_markup or "") or (text and read.contains_replacement_characters):
        raise InputError(f"{path} is not text in an encoding that we know. Save it as UTF-8.")
    if text and not str(read.original_encoding).startswith("utf"):
        log.warning("%s is read as %s. If its text looks wrong, save it as UTF-8.", path, read.original_encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def stream_text(path: Path) -> Iterator[TextIO]:
    """For JSON Lines of any size. Bytes that are not UTF-8 become lone surrogates, so one line can be rejected."""
    from bs4.dammit import EncodingDetector

    with _opened(path) as file:
        rest, encoding = EncodingDetector.strip_byte_order_mark(start := file.read(4))
        file.seek(len(start) - len(rest))
        yield io.TextIOWrapper(
            file, encoding or "utf-8", "surrogateescape" if encoding in (None, "utf-8") else "replace"
        )


def _blocks(file: IO[bytes], path: Path, size: int | None, line: int) -> Iterator[bytes]:
    total = unbroken = values = 0
    if size is not None and not isinstance(file, gzip.GzipFile):
        limits.check_size(path.stat().st_size, size, str(path))
    while block := file.read(limits.MEGABYTE):
        if size is not None:
            limits.check_size(total := total + len(block), size, str(path))
            limits.check_values(values := values + _values_in(block), str(path))
        unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
        limits.check_size(unbroken, line, f"A line of {path}")
        yield block


def _values_in(block: bytes) -> int:
    """Each separator may begin one. An object or a list takes the memory of several."""
    separators, openings = (len(block) - len(block.translate(None, marks)) for marks in (b"\n\r,;\t", b"{["))
    return separators + 3 * openings


@contextmanager
def _opened(path: Path) -> Iterator[IO[Any]]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file  # type: ignore[misc]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
