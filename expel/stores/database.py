"""The SQLite file: opening, migrating, and transactions that threads and processes can share."""

import errno
import json
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from expel.core import standing
from expel.core.errors import ExpelError, InputError, Stop
from expel.core.records import Record, Redact, Trajectory
from expel.core.text import digest, wording
from expel.messages import search
from expel.stores import forking, identifiers, sketches
from expel.stores.migrations import MIGRATIONS

_REFERENCE = re.compile(r'"\\u0001([0-9a-f]{16})"')
_SHARED = re.compile(r'("(?:system|tools|lessons)":)("(?:[^"\\]|\\.){100,}+")')
AMONG = "IN (SELECT value FROM json_each(?))"
"""Its parameter is a JSON list."""
_OLDEST_SQLITE = (3, 35)
"""For RETURNING and MATERIALIZED."""
_WAIT_SECONDS = 60
_ADVICE = {
    **dict.fromkeys(("FULL", "IOERR"), "The disk is full or failing. All that was saved before is whole."),
    **dict.fromkeys(
        ("READONLY", "CANTOPEN"), "Even reading a store writes to its folder. Check the permissions, or copy it."
    ),
    **dict.fromkeys(("CORRUPT", "NOTADB"), "Keep a copy, then restore an export, or try `.recover` in sqlite3."),
    "BUSY": "Another process has been writing to it for a minute.",
}


class NewerFormat(InputError):
    """A later version of expel wrote the file."""


