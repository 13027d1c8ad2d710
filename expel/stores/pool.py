"""The experience pool: training tasks and their trajectories."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from expel.core import standing
from expel.core.errors import NotFound
from expel.core.protocols import Purpose
from expel.core.records import Task, Trajectory
from expel.core.text import canonical, digest, well_formed, wording
from expel.messages import search
from expel.stores import sketches
from expel.stores.database import AMONG, Database
from expel.stores.extraction import unbatch
from expel.stores.withdrawn import Marks

_IN_ORDER = "ORDER BY tasks.position, trial, trajectories.position"
_BRIEFED_BY = "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(record, value))"
_SOLVES = "success AND retired IS NOT 'redone'"
_OFFERED = "success AND retired IS NULL AND NOT unapproved"
_SIBLINGS = 50
_NEWEST = "ORDER BY created DESC, trajectories.position DESC"
_COLUMNS, _VALUES = "success, record, retired, unapproved, answer, created", "?, ?, ?, ?, ?, julianday(?)"
_WITH_TEXTS = "sketches CROSS JOIN texts USING (position) CROSS JOIN trajectories USING (position)"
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
            if stored is None and not self.was_deleted(trajectory.id):
                self._insert(trajectory.task.key, trajectory.redacted(self.db.redact), grader)
            elif stored and stored.success == trajectory.success and stored.reflection is None:
                reflected = stored.replace(reflection=trajectory.reflection, usage=trajectory.usage)
                self._update(reflected.redacted(self.db.redact))

    def add(self, trajectory: Trajectory, *, renumber: bool, grader: str = "") -> Trajectory | None:
        with self.db.transaction():
            if self.has(trajectory.id):
                return None
            clean, key = trajectory.redacted(self.db.redact), trajectory.task.key
            if by_id := trajectory.attempt.is_conversation and trajectory.task.has_own_id:
                first = "SELECT key FROM tasks WHERE id = ? AND conversation ORDER BY position"
                key = self.db.value(first, clean.task.id) or key
            clean = clean.replace(trial=self.next_trial(key)) if renumber else clean
            clean = self._insert(key, clean, grader)
            if by_id:
                self.db.query("UPDATE tasks SET conversation = 1 WHERE key = ?", key)
        return clean

    def next_trial(self, task_key: str) -> int:
        return self.db.value("SELECT max(trial) + 1 FROM trajectories WHERE task = ?", task_key) or 0

    def has(self, trajectory_id: str) -> bool:
        return bool(self.db.value("SELECT 1 FROM trajectories WHERE id = ?", trajectory_id))

    def was_deleted(self, trajectory_id: str) -> bool:
        return bool(self._marks.cause([trajectory_id]))

    def is_barred(self, trajectory: Trajectory, *other_ids: str) -> bool:
        marks = self._marks and standing.record_marks(trajectory.redacted(self.db.redact))
        return bool(marks and self._marks.cause([trajectory.id, *other_ids, *marks]))

    def bar(self, trajectory: Trajectory, *, at_any_date: bool) -> None:
        always, dated = standing.record_marks(trajectory)
        self._marks.add([trajectory.id, always if at_any_date else dated], trajectory.id)

    def withdrawn_by(self, task: Task) -> str | None:
        return self._marks.cause([standing.task_mark(task.redacted(self.db.redact))]) if self._marks else None

    def withdraw(self, trajectory: Trajectory) -> list[str]:
        with self.db.transaction():
            marks = standing.task_marks(trajectory)
            self._marks.add(marks, trajectory.id)
            key = "SELECT task FROM trajectories WHERE id = ?"
            longer = "instr(instruction, ? || char(10)) = 1" if trajectory.attempt.is_conversation else "? IS NULL"
            alike = f"SELECT key FROM tasks WHERE wording = ? OR key = ({key}) OR {longer}"
            found = self._read(f"WHERE task IN ({alike})", marks[0], trajectory.id, trajectory.request)
            covered = [one for one in found if not {*marks}.isdisjoint(standing.covering_marks(one))]
            for one in covered:
                if not one.retired:
                    self.retire(one.replace(retired="excluded"))
        return [one.id for one in covered]

    def restore(self, trajectory_id: str) -> list[str]:
        with self.db.transaction():
            gone = [name for name in self._marks.causes_starting(well_formed(trajectory_id)) if not self.has(name)]
            if len(gone) == 1 and not self.starting(trajectory_id):
                self._marks.lift_all_of(gone[0])
            else:
                self._marks.lift(standing.covering_marks(self.get(trajectory_id)))
            free = [one for one in self.select(excluded=True) if not self._marks.cause(standing.covering_marks(one))]
            return [self.retire(one.replace(retired=None)).id for one in free]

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
            self._update(self._screened(clean))

    def retire(self, trajectory: Trajectory) -> Trajectory:
        with self.db.transaction():
            if trajectory.retired:
                unbatch(self.db, trajectory.id, read_too=trajectory.retired == "redone")
            self._update(trajectory)
        return trajectory

    def amend(self, trajectory: Trajectory, grader: str = "") -> Trajectory:
        clean = trajectory.redacted(self.db.redact)
        with self.db.transaction():
            stored = self.get(clean.id)
            if stored.verdict and stored.verdict != clean.verdict:
                clean = clean.replace(earlier_verdicts=[*stored.earlier_verdicts, stored.verdict])
            if stored.success != clean.success:
                unbatch(self.db, clean.id)
                if clean.verdict:
                    self._count_verdict()
            self._update(clean)
            regradable = "UPDATE trajectories SET grader = ? WHERE id = ? AND (grader IS NOT '' OR ?)"
            self.db.query(regradable, grader, clean.id, stored.verdict is None)
        return clean

    def find(self, trajectory_id: str) -> Trajectory | None:
        return next(iter(self._read("WHERE trajectories.id = ?", trajectory_id)), None)

    def get(self, trajectory_id: str) -> Trajectory:
        """The start of an id is enough, if no other shares it."""
        if len(found := self.starting(trajectory_id)) != 1:
            problem = "Several trajectories have" if found else "No trajectory has"
            raise NotFound(f"{problem} an id that starts with {trajectory_id!r:.80}. See `expel trajectories list`.")
        return found[0]

    def starting(self, start: str) -> list[Trajectory]:
        start = well_formed(start)
        return self._read("WHERE trajectories.id BETWEEN ? AND ? LIMIT 2", start, start + "~") if start else []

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
        while rows := self.db.query("SELECT position, record FROM trajectories WHERE position > ? LIMIT 20", last):
            last = rows[-1][0]
            yield from (self._loaded(record) for _, record in rows)

    def alike(self, task: Task) -> list[str]:
        sql = f"SELECT trajectories.id FROM {_WITH_TASKS} WHERE wording = ? ORDER BY trajectories.position"
        return self.db.column(sql, wording(self.db.redact(task.instruction)))

    def contenders(self, task: Task | str) -> list[Trajectory]:
        """The newest successes and the newest failures with their answers: enough for a task with very many."""
        words = "?1" if isinstance(task, Task) else "(SELECT wording FROM tasks WHERE key = ?1)"
        own = f"SELECT trajectories.position, answer FROM {_WITH_TASKS} WHERE wording = {words}"
        records = self.db.column(
            f"""WITH won AS MATERIALIZED ({own} AND {_OFFERED} {_NEWEST} LIMIT 20), lost AS (
                {own} AND success = 0 AND answer IN (SELECT answer FROM won) {_NEWEST} LIMIT 100
            ) SELECT record FROM trajectories
            WHERE position IN (SELECT position FROM won UNION ALL SELECT position FROM lost) {_NEWEST}""",
            wording(self.db.redact(task.instruction)) if isinstance(task, Task) else task,
        )
        return list(map(self._loaded, records))

    def select(
        self, *, newest_first: bool = False, offset: int = 0, limit: int | None = None, **filters: Any
    ) -> list[Trajectory]:
        page, values = self._positions(newest_first=newest_first, **filters)
        order = "ORDER BY trajectories.position DESC" if newest_first else _IN_ORDER
        clauses = f"WHERE trajectories.position IN ({page} LIMIT ? OFFSET ?) {order}"
        return self._read(clauses, *values, -1 if limit is None else limit, offset)

    def newest(self, offset: int, size: int, counted: int, **filters: Any) -> tuple[list[Trajectory], int]:
        """A page of what `select` gives, newest first, and how many there are, up to `counted`, in one search."""
        sql, values = self._positions(newest_first=True, **filters)
        found = self.db.column(f"{sql} LIMIT ?", *values, counted if counted < 0 else max(counted, offset + size))
        clauses = f"WHERE trajectories.position {AMONG} ORDER BY trajectories.position DESC"
        return self._read(clauses, json.dumps(found[offset : offset + size])), len(found)

    def with_a_success(self, offset: int, limit: int) -> list[str]:
        """The keys of such tasks, in order."""
        solved = "EXISTS (SELECT 1 FROM trajectories WHERE task = key AND success = 1)"
        return self.db.column(f"SELECT key FROM tasks WHERE {solved} ORDER BY position LIMIT ? OFFSET ?", limit, offset)

    def shared_texts_holding(self, term: str) -> list[str]:
        """A long system prompt, or list of tools, is stored apart, and is searched once."""
        return self.db.column("SELECT id FROM shared_texts WHERE instr(folded(text), ?) LIMIT 100", term)

    def graded_otherwise(self, task: Task, grader: str, *, unknown_too: bool) -> list[tuple[str, Trajectory]]:
        """Formats 4 and 5 named a grader in another way. A verdict of theirs is taken to be of the next one used."""
        if not unknown_too:
            self.db.query("UPDATE trajectories SET grader = ? WHERE task = ? AND grader = 'earlier'", grader, task.key)
        rows = self.db.query(
            f"""SELECT task, record FROM {_WITH_TASKS} WHERE text_digest = ? AND success IS NOT NULL
            AND retired IS NOT 'redone' AND coalesce(grader NOT IN ('', ?), ?) {_IN_ORDER}""",
            *(digest(canonical(self.db.redact(task.instruction))), grader, unknown_too),
        )
        return [(key, self._loaded(record)) for key, record in rows]

    def solved(self) -> list[str]:
        return self.db.column(
            f"SELECT key FROM tasks WHERE key IN (SELECT task FROM trajectories WHERE {_OFFERED}) ORDER BY position"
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
            "unapproved": "SELECT count(*) FROM trajectories WHERE unapproved AND success AND retired IS NULL",
            "pending_tasks": "SELECT count(*) FROM tasks WHERE pending",
        }
        return {name: self.db.value(sql) for name, sql in queries.items()}

    def errors(self) -> list[tuple[str, str]]:
        """Task ids, each with the error that it last met."""
        return self.db.query("SELECT id, error FROM tasks WHERE error IS NOT NULL ORDER BY position")

    @property
    def _marks(self) -> Marks:
        return Marks(self.db)

    def _screened(self, clean: Trajectory) -> Trajectory:
        """Whatever comes in passes here. One that an export says was excluded stays so in this store."""
        if self._marks and self._marks.cause(standing.covering_marks(clean)):
            return clean.replace(retired=clean.retired or "excluded")
        if clean.retired == "excluded":
            self.withdraw(clean)
        return clean

    def _add(self, key: str, task: Task) -> None:
        """The key is that of the task before redaction, so that the same task finds its trials again."""
        self.db.query(
            "INSERT OR IGNORE INTO tasks (key, id, instruction, text_digest, wording) VALUES (?, ?, ?, ?, ?)",
            *(key, task.id, task.instruction, digest(canonical(task.instruction)), standing.task_mark(task)),
        )

    def _insert(self, key: str, clean: Trajectory, grader: str) -> Trajectory:
        clean = self._screened(clean)
        self._add(key, clean.task)
        self.db.query(
            f"INSERT INTO trajectories ({_COLUMNS}, id, task, trial, grader) VALUES ({_VALUES}, ?, ?, ?, ?)",
            *(*self._row(clean), clean.id, key, clean.trial, grader),
        )
        self._index(clean.id)
        if clean.verdict:
            self._count_verdict()
        return clean

    def _update(self, clean: Trajectory) -> None:
        self.db.query(f"UPDATE trajectories SET ({_COLUMNS}) = ({_VALUES}) WHERE id = ?", *self._row(clean), clean.id)
        self._index(clean.id)

    def _row(self, clean: Trajectory) -> tuple[object, ...]:
        record, answer = self.db.packed(clean.model_dump_json()), standing.answer_mark(clean.answer)
        return clean.success, record, clean.retired, clean.unapproved, answer, clean.created.isoformat()

    def _index(self, trajectory_id: str) -> None:
        text = "REPLACE INTO texts SELECT position, searchable(record) FROM trajectories WHERE id = ?"
        position = self.db.value(f"{text} RETURNING position", trajectory_id)
        self.db.query("REPLACE INTO sketches SELECT position, sketch(text) FROM texts WHERE position = ?", position)
        self.db.query(
            """INSERT OR IGNORE INTO unembedded SELECT task FROM trajectories WHERE id = ? AND success
            AND NOT unapproved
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

    def _positions(
        self,
        *,
        newest_first: bool,
        success: bool | None = None,
        task_id: str | None = None,
        containing: str | None = None,
        in_shared_texts: bool = True,
        waiting: bool = False,
        excluded: bool = False,
        unapproved: bool = False,
        recorded: bool | None = None,
        before: datetime | None = None,
    ) -> tuple[str, list[object]]:
        filters: dict[str, object] = {
            "coalesce(success, 2) = ?": success,  # No other query can take this index by mistake.
            "coalesce(success, 2) = 2 * ?": waiting or None,
            "tasks.id = ?": task_id,
            "retired = 'excluded' AND ?": excluded or None,
            "unapproved AND success = 1 AND (retired IS NULL) = ?": unapproved or None,
            """(instr(record, '"recorded":true') > 0) = ?""": recorded,
            "created < julianday(?)": before and before.isoformat(),
        }
        given = [(clause, [value]) for clause, value in filters.items() if value is not None]
        for term in (terms := search.terms(well_formed(containing or ""))):
            holds, values = f"{sketches.may_hold(term)} AND text GLOB ? AND instr(text, ?)", [search.sieve(term), term]
            shared = in_shared_texts and self.shared_texts_holding(term)
            given.append(
                (f"({holds} OR {_BRIEFED_BY})", [*values, json.dumps(shared)]) if shared else (holds, [*values])
            )
        first, where = "sketches" if terms else "trajectories", " AND ".join(clause for clause, _ in given) or "1"
        tables = _WITH_TEXTS if terms else "trajectories"
        tables += " JOIN tasks ON tasks.key = task" * (task_id is not None or not newest_first)
        order = f"ORDER BY {first}.position DESC" if newest_first else _IN_ORDER
        sql = f"SELECT {first}.position FROM {tables} WHERE {where} {order}"
        return sql, [value for _, listed in given for value in listed]
