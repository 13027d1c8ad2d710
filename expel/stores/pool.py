"""The experience pool: training tasks and their trajectories."""

from collections.abc import Iterable
from dataclasses import dataclass

from expel.core.errors import InputError
from expel.core.records import Task, Trajectory
from expel.core.text import canonical, digest, well_formed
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
        self, *, success: bool | None, task_id: str | None, containing: str | None, limit: int | None
    ) -> list[Trajectory]:
        return self._read(
            f"""WHERE (?1 IS NULL OR success = ?1) AND (?2 IS NULL OR tasks.id = ?2)
            AND (?3 IS NULL OR EXISTS (
                SELECT 1 FROM json_tree(record) WHERE instr(lower(atom), lower(?3)) AND json_tree.key IN
                ('instruction', 'thought', 'action', 'observation', 'answer', 'feedback', 'reflection')
            )) {_IN_ORDER} LIMIT ?4""",
            *(success, task_id, containing, -1 if limit is None else limit),
        )

    def solved(self) -> list[str]:
        return self.db.column(
            "SELECT key FROM tasks WHERE key IN (SELECT task FROM trajectories WHERE success) ORDER BY position"
        )

    def holds(self, instruction: str) -> bool:
        text_digest = digest(canonical(instruction))
        return bool(self.db.value(f"SELECT 1 FROM {_WITH_TASKS} WHERE text_digest = ? LIMIT 1", text_digest))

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
