"""The experience pool: training tasks and their trajectories."""

from collections.abc import Iterable
from dataclasses import dataclass

from expel.core.errors import InputError
from expel.core.protocols import Purpose
from expel.core.records import Task, Trajectory
from expel.core.text import canonical, digest, well_formed, wording
from expel.stores.database import Database

_IN_ORDER = "ORDER BY tasks.position, trial, trajectories.position"
_WITH_TASKS = "trajectories JOIN tasks ON tasks.key = task"


@dataclass(frozen=True)
class SqlPool:
    db: Database

    def enrol(self, tasks: Iterable[Task]) -> None:
        with self.db.transaction():
            for task in tasks:
                self._add(task)
                self.db.query("UPDATE tasks SET pending = 1 WHERE key = ?", task.key)

    def settle(self, task: Task, error: str | None = None) -> None:
        message = error and well_formed(error)
        self.db.query("UPDATE tasks SET pending = ?, error = ? WHERE key = ?", bool(error), message, task.key)

    def save(self, trajectory: Trajectory) -> None:
        task = trajectory.task
        with self.db.transaction():
            self._add(task)
            self.db.query(
                """INSERT INTO trajectories (id, task, trial, success, record) VALUES (?, ?, ?, ?, ?)
                ON CONFLICT (id) DO UPDATE SET record = excluded.record
                WHERE success = excluded.success AND json_extract(record, '$.reflection') IS NULL""",
                *(trajectory.id, task.key, trajectory.trial, trajectory.success, trajectory.model_dump_json()),
            )
            self.db.query(
                "REPLACE INTO texts SELECT position, searchable(record) FROM trajectories WHERE id = ?", trajectory.id
            )

    def get(self, trajectory_id: str) -> Trajectory:
        """The start of an id is enough, if no other shares it."""
        found = self._read("WHERE trajectories.id BETWEEN ? AND ? LIMIT 2", trajectory_id, trajectory_id + "~")
        if len(found) != 1:
            problem = "Several trajectories have" if found else "No trajectory has"
            raise InputError(f"{problem} an id that starts with {trajectory_id!r}. See `expel trajectories list`.")
        return found[0]

    def trials(self, task_key: str) -> list[Trajectory]:
        return self._read(f"WHERE task = ? {_IN_ORDER}", task_key)

    def latest_trials(self, task_key: str) -> list[Trajectory]:
        latest = self.db.value(
            f"""SELECT task FROM {_WITH_TASKS} WHERE success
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
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Trajectory]:
        filters: dict[str, object] = {
            "success = ?": success,
            "tasks.id = ?": task_id,
            "instr((SELECT text FROM texts WHERE position = trajectories.position), ?)": (
                well_formed(containing).casefold() if containing else None
            ),
        }
        given = {clause: value for clause, value in filters.items() if value is not None}
        order = "ORDER BY trajectories.position DESC" if newest_first else _IN_ORDER
        tables = "trajectories" if newest_first and task_id is None else _WITH_TASKS
        page = f"SELECT trajectories.position FROM {tables} WHERE {' AND '.join(given) or 1} {order} LIMIT ? OFFSET ?"
        return self._read(
            f"WHERE trajectories.position IN ({page}) {order}", *given.values(), -1 if limit is None else limit, offset
        )

    def solved(self) -> list[str]:
        return self.db.column(
            "SELECT key FROM tasks WHERE key IN (SELECT task FROM trajectories WHERE success) ORDER BY position"
        )

    def tried(self) -> list[tuple[str, str]]:
        return self.db.query("SELECT id, instruction FROM tasks WHERE key IN (SELECT task FROM trajectories)")

    def set_aside(self, tasks: Iterable[Task], purpose: Purpose) -> None:
        with self.db.transaction():
            for task in tasks:
                self.db.query("INSERT OR IGNORE INTO tuning_tasks VALUES (?, ?)", wording(task.instruction), purpose)

    def aside(self, purpose: Purpose) -> set[str]:
        return set(self.db.column("SELECT wording FROM tuning_tasks WHERE purpose = ?", purpose))

    def counts(self) -> dict[str, int]:
        queries = {
            "tasks": "SELECT count(*) FROM tasks",
            "solved": "SELECT count(DISTINCT task) FROM trajectories WHERE success",
            "trajectories": "SELECT count(*) FROM trajectories",
            "successes": "SELECT count(*) FROM trajectories WHERE success",
            "failures": "SELECT count(*) FROM trajectories WHERE NOT success",
            "pending_tasks": "SELECT count(*) FROM tasks WHERE pending",
        }
        return {name: self.db.value(sql) for name, sql in queries.items()}

    def errors(self) -> list[tuple[str, str]]:
        """Task ids, each with the error that it last met."""
        return self.db.query("SELECT id, error FROM tasks WHERE error IS NOT NULL ORDER BY position")

    def _add(self, task: Task) -> None:
        self.db.query(
            "INSERT OR IGNORE INTO tasks (key, id, instruction, text_digest) VALUES (?, ?, ?, ?)",
            *(task.key, task.id, task.instruction, digest(canonical(task.instruction))),
        )

    def _read(self, clauses: str, *parameters: object) -> list[Trajectory]:
        records = self.db.column(f"SELECT record FROM {_WITH_TASKS} {clauses}", *parameters)
        return [Trajectory.model_validate_json(record) for record in records]
