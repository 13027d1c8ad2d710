"""A whole store as one JSON Lines file: a header, a line for each row, and a closing line with the counts.

Each scope follows in the same form, and has its name in its header.
A name that ends in `.gz` is compressed. The rows keep the format that they were written in, and an import migrates
them, so an export opens wherever its store would.
"""

import base64
import gzip
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, nullcontext
from itertools import count
from pathlib import Path
from typing import IO, Any, TextIO

from pydantic import BaseModel

from expel.core.errors import ExpelError, InputError
from expel.core.insights import Batch, Revision
from expel.core.records import Record, Trajectory
from expel.core.skills import Skill
from expel.io import limits
from expel.io.text import check_file, stream_text
from expel.io.writing import atomic_write, scratch_folder, sweep
from expel.stores.database import Database
from expel.stores.migrations import MIGRATIONS
from expel.stores.scopes import ScopeFolders
from expel.stores.vectors import new_generation

_TABLES = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%' ORDER BY rowid"
_RECORDS: dict[str, type[Record]] = {
    "trajectories": Trajectory,
    "rollouts": Trajectory,
    "revisions": Revision,
    "batches": Batch,
    "skills": Skill,
}
_ROWS_PER_READ = 1000
_HEADER_CHARACTERS = 8000
_BLANK_LINES = 1000
_INCOMPLETE = "is cut short, or lines were taken out of it. Export the store again."


class _Header(BaseModel):
    expel_store: int
    scopes: int = 0
    """How many follow."""
    scope: str = ""


def export(db: Database, path: Path, *, replace: bool) -> dict[str, int]:
    """Writes one moment of the store, even while others use it. Returns the number of rows in each table."""
    if not path.name.lower().endswith((".jsonl", ".jsonl.gz")):
        raise InputError(f"{path}: the name must end in .jsonl or .jsonl.gz.")
    packed = path.suffix.lower() == ".gz"
    scopes = ScopeFolders(db.path.parent)
    names = scopes.names()
    with atomic_write(path, replace=replace) as file, gzip.open(file, "wb") if packed else nullcontext(file) as stream:
        counts = _write(db, stream, {"scopes": len(names)} if names else {})
        for name in names:
            with closing(Database(scopes.folder(name) / db.path.name)) as scope:
                counts += _write(scope, stream, {"scope": name})
    return dict(counts + Counter(scopes=len(names)))


def _write(db: Database, stream: IO[bytes] | gzip.GzipFile, header: dict[str, object]) -> Counter[str]:
    counts = Counter[str]()
    stream.write(_line({"expel_store": db.value("PRAGMA user_version")} | header))
    for table, row in _rows(db.path):
        counts[table] += 1
        stream.write(_line({"table": table, "row": row}))
    stream.write(_line({"end": counts}))
    return counts


def restore(db: Database, path: Path, *, is_scope: bool) -> dict[str, int]:
    """Builds the store beside its place, and moves it in only once the whole file has proved sound."""
    _refuse_existing(db.path)
    existing = [folder for folder in db.path.parents if folder.is_dir()]
    try:
        for folder in existing[1:]:  # A killed import may have made the nearer folders after it began.
            sweep(folder)
        with scratch_folder(existing[0]) as scratch:
            drafts, scopes = ScopeFolders(scratch), ScopeFolders(db.path.parent)
            with stream_text(path) as stream:
                counts = _build_all(scratch / db.path.name, stream, path, is_scope=is_scope)
            moves = {drafts.folder(name): scopes.folder(name) for name in drafts.names()}
            for target in (db.path, *moves.values()):
                _refuse_existing(target)
            db.make_folder()
            for draft, target in (moves | {scratch / db.path.name: db.path}).items():
                target.parent.mkdir(exist_ok=True)
                draft.rename(target)
    except OSError as error:
        raise InputError(f"Cannot import {path}: {error.strerror}.") from error
    return counts


def _refuse_existing(target: Path) -> None:
    if target.exists():
        raise InputError(f"There is already a store at {target.parent}. Import into a new --store.")


