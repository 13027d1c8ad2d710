"""A release's file: a database in the store's own format, with only the examples, their index, and a manifest.

It is read into memory, so that it serves from a read-only folder, and is migrated there as a store would be.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from expel.core.errors import ExpelError, InputError
from expel.core.records import Trajectory
from expel.core.releases import FORMAT, Manifest
from expel.stores.database import Database, MemoryDatabase

_SQLITE = b"SQLite format 3\0"
_APPLICATION = b"ExRl"
"""SQLite keeps four bytes of its header, from the 68th, for the name of a file's kind."""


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
    try:
        contents = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the release {path}: {error.strerror}.") from error
    if not contents.startswith(_SQLITE) or contents[68:72] != _APPLICATION:
        raise InputError(f"{path} is not a file of `expel release`.")
    damaged = InputError(f"The release {path} is cut short or damaged. Copy it again.")
    try:
        db = MemoryDatabase(path, contents)
        sound, manifest = db.value("PRAGMA quick_check(1)") == "ok", json.loads(db.meta("release") or "")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{path} has format {manifest['format']}, and this expel reads up to {FORMAT}; upgrade expel"
            )
        if sound:
            return db, Manifest.model_validate(manifest)
    except (ExpelError, ValueError, LookupError) as error:
        raise error if "upgrade expel" in str(error) else damaged from None
    raise damaged


def _copy_examples(source: Database, db: Database, examples: Mapping[str, Trajectory]) -> None:
    for position, key, text in source.query("SELECT position, key, text_digest FROM tasks ORDER BY position"):
        if example := examples.get(key):
            sql = "INSERT INTO tasks (position, key, id, instruction, text_digest) VALUES (?, ?, ?, ?, ?)"
            db.query(sql, position, key, example.task.id, example.task.instruction, text)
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
