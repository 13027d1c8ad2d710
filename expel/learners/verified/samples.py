"""Which tasks to learn from, when a limit has no room for a first attempt at each and for a round after that."""

import random
from collections.abc import Sequence

from expel.core.records import Task
from expel.learners.workspace import Workspace

SHORTEST_ROUND, PILOT = 40, 3
_RUNS_PER_TASK = 4


def within_runs(limit: int, count: int, *, gated: bool) -> int:
    """How many of so many tasks the whole learning can take."""
    if limit >= count + min(count, SHORTEST_ROUND) * gated:
        return count
    return max(1, limit // _RUNS_PER_TASK) if gated else limit


def within_calls(limit: int, count: int, calls_per_run: float) -> int:
    """How many get an early round, so that a command which its limit will stop still leaves a list. It may be none."""
    runs = limit / max(1, calls_per_run)
    size = int(runs // _RUNS_PER_TASK)
    return size if limit >= SHORTEST_ROUND and runs < 1.25 * count + 45 and PILOT <= size < count // 2 else 0


def sample(workspace: Workspace, size: int) -> Sequence[Task]:
    """A larger one holds every smaller one. Each new run begins with the first task that was never attempted."""
    if size >= (count := len(workspace.tasks)):
        return workspace.tasks
    order = random.Random(workspace.services.seed).sample(range(count), count)
    new = (n for n in range(count) if is_new(workspace.tasks[order[n]], workspace))
    start = workspace.remembered("first new task", next(new, 0))
    return [workspace.tasks[n] for n in sorted((order[start:] + order[:start])[:size])]


def is_new(task: Task, workspace: Workspace) -> bool:
    return not workspace.services.pool.trials(task.key)
