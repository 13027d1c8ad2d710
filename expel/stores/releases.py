"""A release's file: a database in the store's own format, with only the examples, their index, and a manifest.

It is read into memory, so that it serves from a read-only folder, and is migrated there as a store would be.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from expel.core.errors import ExpelError, InputError
from expel.core.records import Trajectory
from expel.core.releases import FORMAT, Manifest
from expel.io import limits
from expel.stores.database import Database, MemoryDatabase, NewerFormat, check_sqlite

_SQLITE = b"SQLite format 3\0"
_APPLICATION = b"ExRl"
"""SQLite keeps four bytes of its header, from the 68th, for the name of a file's kind."""
_HEADER_BYTES = 100
"""They also hold the size of a page, from the 16th, and the number of pages, from the 28th."""
_LARGEST = 2048 * limits.MEGABYTE
"""SQLite loads no more from memory."""


def frozen(source: Database, manifest: Manifest, examples: Mapping[str, Trajectory]) -> bytes:
    """`examples` has each task's, by the task's key. No word of any other trajectory is written."""
    db = MemoryDatabase(source.path)
    with db.transaction():
        db.query("PRAGMA defer_foreign_keys = ON")
        db.query("INSERT INTO meta VALUES ('release', ?)", manifest.model_dump_json())
        db.query("INSERT INTO meta VALUES ('embedder', ?)", manifest.embedder)
        for name in ("generation", "shared_sentences"):
            db.query("INSERT INTO meta SELECT ?1, ?2 WHERE ?2 IS NOT NULL", name, source.meta(name))
        _copy_examples(source, db, examples)
        _copy_index(source, db, examples)
    db.query(f"PRAGMA application_id = {int.from_bytes(_APPLICATION)}")
    return db.serialized()


def opened(path: Path) -> tuple[Database, Manifest]:
    check_sqlite()
    damaged = InputError(f"The release {path} is cut short or damaged. Copy it again.")
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
            if not header.startswith(_SQLITE) or header[68:72] != _APPLICATION:
                raise InputError(f"{path} is not a file of `expel release`.")
            if (size := file.seek(0, os.SEEK_END)) != int.from_bytes(header[16:18]) * int.from_bytes(header[28:32]):
                raise damaged
            limits.check_size(size, _LARGEST, f"The release {path}")
            file.seek(0)
            contents = file.read(size)
    except OSError as error:
        raise InputError(f"Cannot read the release {path}: {error.strerror}.") from error
    try:
        db = MemoryDatabase(path, contents)
        sound, manifest = db.value("PRAGMA quick_check(1)") == "ok", limits.load_json(db.meta("release") or "", "It")
        if manifest["format"] > FORMAT:
            raise NewerFormat(
                f"{path} has format {manifest['format']}, and this expel reads up to {FORMAT}; upgrade expel"
            )
        if sound:
            return db, Manifest.model_validate(manifest)
    except (ExpelError, ValueError, LookupError, TypeError) as error:
        raise error if isinstance(error, NewerFormat) else damaged from None
    raise damaged


def _copy_examples(source: Database, db: Database, examples: Mapping[str, Trajectory]) -> None:
    for position, key, *digests in source.query(
        "SELECT position, key, text_digest, wording FROM tasks ORDER BY position"
    ):
        if example := examples.get(key):
            sql = "INSERT INTO tasks (position, key, id, instruction, text_digest, wording) VALUES (?, ?, ?, ?, ?, ?)"
            db.query(sql, position, key, example.task.id, example.task.instruction, *digests)
    by_id = {example.id: example for example in examples.values()}
    for name, key in source.query("SELECT id, task FROM trajectories WHERE success ORDER BY position"):
        if example := by_id.get(name):
            sql = "INSERT INTO trajectories (id, task, trial, success, record) VALUES (?, ?, 0, 1, ?)"
            db.query(sql, name, key, example.model_dump_json())


def _copy_index(source: Database, db: Database, examples: Mapping[str, Trajectory]) -> None:
    """A word's rarity counts the tasks that are left out too, so each stays as a row without text."""
    for key, vector in source.query("SELECT task, vector FROM vectors ORDER BY position") if examples else ():
        if key in examples:
            db.query("INSERT INTO vectors (task, vector) VALUES (?, ?)", key, vector)
    shown = {word for example in examples.values() for word in json.loads(db.value("SELECT words(?)", example.request))}
    for word, position in source.query("SELECT word, task FROM words") if shown else ():
        if word in shown:
            blank = (
                "INSERT OR IGNORE INTO tasks (position, key, id, instruction, text_digest) VALUES (?1, ?1, '', '', '')"
            )
            db.query(blank, position)
            db.query("INSERT INTO words VALUES (?, ?)", word, position)
