"""The experience pool: training tasks and their trajectories."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from expel.core import search
from expel.core.errors import NotFound
from expel.core.protocols import Purpose
from expel.core.records import Task, Trajectory
from expel.core.text import canonical, digest, well_formed
from expel.stores.database import Database
from expel.stores.extraction import unbatch

_IN_ORDER = "ORDER BY tasks.position, trial, trajectories.position"
_HOLDS = "instr((SELECT text FROM texts WHERE position = trajectories.position), ?)"
_BRIEFED_BY = "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(record, value))"
_SOLVES = "success AND retired IS NOT 'redone'"
_SIBLINGS = 50
_WITH_TASKS = "trajectories JOIN tasks ON tasks.key = task"


@dataclass(frozen=True)
class SqlPool:
    db: Database

    def mark_pending(self, tasks: Iterable[Task]) -> None:
        with self.db.transaction():
            for task in tasks:
                self._add(task.key, task.redacted(self.db.redact))
                self.db.query("UPDATE tasks SET pending = 1 WHERE key = ?", task.key)

    def mark_done(self, task: Task, error: str | None = None) -> None:
        message = error and self.db.redact(well_formed(error))
        self.db.query("UPDATE tasks SET pending = ?, error = ? WHERE key = ?", bool(error), message, task.key)

    def save(self, trajectory: Trajectory, grader: str = "") -> None:
        with self.db.transaction():
            stored = self.find(trajectory.id)
            if stored is None:
                self._insert(trajectory.task.key, trajectory.redacted(self.db.redact), grader)
            elif stored.success == trajectory.success and stored.reflection is None:
                self._update(trajectory.redacted(self.db.redact))

    def add(self, trajectory: Trajectory, *, renumber: bool, grader: str = "") -> Trajectory | None:
        with self.db.transaction():
            if self.has(trajectory.id):
                return None
            clean, key = trajectory.redacted(self.db.redact), trajectory.task.key
            if by_id := trajectory.attempt.is_conversation and trajectory.task.has_own_id:
                first = "SELECT key FROM tasks WHERE id = ? AND conversation ORDER BY position"
                key = self.db.value(first, clean.task.id) or key
            clean = clean.replace(trial=self.next_trial(key)) if renumber else clean
            self._insert(key, clean, grader)
            if by_id:
                self.db.query("UPDATE tasks SET conversation = 1 WHERE key = ?", key)
        return clean

    def next_trial(self, task_key: str) -> int:
        return self.db.value("SELECT max(trial) + 1 FROM trajectories WHERE task = ?", task_key) or 0

    def has(self, trajectory_id: str) -> bool:
        return bool(self.db.value("SELECT 1 FROM trajectories WHERE id = ?", trajectory_id))

    def was_deleted(self, trajectory_id: str) -> bool:
        return bool(self.db.value("SELECT 1 FROM deleted WHERE id = ?", trajectory_id))

    def extend(self, trajectory: Trajectory) -> None:
        with self.db.transaction():
            old, key = self.db.value("SELECT task FROM trajectories WHERE id = ?", trajectory.id), trajectory.task.key
            clean = trajectory.redacted(self.db.redact)
            if key != old:
                clean = clean.replace(trial=self.next_trial(key))
                self._add(key, clean.task)
                self.db.query("UPDATE trajectories SET task = ?, trial = ? WHERE id = ?", key, clean.trial, clean.id)
                unused = "NOT EXISTS (SELECT 1 FROM {} WHERE task = key)".format
                sql = f"DELETE FROM tasks WHERE key = ? AND {unused('trajectories')} AND {unused('vectors')}"
                self.db.query(sql, old)
            self._update(clean)

    def retire(self, trajectory: Trajectory) -> Trajectory:
        with self.db.transaction():
            if trajectory.retired == "redone":
                unbatch(self.db, trajectory.id)
            self._update(trajectory)
        return trajectory

    def amend(self, trajectory: Trajectory, grader: str = "") -> Trajectory:
        clean = trajectory.redacted(self.db.redact)
        with self.db.transaction():
            if self.get(clean.id).success != clean.success:
                unbatch(self.db, clean.id)
                if clean.verdict:
                    self._count_verdict()
            self._update(clean)
            self.db.query("UPDATE trajectories SET grader = ? WHERE id = ? AND grader IS NOT ''", grader, clean.id)
        return clean

    def find(self, trajectory_id: str) -> Trajectory | None:
        return next(iter(self._read("WHERE trajectories.id = ?", trajectory_id)), None)

    def get(self, trajectory_id: str) -> Trajectory:
        """The start of an id is enough, if no other shares it."""
        start = well_formed(trajectory_id)
        found = self._read("WHERE trajectories.id BETWEEN ? AND ? LIMIT 2", start, start + "~") if start else []
        if len(found) != 1:
            problem = "Several trajectories have" if found else "No trajectory has"
            raise NotFound(f"{problem} an id that starts with {trajectory_id!r:.80}. See `expel trajectories list`.")
        return found[0]

    def trials(self, task_key: str) -> list[Trajectory]:
        return self._read(f"WHERE task = ? AND success IS NOT NULL AND retired IS NOT 'redone' {_IN_ORDER}", task_key)

    def of_instruction(self, task: Task) -> list[Trajectory]:
        text = digest(canonical(self.db.redact(task.instruction)))
        return self._read(f"WHERE text_digest = ? AND success IS NOT NULL {_IN_ORDER}", text)

    def siblings(self, trajectory_id: str) -> list[Trajectory]:
        task = "SELECT task FROM trajectories WHERE id = ?"
        return self._read(f"WHERE task = ({task}) {_IN_ORDER} LIMIT {_SIBLINGS}", trajectory_id)

    def stream(self) -> Iterator[Trajectory]:
        last = 0
        while rows := self.db.query("SELECT position, record FROM trajectories WHERE position > ? LIMIT 500", last):
            last = rows[-1][0]
            yield from (self._loaded(record) for _, record in rows)

    def latest_trials(self, task_key: str) -> list[Trajectory]:
        latest = self.db.value(
            f"""SELECT task FROM {_WITH_TASKS} WHERE {_SOLVES}
            AND text_digest = (SELECT text_digest FROM tasks WHERE key = ?) ORDER BY trajectories.position DESC""",
            task_key,
        )
        return self.trials(latest)

    def select(
        self,
        *,
        success: bool | None = None,
        task_id: str | None = None,
        containing: str | None = None,
        waiting: bool = False,
        excluded: bool = False,
        before: datetime | None = None,
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Trajectory]:
        filters: dict[str, object] = {
            "success = ?": success,
            "(success IS NULL) = ?": waiting or None,
            "tasks.id = ?": task_id,
            "retired = ?": "excluded" if excluded else None,
            "julianday(json_extract(record, '$.created')) < julianday(?)": before and before.isoformat(),
        }
        given = [(clause, [value]) for clause, value in filters.items() if value is not None]
        given += map(self._holding, search.terms(well_formed(containing or "")))
        clauses, values = [clause for clause, _ in given], [value for _, listed in given for value in listed]
        order = "ORDER BY trajectories.position DESC" if newest_first else _IN_ORDER
        tables = "trajectories" if newest_first and task_id is None else _WITH_TASKS
        page = f"SELECT trajectories.position FROM {tables} WHERE {' AND '.join(clauses) or 1} {order} LIMIT ? OFFSET ?"
        return self._read(
            f"WHERE trajectories.position IN ({page}) {order}", *values, -1 if limit is None else limit, offset
        )

    def graded_otherwise(self, task: Task, grader: str, *, unknown_too: bool) -> list[tuple[str, Trajectory]]:
        rows = self.db.query(
            f"""SELECT task, record FROM {_WITH_TASKS} WHERE text_digest = ? AND success IS NOT NULL
            AND retired IS NOT 'redone' AND coalesce(grader NOT IN ('', ?), ?) {_IN_ORDER}""",
            *(digest(canonical(self.db.redact(task.instruction))), grader, unknown_too),
        )
        return [(key, self._loaded(record)) for key, record in rows]

    def solved(self) -> list[str]:
        return self.db.column(
            f"SELECT key FROM tasks WHERE key IN (SELECT task FROM trajectories WHERE {_SOLVES}) ORDER BY position"
        )

    def solved_within(self, characters: int) -> set[str]:
        sql = f"""SELECT task FROM {_WITH_TASKS} WHERE success AND ? >= length(instruction)
            + length(coalesce(json_extract(record, '$.attempt.answer'), '')) + (
                SELECT total(length(action)) FROM (
                    SELECT json_extract(value, '$.action') AS action FROM json_each(record, '$.attempt.steps')
                ) WHERE action NOT LIKE 'finish[%' AND NOT instr(record, '"kind":"chat"'))"""
        return set(self.db.column(sql, characters))

    def tried(self) -> list[tuple[str, str]]:
        return self.db.query("SELECT id, instruction FROM tasks WHERE key IN (SELECT task FROM trajectories)")

    def reserve(self, wordings: Iterable[str], purpose: Purpose) -> None:
        with self.db.transaction():
            for text in wordings:
                self.db.query("INSERT OR IGNORE INTO tuning_tasks VALUES (?, ?)", text, purpose)

    def reserved(self, purpose: Purpose) -> set[str]:
        return set(self.db.column("SELECT wording FROM tuning_tasks WHERE purpose = ?", purpose))

    def counts(self) -> dict[str, int]:
        queries = {
            "tasks": "SELECT count(*) FROM tasks",
            "solved": f"SELECT count(DISTINCT task) FROM trajectories WHERE {_SOLVES}",
            "trajectories": "SELECT count(*) FROM trajectories",
            "successes": "SELECT count(*) FROM trajectories WHERE success",
            "failures": "SELECT count(*) FROM trajectories WHERE NOT success",
            "waiting": "SELECT count(*) FROM trajectories WHERE success IS NULL",
            "pending_tasks": "SELECT count(*) FROM tasks WHERE pending",
        }
        return {name: self.db.value(sql) for name, sql in queries.items()}

    def errors(self) -> list[tuple[str, str]]:
        """Task ids, each with the error that it last met."""
        return self.db.query("SELECT id, error FROM tasks WHERE error IS NOT NULL ORDER BY position")

    def _add(self, key: str, task: Task) -> None:
        """The key is that of the task before redaction, so that the same task finds its trials again."""
        self.db.query(
            "INSERT OR IGNORE INTO tasks (key, id, instruction, text_digest) VALUES (?, ?, ?, ?)",
            *(key, task.id, task.instruction, digest(canonical(task.instruction))),
        )

    def _insert(self, key: str, clean: Trajectory, grader: str) -> None:
        self._add(key, clean.task)
        self.db.query(
            "INSERT INTO trajectories (id, task, trial, success, record, grader, retired) VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(
                clean.id,
                key,
                clean.trial,
                clean.success,
                self.db.packed(clean.model_dump_json()),
                grader,
                clean.retired,
            ),
        )
        self._index(clean.id)
        if clean.verdict:
            self._count_verdict()

    def _update(self, clean: Trajectory) -> None:
        self.db.query(
            "UPDATE trajectories SET success = ?, record = ?, retired = ? WHERE id = ?",
            *(clean.success, self.db.packed(clean.model_dump_json()), clean.retired, clean.id),
        )
        self._index(clean.id)

    def _index(self, trajectory_id: str) -> None:
        self.db.query(
            "REPLACE INTO texts SELECT position, searchable(record) FROM trajectories WHERE id = ?", trajectory_id
        )
        self.db.query(
            """INSERT OR IGNORE INTO unembedded SELECT task FROM trajectories WHERE id = ? AND success
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.task = trajectories.task)""",
            trajectory_id,
        )

    def _count_verdict(self) -> None:
        self.db.query("INSERT INTO meta VALUES ('verdicts', 1) ON CONFLICT (name) DO UPDATE SET value = value + 1")

    def _read(self, clauses: str, *parameters: object) -> list[Trajectory]:
        records = self.db.column(f"SELECT record FROM {_WITH_TASKS} {clauses}", *parameters)
        return list(map(self._loaded, records))

    def _loaded(self, record: str) -> Trajectory:
        return Trajectory.model_validate_json(self.db.unpacked(record))

    def _holding(self, term: str) -> tuple[str, list[object]]:
        """A long system prompt is stored apart, and is searched once."""
        shared = self.db.column("SELECT id FROM shared_texts WHERE instr(folded(text), ?) LIMIT 100", term)
        return (f"({_HOLDS} OR {_BRIEFED_BY})", [term, json.dumps(shared)]) if shared else (_HOLDS, [term])
