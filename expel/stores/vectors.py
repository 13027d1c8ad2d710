"""The stored vectors of solved tasks, and exact search over them."""

import json
from collections.abc import Collection, Iterator, Sequence
from uuid import uuid4

import numpy as np

from expel.core.errors import InputError
from expel.core.protocols import Vectors
from expel.core.records import Trajectory
from expel.messages.shared_text import shared_sentences
from expel.stores import words
from expel.stores.database import AMONG, Database

_SAMPLE = 200
_RELATED, _OF_THE_USUAL, _ENOUGH_TASKS = 0.25, 0.6, 10
"""From `scripts/relevance.py`. With fewer tasks, a text of their own kind is often far from them all."""


class SqlVectors:
    """Rows are only appended within a generation, so a copy catches up by its row count."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._counted: tuple[object, int] = (None, 0)
        self._floor: tuple[object, float] = (None, -1)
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
            self.db.query("DELETE FROM words")
            self.db.query("REPLACE INTO meta VALUES ('embedder', ?), ('generation', ?)", embedder, uuid4().hex[:16])

    def count(self) -> int:
        """Counting reads every row, so it is done only after a change."""
        mark = (self.generation, self.db.value("SELECT max(position) FROM vectors"))
        if (counted := self._counted)[0] != mark:
            counted = self._counted = (mark, self.db.value("SELECT count(*) FROM vectors"))
        return counted[1]

    def missing(self) -> list[tuple[str, str]]:
        """The key of each solved task without a vector, and the text that its first success is retrieved by."""
        rows = self.db.query(
            """SELECT key, instruction, (
                SELECT iif(instr(record, '"kind":"chat"'), record, '') FROM trajectories
                WHERE task = key AND success = 1 AND NOT unapproved ORDER BY trial LIMIT 1
            ) FROM unembedded CROSS JOIN tasks ON key = unembedded.task ORDER BY position"""
        )
        solved = (row for row in rows if row[2] is not None)
        return [(key, Trajectory.model_validate_json(chat).request if chat else text) for key, text, chat in solved]

    def add(self, embedder: str, keys: Sequence[str], texts: Sequence[str], vectors: Vectors) -> None:
        with self.db.transaction():
            self.adopt(embedder)
            for key, text, vector in zip(keys, texts, vectors.astype("<f4"), strict=True):
                self.db.query("INSERT OR IGNORE INTO vectors (task, vector) VALUES (?, ?)", key, vector.tobytes())
                self.db.query("DELETE FROM unembedded WHERE task = ?", key)
                words.add(self.db, key, text)

    def cosines(self, keys: Collection[str], query: Vectors) -> dict[str, float]:
        sql = f"SELECT task, vector FROM vectors WHERE task {AMONG}"
        return {key: float(np.frombuffer(v, "<f4") @ query) for key, v in self.db.query(sql, json.dumps(list(keys)))}

    def least_related(self) -> float:
        """The cosine below which a text has nothing to do with these tasks.

        It is lower where they are far from their own neighbours, whether their topics or the embedder make them so.
        """
        if (count := min(self.count(), _SAMPLE)) > 1 and (mark := (self.generation, count)) != self._floor[0]:
            rows = self.read(0, count)[1]
            usual = float(np.median((rows @ rows.T - 2 * np.eye(len(rows))).max(axis=1)))
            self._floor = (mark, min(_RELATED, _OF_THE_USUAL * usual) * min(1, count / _ENOUGH_TASKS))
        return self._floor[1] if count > 1 else -1

    @property
    def shared(self) -> set[str]:
        """The sentences that are left out of a text before it is embedded."""
        return set((self.db.meta("shared_sentences") or "").split())

    def review_shared(self, embedder: str) -> None:
        """Looks for more in the newest solved tasks. If there are any, every task must be embedded again."""
        newest = (
            "SELECT instruction FROM tasks WHERE EXISTS (SELECT 1 FROM trajectories WHERE task = key AND success = 1)"
        )
        found = shared_sentences(self.db.column(f"{newest} ORDER BY position DESC LIMIT ?", _SAMPLE))
        if not found <= self.shared:
            with self.db.transaction():
                self.db.query("REPLACE INTO meta VALUES ('shared_sentences', ?)", " ".join(found | self.shared))
                self.reset(embedder)

    def read(self, skip: int, limit: int = -1) -> tuple[list[str], Vectors]:
        """The first row is sought from the end, because most readers lack only the newest few."""
        rows = self.db.query(
            """SELECT task, vector FROM vectors WHERE position >= iif(?1, (SELECT min(position) FROM (
                SELECT position FROM vectors ORDER BY position DESC LIMIT max(0, (SELECT count(*) FROM vectors) - ?1)
            )), 0) ORDER BY position LIMIT ?2""",
            *(skip, limit),
        )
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