def _rows(database: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN")
        for (table,) in connection.execute(_TABLES).fetchall():
            for row in connection.execute(f"SELECT * FROM {table}"):
                yield table, dict(row)


def _line(value: object) -> bytes:
    return json.dumps(value, default=lambda blob: {"base64": base64.b64encode(blob).decode()}).encode() + b"\n"


def _build_all(draft: Path, stream: TextIO, path: Path, *, is_scope: bool) -> dict[str, int]:
    header = _header(stream.readline(_HEADER_CHARACTERS), path)
    if header.scopes and is_scope:
        raise InputError(f"{path} holds scopes of its own, so it cannot become a scope. Leave out --scope.")
    check_file(path, size=None)
    lines, scopes = _numbered(stream), ScopeFolders(draft.parent)
    counts = _build(draft, header.expel_store, lines, path)
    for number, line in lines:
        try:
            scope = _header(line, path)
        except InputError as error:
            raise InputError(f"{path}, line {number}: not a row of a store, nor the start of a scope.") from error
        if not scope.scope or scopes.folder(scope.scope).exists():
            raise InputError(f"{path}, line {number}: a scope without a name of its own.")
        scopes.create(scope.scope)
        counts += _build(scopes.folder(scope.scope) / draft.name, scope.expel_store, lines, path)
        counts["scopes"] += 1
    if counts["scopes"] != header.scopes:
        raise InputError(f"{path} {_INCOMPLETE}")
    return dict(counts)


def _numbered(stream: TextIO) -> Iterator[tuple[int, str]]:
    """The numbered lines after the first. Blank ones are skipped, but not without end."""
    blank = count(1)
    return ((n, line) for n, line in enumerate(stream, 2) if not line.isspace() or next(blank) >= _BLANK_LINES)


def _build(draft: Path, version: int, lines: Iterator[tuple[int, str]], path: Path) -> Counter[str]:
    with closing(Database(draft, version)) as db, db.transaction():
        counts = _insert(db, lines, path)
        # A copy must not share a collection with its original on a Chroma server.
        new_generation(db)
    with closing(Database(draft)) as db:
        for table, kind in _RECORDS.items():
            _check(db, table, kind, path)
        if run := db.value("SELECT id FROM runs WHERE report IS NOT NULL AND NOT json_valid(report)"):
            raise InputError(f"{path}: the report of run {run} is damaged.")
    return counts


def _header(line: str, path: Path) -> _Header:
    try:
        header = _Header.model_validate_json(line)
    except ValueError as error:
        raise InputError(
            f"{path} is not a file of `expel export`. For a list of insights, use `expel insights import`."
        ) from error
    if not 1 <= (version := header.expel_store) <= len(MIGRATIONS):
        raise InputError(f"{path} has format {version}, and this expel reads up to {len(MIGRATIONS)}. Upgrade expel.")
    return header


def _insert(db: Database, lines: Iterator[tuple[int, str]], path: Path) -> Counter[str]:
    columns = {table: db.column("SELECT name FROM pragma_table_info(?)", table) for table in db.column(_TABLES)}
    counts: Counter[str] = Counter()
    promised = None
    for number, line in lines:
        try:
            entry = limits.load_json(line, "it")
            if "end" in entry:
                promised = entry["end"]
                break
            table = entry["table"]
            cells = [entry["row"][name] for name in columns[table]]
            values = [base64.b64decode(cell["base64"]) if isinstance(cell, dict) else cell for cell in cells]
            db.query(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", *values)
        except (ValueError, KeyError, TypeError, OverflowError, ExpelError) as error:
            raise InputError(f"{path}, line {number}: not a row of a store ({error.__cause__ or error}).") from error
        counts[table] += 1
    if promised != counts:
        raise InputError(f"{path} {_INCOMPLETE}")
    return counts


def _check(db: Database, table: str, kind: type[Record], path: Path) -> None:
    last = 0
    while rows := db.query(f"SELECT rowid, record FROM {table} WHERE rowid > ? LIMIT ?", last, _ROWS_PER_READ):
        for last, record in rows:
            try:
                kind.model_validate_json(record)
            except ValueError as error:
                raise InputError(f"{path}: record {last} of its {table} is damaged.") from error