class Database:
    """The file is opened, or created, at the first query. So a command that fails its checks leaves nothing."""

    def __init__(
        self,
        path: Path,
        version: int = len(MIGRATIONS),
        redact: Redact = copy,
        create: Callable[[], None] | None = None,
    ) -> None:
        """With `create`, which makes the folder, only a write creates the file. Until then it reads as empty."""
        self.path = path
        self.redact = redact
        self._version, self._create = version, create
        self._lock = threading.RLock()
        self._opened: sqlite3.Connection | None = None
        self._inode = 0
        forking.watched.add(self)

    def exists(self) -> bool:
        return self.path.is_file()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Runs one statement. A store that fails stops the run, since no more work could be kept."""
        if self._create and not self._opened and sql.lstrip().startswith(("SELECT", "WITH")) and not self.exists():
            return _empty().query(sql, *parameters)
        with self._lock:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.DatabaseError as error:
                raise Stop(f"Cannot use {self.path}: {error}. {_advice(error)}".strip()) from error

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.query(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        return next(iter(self.column(sql, *parameters)), None)

    def dump(self, record: Record) -> str:
        """The record as it is stored."""
        return record.model_dump_json(context=self.redact)

    def packed(self, record: str) -> str:
        """With references in place of the long texts that many records repeat, which are stored once."""

        def reference(found: re.Match[str]) -> str:
            self.query("INSERT OR IGNORE INTO shared_texts VALUES (?, ?)", name := digest(found[2]), found[2])
            return f'{found[1]}"\\u0001{name}"'

        return _SHARED.sub(reference, record)

    def unpacked(self, record: str) -> str:
        sql = "SELECT text FROM shared_texts WHERE id = ?"
        return _REFERENCE.sub(lambda found: self.value(sql, found[1]) or found[0], record)

    def meta(self, name: str) -> str | None:
        value: str | None = self.value("SELECT value FROM meta WHERE name = ?", name)
        return value

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A nested one joins the outer. Never await inside one: coroutines share the connection."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.query("BEGIN IMMEDIATE")
            try:
                yield
                self.query("COMMIT")
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.close()
            self._opened = None

    def close_if_deleted(self) -> None:
        """An open file outlives its name, so a store that another process deleted would still answer."""
        try:
            deleted = self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            deleted = True
        if deleted and self._opened:
            self.close()

    def before_fork(self) -> None:
        self._lock.acquire()
        self.close()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = threading.RLock()
        else:
            self._lock.release()

    def make_folder(self) -> None:
        (self._create or partial(self.path.parent.mkdir, parents=True, exist_ok=True))()

    def _connect(self) -> sqlite3.Connection:
        self.make_folder()
        opened = sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        self._inode = self.path.stat().st_ino
        return opened

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._opened is None:
            check_sqlite()
            try:
                self._opened = self._connect()
                for name, function in _FUNCTIONS.items():
                    self._opened.create_function(name, 1, function, deterministic=True)
                self._prepare()
            except (sqlite3.Error, OSError, ExpelError) as error:
                self.close()
                cause = error.__cause__ or error
                kind = NewerFormat if isinstance(error, NewerFormat) else InputError
                raise kind(f"Cannot open {self.path}: {cause}. {_advice(cause)}".strip()) from error
        return self._opened

    def _prepare(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise NewerFormat(f"it has format {version}, and this expel reads up to {len(MIGRATIONS)}; upgrade expel")
        self.query("PRAGMA foreign_keys = ON")
        self.query("PRAGMA synchronous = NORMAL")
        if version < self._version:
            self._upgrade()

    def _upgrade(self) -> None:
        # Switching to WAL does not wait for other processes as a transaction does.
        with FileLock(self.path.with_suffix(".lock")):
            self.query("PRAGMA journal_mode = WAL")
            self._migrate()

    def _migrate(self) -> None:
        with self.transaction():
            for migration in MIGRATIONS[self.value("PRAGMA user_version") : self._version]:
                for statement in migration.split(";"):
                    self.query(statement)
            self.query(f"PRAGMA user_version = {self._version}")


class MemoryDatabase(Database):
    """Starts empty, or as the bytes of a database file. Nothing is written to `path`, which only names it.

    With a `refusal`, a transaction raises it.
    """

    def __init__(self, path: Path, contents: bytes = b"", refusal: str = "") -> None:
        super().__init__(path)
        self._contents, self._refusal = contents, ""
        self.query("SELECT 1")
        self._refusal = refusal

    def exists(self) -> bool:
        return True

    def transaction(self) -> AbstractContextManager[None]:  # type: ignore[override]
        if self._refusal:
            raise InputError(self._refusal)
        return super().transaction()

    def serialized(self) -> bytes:
        self.query("VACUUM")
        return self._connection.serialize()

    def close(self) -> None:
        """It holds no file, and could not be opened again."""

    def _connect(self) -> sqlite3.Connection:
        opened = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        if self._contents:
            opened.deserialize(self._contents)
        self._contents = b""
        return opened

    def _upgrade(self) -> None:
        self._migrate()


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(
            f"expel needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or newer, and this Python has "
            f"{'.'.join(map(str, sqlite3.sqlite_version_info))}. "
            "Use a Python that brings its own, such as one from uv, conda or python.org."
        )


@cache
def _empty() -> Database:
    return MemoryDatabase(Path())


def _advice(error: BaseException) -> str:
    kind = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").partition("_")[0]
    return _ADVICE.get(
        {errno.ENOSPC: "FULL", errno.EROFS: "READONLY", errno.EACCES: "READONLY"}.get(getattr(error, "errno", 0), kind),
        "",
    )


def _searchable(record: str) -> str:
    return search.folded("\n".join(text for _, text in search.texts_of(json.loads(record))))


def _words(text: str) -> str:
    """As a JSON list, with the keys of its identifiers at the end."""
    return json.dumps([*dict.fromkeys(re.findall(r"\w{2,40}", text.casefold())), *identifiers.keys(text)])


_FUNCTIONS: dict[str, Callable[[str], str | bytes]] = {
    "searchable": _searchable,
    "folded": search.folded,
    "sketch": sketches.sketch,
    "words": _words,
    "wording": wording,
    "answer_mark": standing.answer_mark,
    "task_marks": lambda record: json.dumps(standing.task_marks(Trajectory.model_validate_json(record))),
    "shared_ids": lambda record: " ".join(_REFERENCE.findall(record)),
}
