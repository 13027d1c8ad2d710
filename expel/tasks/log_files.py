"""Streams the records of a log file. A bad one comes as its error, and the rest go on."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path
from typing import Any, TextIO

from expel.core.errors import InputError
from expel.io import limits
from expel.io.text import check_file, stream_text
from expel.messages.formats import is_message
from expel.tasks.traces import Traces, is_telemetry

Entry = tuple[int, Any]
"""A line's number, and the record that starts there or the `InputError` that it gave."""


@dataclass(frozen=True)
class FromFile:
    """A record from one of a folder's files, which an error about it must name."""

    path: Path
    record: Any


_TRAJECTORY_FILE = re.compile(r"(.+)\.traj(?:\.json)?")
_LIST_A_LINE = re.compile(r"\s*\[\s*\{.*\][ \t]*\r?\n\s*\[")
_DOCUMENT = re.compile(r'\s*(?:\[\s*(?:\[\s*)?[{\]]|\{[ \t]*\r?\n\s*")')
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_LINES_WITHOUT_A_RECORD = 100_000
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_log(path: Path) -> Iterator[Entry]:
    """A coding agent writes one file for each task, and names it by the task's id. A folder of those is read whole."""
    if not path.is_dir():
        named = _TRAJECTORY_FILE.fullmatch(path.name)
        for line, value in _records(path):
            yield line, {"instance_id": named[1], **value} if named and isinstance(value, dict) else value
        return
    if not (files := sorted(file for file in path.rglob("*.traj*") if _TRAJECTORY_FILE.fullmatch(file.name))):
        raise InputError(f"{path} is a folder, and holds no .traj or .traj.json file. Name a log file.")
    for file in files:
        for line, value in read_log(file):
            yield line, InputError(f"{file}: {value}") if isinstance(value, InputError) else FromFile(file, value)


def _records(path: Path) -> Iterator[Entry]:
    """The spans of a trace may lie anywhere in the file, so a file that holds some is read twice."""
    traces = Traces()
    for line, value in _with_messages_joined(_values(path)):
        if not is_telemetry(value):
            yield line, value
        else:
            yield from ((line, error) for error in traces.survey(line, value))
    yield from traces.conclude()
    for line, value in _values(path) if traces.lines else ():
        if line in traces.lines and is_telemetry(value):
            yield from ((line, record) for record in traces.records(line, value))


def _with_messages_joined(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Lone messages, one a line, are one conversation."""
    for lone, run in groupby(entries, lambda entry: _is_lone_message(entry[1])):
        if lone:
            lines, messages = zip(*run, strict=True)
            yield lines[0], list(messages)
        else:
            yield from run


def _is_lone_message(value: object) -> bool:
    return isinstance(value, dict) and is_message(value) and not value.keys() & {"messages", "steps", "success"}


def _values(path: Path) -> Iterator[Entry]:
    with stream_text(path) as stream:
        if "\0" in (start := stream.read(4096)):
            raise InputError(f"{path} is not text in an encoding that we know. Save it as UTF-8.")
        start += stream.readline(limits.RECORD_BYTES) + stream.read(80) if _DOCUMENT.match(start) else ""
    with stream_text(path) as stream:
        yield from (
            _document(stream, path) if _DOCUMENT.match(start) and not _LIST_A_LINE.match(start) else _lines(stream)
        )


def _lines(stream: TextIO) -> Iterator[Entry]:
    """It gives up on a file that has gone on for very long without a record."""
    latest = skipped = 0
    for number in count(1):
        try:
            line = rest = stream.readline(limits.RECORD_BYTES + 1)
            while rest and not rest.endswith("\n") and skipped <= limits.FILE_BYTES:
                skipped += len(rest := stream.readline(limits.MEGABYTE))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            yield number, InputError("The compressed file is cut short or damaged from here on.")
            return
        if not line:
            return
        if line.strip():
            yield number, (value := _parsed(line.lstrip("\ufeff")))
            latest, skipped = (number, 0) if isinstance(value, dict | list) else (latest, skipped)
        if number - latest > _LINES_WITHOUT_A_RECORD or skipped > limits.FILE_BYTES:
            yield number, InputError(f"There was no record from line {latest + 1} to here, so the rest was not read.")
            return


def _parsed(text: str) -> Any:
    try:
        limits.check_size(len(text), limits.RECORD_BYTES, "The record")
        if _UNDECODED.search(text):
            raise InputError("The record is not UTF-8.")
        return limits.load_json(text, "The record")
    except InputError as error:
        return error


def _document(stream: TextIO, path: Path) -> Iterator[Entry]:
    """A JSON list, or objects that each spread over several lines. Past a syntax error nothing can be told apart."""
    try:
        check_file(path)
    except InputError as error:
        raise InputError(f"{error} It is not one record a line, so it must be read whole.") from error
    limits.check_depth(text := stream.read(), str(path))
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
            if "[" in gap[0] and _is_lone_message(value):  # The whole list is one conversation.
                end = json.JSONDecoder().raw_decode(text, start := text.rindex("[", 0, start))[1]
        except ValueError as error:
            yield line, InputError(f"Not valid JSON ({error}), so the rest of the file was not read.")
            return
        yield line, _parsed(text[start:end])
