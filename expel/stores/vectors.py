"""The stored vectors of solved tasks, and exact search over them."""

from collections.abc import Iterator, Sequence
from uuid import uuid4

import numpy as np

from expel.core.errors import InputError
from expel.core.protocols import Vectors
from expel.stores.database import Database


class SqlVectors:
    """Rows are only appended within a generation, so a copy catches up by its row count."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._counted: tuple[object, int] = (None, 0)
        self._in_memory: tuple[str | None, list[str], Vectors] = (None, [], np.empty((0, 0), np.float32))

    @property
    def embedder(self) -> str | None:
        return self.db.meta("embedder")

    @property
    def generation(self) -> str | None:
        return self.db.meta("generation")

    def adopt(self, embedder: str) -> None:
        """Makes this the store's embedder, unless that would mix two models' vectors."""
        if self.embedder == embedder:
            return
        with self.db.transaction():
            if self.embedder != embedder and self.count():
                raise InputError(
                    f"This store's vectors come from {self.embedder}. "
                    f"To change that, run: expel reindex --embedder {embedder}"
                )
            self.reset(embedder)

    def reset(self, embedder: str) -> None:
        with self.db.transaction():
            self.db.query("INSERT OR IGNORE INTO unembedded SELECT task FROM vectors")
            self.db.query("DELETE FROM vectors")
            self.db.query("REPLACE INTO meta VALUES ('embedder', ?), ('generation', ?)", embedder, uuid4().hex[:16])

    def count(self) -> int:
        """Counting reads every row, so it is done only after a change."""
        mark = (self.generation, self.db.value("SELECT max(position) FROM vectors"))
        if (counted := self._counted)[0] != mark:
            counted = self._counted = (mark, self.db.value("SELECT count(*) FROM vectors"))
        return counted[1]

    def missing(self) -> list[tuple[str, str]]:
        """The key and instruction of each solved task without a vector."""
        return self.db.query(
            """SELECT key, instruction FROM unembedded CROSS JOIN tasks ON key = unembedded.task
            WHERE EXISTS (SELECT 1 FROM trajectories WHERE task = key AND success = 1) ORDER BY position"""
        )

    def add(self, embedder: str, keys: Sequence[str], vectors: Vectors) -> None:
        with self.db.transaction():
            self.adopt(embedder)
            for key, vector in zip(keys, vectors.astype("<f4"), strict=True):
                self.db.query("INSERT OR IGNORE INTO vectors (task, vector) VALUES (?, ?)", key, vector.tobytes())
                self.db.query("DELETE FROM unembedded WHERE task = ?", key)

    def read(self, skip: int, limit: int = -1) -> tuple[list[str], Vectors]:
        rows = self.db.query("SELECT task, vector FROM vectors ORDER BY position LIMIT ? OFFSET ?", limit, skip)
        return [key for key, _ in rows], np.array([np.frombuffer(vector, "<f4") for _, vector in rows])

    def ranked(self, query: Vectors) -> Iterator[str]:
        """Every task key, the nearest first."""
        generation, keys, matrix = self._in_memory
        if generation != self.generation:
            generation, keys = self.generation, []
        if self.count() > len(keys):
            new_keys, new_rows = self.read(skip=len(keys))
            keys, matrix = keys + new_keys, np.concatenate([matrix, new_rows]) if keys else new_rows
            self._in_memory = (generation, keys, matrix)
        return (keys[row] for row in (np.argsort(-(matrix @ query), kind="stable") if keys else ()))


def new_generation(db: Database) -> None:
    """Outdates every copy of the vectors, and keeps the vectors themselves."""
    db.query("UPDATE meta SET value = lower(hex(randomblob(8))) WHERE name = 'generation'")
