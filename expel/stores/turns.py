"""The turns of proxied conversations, by which a later request finds the conversation that it continues."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from expel.core.records import Turn
from expel.stores.database import Database


@dataclass(frozen=True)
class SqlTurns:
    db: Database

    def claim(self, asked: str, reply: str, caller: str, hint: str) -> Turn | None:
        with self.db.transaction():
            rows = self.db.query(
                """SELECT position, trajectory, version, open, calls FROM turns WHERE asked = ?
                ORDER BY trajectory = ? DESC, reply = ? DESC, caller = ? DESC, open DESC, position DESC LIMIT 1""",
                *(asked, hint, reply, caller),
            )
            for position, trajectory, version, is_open, calls in rows:
                self.db.query("UPDATE turns SET open = 0 WHERE position = ?", position)
                return Turn(
                    position=position, trajectory=trajectory, version=version, open=is_open, calls=json.loads(calls)
                )
        return None

    def release(self, turn: Turn) -> None:
        self.db.query("UPDATE turns SET open = 1 WHERE position = ?", turn.position)

    def add(self, asked: str, reply: str, caller: str, trajectory_id: str, version: int, calls: Sequence[str]) -> None:
        self.db.query(
            "INSERT INTO turns (asked, reply, caller, trajectory, version, calls) VALUES (?, ?, ?, ?, ?, ?)",
            *(asked, reply, caller, trajectory_id, version, json.dumps(calls)),
        )
