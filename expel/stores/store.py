"""A store: one folder, with the database and its index."""

from collections.abc import Sequence
from pathlib import Path

from expel.core.errors import InputError
from expel.stores import erasing, portable
from expel.stores.chroma import ChromaCache
from expel.stores.database import Database
from expel.stores.extraction import SqlBatches, SqlLog
from expel.stores.index import EmbedderChoice, TaskIndex
from expel.stores.marks import SqlChoice, SqlReleases
from expel.stores.online import SqlOnlineCursor
from expel.stores.pool import SqlPool
from expel.stores.runs import SqlJournal, SqlRuns
from expel.stores.skills import SqlSkills
from expel.stores.turns import SqlTurns
from expel.stores.vectors import SqlVectors


class Store:
    """Touches the disk only when first used, and creates the folder then.

    An `exact` one keeps no Chroma folder, which would cost threads and memory for each of many small stores.
    """

    def __init__(self, db: Database, embedder: EmbedderChoice, chroma_url: str | None, *, exact: bool = False) -> None:
        self.db, self.folder, self.redact = db, db.path.parent, db.redact
        self.pool = SqlPool(db)
        self.log = SqlLog(db)
        self.batches = SqlBatches(db)
        self.runs = SqlRuns(db)
        self.journal = SqlJournal(db)
        self.turns = SqlTurns(db)
        self.online = SqlOnlineCursor(db)
        self.mix = SqlChoice(db, "mix", "both")
        self.learner = SqlChoice(db, "learner", "paper")
        self.evaluator = SqlChoice(db, "evaluator", "{}")
        self.synced = SqlChoice(db, "sync", "{}")
        self.releases = SqlReleases(db)
        self.vectors = SqlVectors(db)
        cache = ChromaCache(self.vectors, self.folder / "chroma", chroma_url, unused=exact and not chroma_url)
        self.index = TaskIndex(self.vectors, cache, embedder)
        self.skills = SqlSkills(db, self.index)

    def exists(self) -> bool:
        return self.db.exists()

    def redo(self, tasks: str) -> SqlChoice:
        """The list's version when a `redo` of these tasks began. Run again, it does not retire its own new work."""
        return SqlChoice(self.db, f"redo {tasks}", "")

    def check(self) -> None:
        """Raises if the database is damaged."""
        if (found := self.db.value("PRAGMA quick_check(1)")) != "ok":
            raise InputError(f"{self.db.path} is damaged ({found}). Keep a copy, then restore an export.")

    def erase(self, trajectory_ids: Sequence[str]) -> None:
        generation = self.vectors.generation
        erasing.erase(self.db, trajectory_ids)
        if generation != self.vectors.generation:
            self.index.discard(str(generation))

    def export_file(self, path: Path, *, replace: bool) -> dict[str, int]:
        return portable.export(self.db, path, replace=replace)

    def import_file(self, path: Path, *, is_scope: bool) -> dict[str, int]:
        return portable.restore(self.db, path, is_scope=is_scope)

    def close(self) -> None:
        self.index.close()
        self.db.close()
