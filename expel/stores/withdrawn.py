"""What people withdrew, kept as marks, so that it stays out by every way in. See `core/standing.py`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from expel.stores.database import AMONG, Database


@dataclass(frozen=True)
class Marks:
    db: Database

    def __bool__(self) -> bool:
        return bool(self.db.value("SELECT 1 FROM withdrawn LIMIT 1"))

    def add(self, marks: Iterable[str], trajectory_id: str) -> None:
        for mark in marks:
            self.db.query("INSERT OR IGNORE INTO withdrawn VALUES (?, ?)", mark, trajectory_id)

    def cause(self, marks: Iterable[str]) -> str | None:
        """The id of a trajectory whose withdrawal left one of these."""
        found: str | None = self.db.value(f"SELECT trajectory FROM withdrawn WHERE mark {AMONG}", json.dumps([*marks]))
        return found

    def lift(self, marks: Iterable[str]) -> None:
        self.db.query(f"DELETE FROM withdrawn WHERE mark {AMONG}", json.dumps([*marks]))

    def causes_starting(self, start: str) -> list[str]:
        sql = "SELECT DISTINCT trajectory FROM withdrawn WHERE trajectory BETWEEN ? AND ? LIMIT 2"
        return self.db.column(sql, start, start + "~") if start else []

    def lift_all_of(self, trajectory_id: str) -> None:
        self.db.query("DELETE FROM withdrawn WHERE trajectory = ?", trajectory_id)
