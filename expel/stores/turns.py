"""The turns of proxied conversations, by which a later request finds what was added to the earlier ones."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from expel.core.text import digest
from expel.core.turns import Insertion, ReplyKey, Turn
from expel.stores.database import AMONG, Database, MemoryDatabase

_COLUMNS = ("position", "asked", "caller", "parent", "trajectory", "version", "insertions", "calls", "events")
_NOW = "CAST(strftime('%s', 'now') AS INTEGER)"
_RETRY_SECONDS = 600
_IN_MEMORY = 10_000
_PRUNE_EVERY = 500


@dataclass(frozen=True)
class SqlTurns:
    store: Database

    @cached_property
    def db(self) -> Database:
        """Where there is no file, the latest turns are kept in memory."""
        return MemoryDatabase(self.store.path) if isinstance(self.store, MemoryDatabase) else self.store

    def transaction(self) -> AbstractContextManager[None]:
        return self.db.transaction()

    def find(self, asked: str, reply: ReplyKey, caller: str, hint: str, *, exactly: bool) -> Turn | None:
        return self._first(
            """asked = ?1 AND (reply = ?2 OR seal = ?3 OR NOT ?4 AND trajectory NOT IN (SELECT mark FROM withdrawn))
            ORDER BY seal IS ?3 DESC, trajectory = ?5 DESC, reply = ?2 DESC, caller = ?6 DESC,
            open OR failed IS NOT NULL DESC, position DESC""",
            *(asked, reply.words, reply.seal or None, exactly, hint, caller),
        )

    def after(self, parent: Turn, asked: Sequence[str]) -> Turn | None:
        sql = f"parent = ? AND asked {AMONG} ORDER BY position DESC"
        return self._first(sql, parent.position, json.dumps(asked))

    def repeated(self, asked: str, caller: str, hint: str) -> Turn | None:
        latest = "SELECT max(position) FROM turns WHERE asked = ? AND caller = ?"
        retried = f"position = ({latest}) AND failed > {_NOW} - {_RETRY_SECONDS}"
        return self._first("trajectory = ? AND asked = ?", hint, asked) or self._first(retried, asked, caller)

    def claim(self, turn: Turn) -> bool:
        return bool(self.db.query("UPDATE turns SET open = 0 WHERE position = ? AND open RETURNING 1", turn.position))

    def release(self, turn: Turn) -> None:
        self.db.query("UPDATE turns SET open = 1 WHERE position = ?", turn.position)

    def add(self, turn: Turn) -> Turn:
        with self.db.transaction():
            stored = dict(map(self._stored, turn.insertions or ()))
            position = self.db.value(
                """INSERT INTO turns (asked, caller, parent, trajectory, version, insertions)
                VALUES (?, ?, ?, ?, ?, ?) RETURNING position""",
                *(turn.asked, turn.caller, turn.parent, turn.trajectory, turn.version, json.dumps([*stored])),
            )
            if self.db is not self.store and position % _PRUNE_EVERY == 0:
                self.db.query("DELETE FROM turns WHERE position <= ?", position - _IN_MEMORY)
                used = "SELECT value FROM turns, json_each(turns.insertions)"
                self.db.query(f"DELETE FROM insertions WHERE id NOT IN ({used})")
        return turn.replace(position=position, insertions=[*stored.values()])

    def answer(self, turn: Turn, reply: ReplyKey, *, whole: bool) -> None:
        self.db.query(
            f"""UPDATE turns SET reply = ?1, seal = ?2, calls = ?3, events = ?4, open = ?5,
            failed = iif(?5, NULL, {_NOW}) WHERE position = ?6""",
            *(reply.words, reply.seal, json.dumps(turn.calls), turn.events, whole, turn.position),
        )

    def _stored(self, insertion: Insertion) -> tuple[str, Insertion]:
        """With its id. Only a new one is redacted, so that a changed rule alters nothing that was sent."""
        if not self.db.value("SELECT 1 FROM insertions WHERE id = ?", digest(insertion.model_dump_json())):
            insertion = insertion.redacted(self.db.redact)
            record = insertion.model_dump_json()
            self.db.query("INSERT OR IGNORE INTO insertions VALUES (?, ?)", digest(record), self.db.packed(record))
        return digest(insertion.model_dump_json()), insertion

    def _first(self, clauses: str, *parameters: object) -> Turn | None:
        for row in self.db.query(f"SELECT {', '.join(_COLUMNS)} FROM turns WHERE {clauses} LIMIT 1", *parameters):
            fields = dict(zip(_COLUMNS, row, strict=True))
            sql = "SELECT record FROM json_each(?) JOIN insertions ON insertions.id = value ORDER BY key"
            insertions = [_loaded(self.db, record) for record in self.db.column(sql, fields["insertions"])]
            return Turn(
                **fields | {"insertions": fields["insertions"] and insertions, "calls": json.loads(fields["calls"])}
            )
        return None


def forget_quotes(db: Database, trajectory_ids: Sequence[str]) -> None:
    """Takes deleted examples out of what conversations were shown. The rest stays, so that those can go on."""
    quoting = f"""SELECT id, record FROM insertions
        WHERE EXISTS (SELECT 1 FROM json_each(record, '$.given.examples') WHERE value {AMONG})"""
    for name, record in db.query(quoting, json.dumps(trajectory_ids)):
        cleared = db.packed(_loaded(db, record).without_examples().model_dump_json())
        db.query("UPDATE insertions SET record = ? WHERE id = ?", cleared, name)
    db.query(f"UPDATE turns SET open = 0 WHERE trajectory {AMONG}", json.dumps(trajectory_ids))


def _loaded(db: Database, record: str) -> Insertion:
    return Insertion.model_validate_json(db.unpacked(record))
