"""Deletes trajectories so that no trace of their text stays in the store's files. Each table is read once for all."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from expel.core.insights import WORDING, Revision
from expel.core.records import Trajectory
from expel.core.text import canonical, digest
from expel.stores.database import AMONG, Database
from expel.stores.extraction import unbatch
from expel.stores.turns import forget_quotes
from expel.stores.vectors import new_generation

log = logging.getLogger(__name__)


_ERASED = "[Erased, because it was shown an example that was deleted.]"
_PACKED = (
    ("trajectories", "record"),
    ("rollouts", "record"),
    ("rollouts", "guidance"),
    ("journal", "result"),
    ("insertions", "record"),
)


@dataclass
class _Traces:
    """What else must go with the trajectories."""

    places: set[object] = field(default_factory=set)
    """Names in the journal's places, and pairs of a task's key and a trial."""
    instructions: list[str] = field(default_factory=list)
    unindexed: list[int] = field(default_factory=list)
    """The positions of the tasks that have lost their vector."""


def erase(db: Database, trajectory_ids: Sequence[str]) -> None:
    """The caller has left the marks that keep them from coming back."""
    traces = _Traces()
    with db.transaction():
        batches = f"SELECT batches.id FROM batches, json_each(record, '$.trajectories') WHERE value {AMONG}"
        traces.places.update(db.column(batches, json.dumps(trajectory_ids)))
        for trajectory_id in trajectory_ids:
            _erase_one(db, trajectory_id, traces)
        if traces.unindexed:
            db.query(f"DELETE FROM words WHERE task {AMONG}", json.dumps(traces.unindexed))
            new_generation(db)
        _erase_quotes(db, {*trajectory_ids})
        _erase_rollouts(db, trajectory_ids, traces)
        _erase_diagnoses(db, trajectory_ids)
        _forget_replies(db, traces.places)
        forget_quotes(db, trajectory_ids)
        _forget_shared_texts(db)
    db.query("VACUUM")  # Deleted rows stay readable in free pages, and in the write-ahead log.
    if db.value("PRAGMA wal_checkpoint(TRUNCATE)"):
        log.warning("Another process is reading the store, so old pages stay in its files until all have closed it.")


def _erase_one(db: Database, trajectory_id: str, traces: _Traces) -> None:
    [(position, task, trial)] = db.query("SELECT position, task, trial FROM trajectories WHERE id = ?", trajectory_id)
    traces.places |= {trajectory_id, (task, trial)}
    unbatch(db, trajectory_id)
    db.query("DELETE FROM texts WHERE position = ?", position)
    [record] = db.column("DELETE FROM trajectories WHERE position = ? RETURNING record", position)

    solved = db.value("SELECT 1 FROM trajectories WHERE task = ? AND success = 1 LIMIT 1", task)
    if not solved or Trajectory.model_validate_json(record).attempt.is_conversation:  # Then its words were indexed.
        db.query("INSERT OR IGNORE INTO unembedded VALUES (?)", task)
        if db.query("DELETE FROM vectors WHERE task = ? RETURNING 1", task):
            traces.unindexed += db.column("SELECT position FROM tasks WHERE key = ?", task)
    if left := db.value("SELECT json_extract(record, '$.task.instruction') FROM trajectories WHERE task = ?", task):
        sql = "UPDATE tasks SET instruction = ?1, text_digest = ?2, wording = wording(?1) WHERE key = ?3"
        db.query(sql, left, digest(canonical(left)), task)
        return
    db.query(
        """UPDATE runs SET report = json_set(report, '$.problems', json_array()) WHERE command = 'gather'
        AND instr(json_extract(report, '$.problems'), (SELECT json_quote(id) FROM tasks WHERE key = ?))""",
        task,
    )
    db.query("DELETE FROM unembedded WHERE task = ?", task)
    traces.places.add(task)
    traces.instructions += db.column("DELETE FROM tasks WHERE key = ? RETURNING instruction", task)


def _erase_quotes(db: Database, trajectory_ids: set[str]) -> None:
    """A model that was shown a trajectory may have quoted it in an operation."""
    for number, record in db.query("SELECT number, record FROM revisions"):
        revision = Revision.model_validate_json(record)
        if revision.source == "model" and trajectory_ids.intersection(revision.trajectories):
            kept = [o if o.verb in WORDING and not o.rejected else o.replace(text="") for o in revision.operations]
            cleared = revision.replace(operations=kept).model_dump_json()
            db.query("UPDATE revisions SET record = ? WHERE number = ?", cleared, number)


def _erase_rollouts(db: Database, trajectory_ids: Sequence[str], traces: _Traces) -> None:
    """Those of the deleted tasks, and the words of those that may quote a deleted example. Their results count."""
    own = f"DELETE FROM rollouts WHERE arm = 'verify' AND json_extract(record, '$.task.instruction') {AMONG}"
    db.query(own, json.dumps(traces.instructions))
    shown = f"""UPDATE rollouts SET guidance = json_set(guidance, '$.rest', ?1), record = json_set(
            record, '$.attempt', json_object('answer', ?1), '$.verdict.feedback', '', '$.reflection', NULL
        ) WHERE EXISTS (SELECT 1 FROM json_each(record, '$.given.examples') WHERE value {AMONG})
        RETURNING run, record"""
    tasks: dict[int, set[str]] = {}
    for run, record in db.query(shown, _ERASED, json.dumps(trajectory_ids)):
        task = Trajectory.model_validate_json(record).task
        traces.places.add(task.key)
        tasks.setdefault(run, set()).add(task.id)
    for run, task_ids in tasks.items():
        if report := json.loads(db.value("SELECT report FROM runs WHERE id = ?", run) or "null"):
            db.query("UPDATE runs SET report = ? WHERE id = ?", json.dumps(_without_answers(report, task_ids)), run)


def _erase_diagnoses(db: Database, trajectory_ids: Sequence[str]) -> None:
    """Any cause, fix or reason may quote any trajectory that was read."""
    read = f"SELECT 1 FROM json_tree(report) WHERE atom {AMONG}"
    db.query(
        f"UPDATE runs SET report = NULL WHERE command = 'diagnose' AND EXISTS ({read})", json.dumps(trajectory_ids)
    )


def _without_answers(report: object, task_ids: set[str]) -> object:
    if isinstance(report, dict):
        hidden = ("answers",) if str(report.get("id")) in task_ids else ()
        return {name: _without_answers(value, task_ids) for name, value in report.items() if name not in hidden}
    return [_without_answers(item, task_ids) for item in report] if isinstance(report, list) else report


def _forget_replies(db: Database, places: set[object]) -> None:
    """The rows stay, empty, so that the spending still adds up."""
    for row, stored in db.query("SELECT rowid, place FROM journal WHERE place != ''"):
        place = json.loads(stored)
        if place[:1] in (["run"], ["learn"], ["diagnose"]) or not places.isdisjoint([*place, *pairwise(place)]):
            db.query("UPDATE journal SET key = '', place = '', result = '' WHERE rowid = ?", row)


def _forget_shared_texts(db: Database) -> None:
    """A system prompt may name its user."""
    if db.value("SELECT 1 FROM shared_texts"):
        sql = r"SELECT shared_ids({1}) FROM {0} WHERE instr({1}, '\u0001')"
        used = {name for place in _PACKED for names in db.column(sql.format(*place)) for name in names.split()}
        db.query(f"DELETE FROM shared_texts WHERE id NOT {AMONG}", json.dumps([*used]))
