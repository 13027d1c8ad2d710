"""The pool, as a person reads it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from expel.core.protocols import Index, Pool
from expel.core.records import Task, Trajectory


@dataclass(frozen=True)
class Trajectories:
    """Iterate for all of them, in task and then trial order."""

    _pool: Pool
    _index: Index

    def __iter__(self) -> Iterator[Trajectory]:
        return iter(self.select())

    def get(self, trajectory_id: str) -> Trajectory:
        """The start of an id is enough, if no other shares it."""
        return self._pool.get(trajectory_id)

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
        """`containing` looks in the task's id and in every text, in any letter case."""
        return self._pool.select(
            success=success,
            task_id=task_id,
            containing=containing,
            newest_first=newest_first,
            offset=offset,
            limit=limit,
        )

    def trials(self, task: Task) -> list[Trajectory]:
        return self._pool.trials(task.key)

    def search(self, text: str, *, limit: int = 10) -> list[Trajectory]:
        """Those that hold the text anywhere, then the trials of the solved tasks nearest to it in meaning."""
        literal = self._pool.select(containing=text, limit=limit)
        found = {trajectory.id for trajectory in literal}
        similar = (trial for key in self._index.nearest(text) for trial in self._pool.trials(key))
        return list(islice(chain(literal, (trial for trial in similar if trial.id not in found)), limit))
