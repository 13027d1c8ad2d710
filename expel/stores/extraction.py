"""The insight log, and the batches that feed it."""

import json
import logging
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from expel.core.insights import Batch, Insight, Revision
from expel.stores.database import AMONG, Database

log = logging.getLogger(__name__)

_FIRST_SUCCESSES = """
    WITH won AS MATERIALIZED (
        SELECT tasks.position, key, trajectories.id, min(trajectories.position)
        FROM tasks JOIN trajectories ON task = key WHERE success = 1 AND retired IS NULL GROUP BY key
    )
"""


@dataclass(frozen=True)
class SqlLog:
    db: Database

    def transaction(self) -> AbstractContextManager[object]:
        return self.db.transaction()

    def append(self, revision: Revision) -> None:
        self.db.query("INSERT INTO revisions VALUES (?, ?)", revision.version, self.db.dump(revision))
        for operation in (one for one in revision.operations if not one.rejected):
            if (stored := self.db.redact(operation.described)) != operation.described:
                log.warning("An insight seems to hold a credential, so it is stored as: %s", stored)

    def publish(self, triggered: Sequence[Insight]) -> None:
        listed = [insight.model_dump(mode="json", include={"id", "text", "trigger"}) for insight in triggered]
        self.db.query("REPLACE INTO meta VALUES ('triggered', ?)", json.dumps(listed))

    def revisions(self, skip: int = 0, limit: int = -1) -> list[Revision]:
        return self._read("number > ? ORDER BY number LIMIT ?", skip, limit)

    def about(self, insight_id: str) -> list[Revision]:
        return self._read("instr(record, ?) ORDER BY number", f'"insight":{json.dumps(insight_id)}')

    def citing(self, trajectory_ids: Collection[str]) -> list[Revision]:
        cited = f"SELECT 1 FROM json_each(record, '$.trajectories') WHERE value {AMONG}"
        return self._read(f"EXISTS ({cited}) ORDER BY number", json.dumps([*trajectory_ids]))

    def of_run(self, run: int) -> list[Revision]:
        return self._read("instr(record, ?) ORDER BY number", f'"run":{run},')

    def undone(self) -> set[int]:
        sql = """SELECT json_extract(record, '$.undoes') FROM revisions WHERE NOT instr(record, '"undoes":null')"""
        return set(self.db.column(sql))

    def _read(self, clauses: str, *parameters: object) -> list[Revision]:
        records = self.db.column(f"SELECT record FROM revisions WHERE {clauses}", *parameters)
        return [Revision.model_validate_json(record) for record in records]


@dataclass(frozen=True)
class SqlBatches:
    db: Database

    def unbatched_pairs(self) -> list[tuple[str, str]]:
        return self.db.query(
            f"""{_FIRST_SUCCESSES} SELECT won.id, lost.id FROM won
            CROSS JOIN trajectories AS lost ON lost.task = won.key AND lost.success = 0
            WHERE lost.retired IS NULL
            AND NOT EXISTS (SELECT 1 FROM batch_members WHERE trajectory = lost.id AND kind = 'pair')
            ORDER BY won.position, lost.trial, lost.position"""
        )

    def unbatched_successes(self) -> list[str]:
        return self.db.column(
            f"""{_FIRST_SUCCESSES} SELECT won.id FROM won
            WHERE NOT EXISTS (SELECT 1 FROM batch_members WHERE trajectory = won.id AND kind = 'chunk')
            ORDER BY won.position"""
        )

    def unbatched_failures(self, *, with_feedback: bool) -> list[str]:
        return self.db.column(
            """SELECT lost.id FROM (
                SELECT task AS unsolved FROM trajectories WHERE retired IS NULL GROUP BY task HAVING max(success) = 0
            ) CROSS JOIN tasks ON key = unsolved CROSS JOIN trajectories AS lost ON lost.task = key
            WHERE lost.success = 0 AND NOT pending AND lost.retired IS NULL
            AND NOT EXISTS (SELECT 1 FROM batch_members WHERE trajectory = lost.id)
            AND (NOT ? OR json_extract(record, '$.verdict.feedback') != '') ORDER BY lost.position""",
            with_feedback,
        )

    def gathered(self) -> list[tuple[str | None, bool]]:
        return self.db.query(
            """WITH taken AS (SELECT task FROM trajectories JOIN batch_members ON trajectory = id)
            SELECT iif(max(success) OR key IN taken, NULL, (
                SELECT id FROM trajectories WHERE task = key AND success = 0 AND retired IS NULL ORDER BY position
            )), max(success) FROM tasks JOIN trajectories ON task = key
            WHERE key IN (SELECT task FROM trajectories WHERE grader IS NOT '')  -- The index alone rules out the rest.
            AND NOT pending AND retired IS NULL AND success IS NOT NULL GROUP BY key
            HAVING max(grader IS NOT '' AND NOT instr(record, '"recorded":true')) ORDER BY tasks.position"""
        )

    def add(self, batches: Iterable[Batch]) -> None:
        """A trajectory that was deleted and imported again may meet its old batch, and is not learned from twice."""
        with self.db.transaction():
            for batch in batches:
                self.db.query("INSERT OR IGNORE INTO batches (id, record) VALUES (?, ?)", batch.id, self.db.dump(batch))
                for trajectory in batch.trajectories:
                    self.db.query(
                        "INSERT OR IGNORE INTO batch_members VALUES (?, ?, ?)", trajectory, batch.kind, batch.id
                    )

    def pending(self) -> list[Batch]:
        records = self.db.column("SELECT record FROM batches WHERE NOT done ORDER BY position")
        return [Batch.model_validate_json(record) for record in records]

    def is_done(self, batch: Batch) -> bool:
        """Also if it was withdrawn."""
        return not self.db.value("SELECT 1 FROM batches WHERE id = ? AND NOT done", batch.id)

    def save(self, batch: Batch) -> None:
        self.db.query(
            "UPDATE batches SET done = ?, record = ? WHERE id = ? AND NOT done",
            *(batch.problem is None, self.db.dump(batch), batch.id),
        )


def unbatch(db: Database, trajectory_id: str, *, read_too: bool = True) -> None:
    """Withdraws the trajectory's unread batches, whose other members are then dealt anew.

    With `read_too` it counts as never learned from.
    """
    unread = "SELECT batch FROM batch_members JOIN batches ON id = batch WHERE trajectory = ? AND NOT done"
    for batch_id in db.column(unread, trajectory_id):
        db.query("DELETE FROM batch_members WHERE batch = ?", batch_id)
        db.query("DELETE FROM batches WHERE id = ?", batch_id)
    db.query("DELETE FROM batch_members WHERE trajectory = ? AND ?", trajectory_id, read_too)
