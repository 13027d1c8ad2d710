"""A whole store as one JSON Lines file: a header, a line for each row, and a closing line with the counts.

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
from pathlib import Path
from typing import Any, TextIO

from expel.core import limits
from expel.core.errors import ExpelError, InputError
from expel.core.insights import Batch, Revision
from expel.core.records import Record, Trajectory
from expel.core.skills import Skill
from expel.io.text import check_file, stream_text
from expel.io.writing import atomic_write, scratch_folder, sweep
from expel.stores.database import Database
from expel.stores.migrations import MIGRATIONS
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
_HEADER_CHARACTERS = 200
_BLANK_LINES = 1000


def export(db: Database, path: Path, *, replace: bool) -> dict[str, int]:
    """Writes one moment of the store, even while others use it. Returns the number of rows in each table."""
    if not path.name.lower().endswith((".jsonl", ".jsonl.gz")):
        raise InputError(f"{path}: the name must end in .jsonl or .jsonl.gz.")
    packed = path.suffix.lower() == ".gz"
    header, counts = {"expel_store": db.value("PRAGMA user_version")}, Counter[str]()
    with atomic_write(path, replace=replace) as file, gzip.open(file, "wb") if packed else nullcontext(file) as stream:
        stream.write(_line(header))
        for table, row in _rows(db.path):
            counts[table] += 1
            stream.write(_line({"table": table, "row": row}))
        stream.write(_line({"end": counts}))
    return dict(counts)


def restore(db: Database, path: Path) -> dict[str, int]:
    """Builds the store beside its place, and moves it in only once the whole file has proved sound."""
    _refuse_existing(db)
    existing = [folder for folder in db.path.parents if folder.is_dir()]
    try:
        for folder in existing[1:]:  # A killed import may have made the nearer folders after it began.
            sweep(folder)
        with scratch_folder(existing[0]) as scratch:
            with stream_text(path) as stream:
                counts = _build(draft := scratch / db.path.name, stream, path)
            db.make_folder()
            _refuse_existing(db)
            draft.rename(db.path)
    except OSError as error:
        raise InputError(f"Cannot import {path}: {error.strerror}.") from error
    return counts


def _refuse_existing(db: Database) -> None:
    if db.path.exists():
        raise InputError(f"There is already a store at {db.path.parent}. Import into a new --store.")


def _rows(database: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN")
        for (table,) in connection.execute(_TABLES).fetchall():
            for row in connection.execute(f"SELECT * FROM {table}"):
                yield table, dict(row)


def _line(value: object) -> bytes:
    return json.dumps(value, default=lambda blob: {"base64": base64.b64encode(blob).decode()}).encode() + b"\n"


def _build(draft: Path, stream: TextIO, path: Path) -> dict[str, int]:
    version = _format(stream.readline(_HEADER_CHARACTERS), path)
    check_file(path, size=None)
    with closing(Database(draft, version)) as db, db.transaction():
        counts = _insert(db, stream, path)
        # A copy must not share a collection with its original on a Chroma server.
        new_generation(db)
    with closing(Database(draft)) as db:
        for table, kind in _RECORDS.items():
            _check(db, table, kind, path)
        if run := db.value("SELECT id FROM runs WHERE report IS NOT NULL AND NOT json_valid(report)"):
            raise InputError(f"{path}: the report of run {run} is damaged.")
    return counts


def _format(header: str, path: Path) -> int:
    try:
        version = int(json.loads(header)["expel_store"])
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise InputError(
            f"{path} is not a file of `expel export`. For a list of insights, use `expel insights import`."
        ) from error
    if not 1 <= version <= len(MIGRATIONS):
        raise InputError(f"{path} has format {version}, and this expel reads up to {len(MIGRATIONS)}. Upgrade expel.")
    return version


def _insert(db: Database, stream: TextIO, path: Path) -> dict[str, int]:
    columns = {table: db.column("SELECT name FROM pragma_table_info(?)", table) for table in db.column(_TABLES)}
    counts: Counter[str] = Counter()
    promised = None
    for number, line in enumerate(stream, 2):
        try:
            if line.isspace() and number - counts.total() < _BLANK_LINES:
                continue
            entry = limits.load_json(line, "it")
            if "end" in entry:
                promised = entry["end"]
                continue
            table = entry["table"]
            cells = [entry["row"][name] for name in columns[table]]
            values = [base64.b64decode(cell["base64"]) if isinstance(cell, dict) else cell for cell in cells]
            db.query(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", *values)
        except (ValueError, KeyError, TypeError, OverflowError, ExpelError) as error:
            raise InputError(f"{path}, line {number}: not a row of a store ({error.__cause__ or error}).") from error
        counts[table] += 1
    if promised != counts:
        raise InputError(f"{path} is cut short, or lines were taken out of it. Export the store again.")
    return dict(counts)


def _check(db: Database, table: str, kind: type[Record], path: Path) -> None:
    last = 0
    while rows := db.query(f"SELECT rowid, record FROM {table} WHERE rowid > ? LIMIT ?", last, _ROWS_PER_READ):
        for last, record in rows:
            try:
                kind.model_validate_json(record)
            except ValueError as error:
                raise InputError(f"{path}: record {last} of its {table} is damaged.") from error
