"""Deals trajectories into extraction batches: success and failure pairs first, then chunks of successes."""

import math
import random
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Protocol

from expel.core.insights import Batch, BatchKind
from expel.core.protocols import Index, Pool
from expel.core.text import digest
from expel.learners.paper.options import Extraction, LoneFailures

_SHUFFLE_SEED = 42
MANY_TASKS = 10


class Batches(Protocol):
    """The extraction plan, and how far it has got."""

    def unbatched_pairs(self) -> list[tuple[str, str]]:
        """Ids of a task's first success and one of its failures, in task and then trial order."""

    def unbatched_successes(self) -> list[str]:
        """Ids of first successes that are in no chunk, in task order."""

    def unbatched_failures(self, *, with_feedback: bool) -> list[str]:
        """Ids of the failures of tasks that were never solved, and that no gathering is still trying."""

    def gathered(self) -> list[tuple[str | None, bool]]:
        """For each finished training task, its first failure if it is unsolved and unread, and whether it is solved."""

    def add(self, batches: Iterable[Batch]) -> None: ...

    def pending(self) -> list[Batch]: ...

    def is_done(self, batch: Batch) -> bool: ...

    def save(self, batch: Batch) -> None:
        """Saves the result of a try. A batch without a `problem` is done."""


def new_batches(batches: Batches, chunk_size: int) -> list[Batch]:
    """Batches for the trajectories that are in none yet. A task never solved gives nothing."""
    successes = batches.unbatched_successes()
    random.Random(_SHUFFLE_SEED).shuffle(successes)
    pairs = [_batch("pair", pair) for pair in batches.unbatched_pairs()]
    return pairs + [_batch("chunk", chunk) for chunk in chunks(successes, chunk_size)]


def lone_failures(batches: Batches, policy: LoneFailures) -> list[str]:
    return [] if policy in ("auto", "wait") else batches.unbatched_failures(with_feedback=policy == "feedback")


def unsolved_batches(
    batches: Batches, options: Extraction, taken: Container[str] = (), to_come: int = 0
) -> list[Batch]:
    """Chunks with one failure of each unsolved task, if those are the most. The tasks `to_come` count as unsolved."""
    tasks = batches.gathered() if options.lone_failures == "auto" else []
    if (total := len(tasks) + to_come) < MANY_TASKS or 2 * sum(solved for _, solved in tasks) >= total:
        return []
    failures = [failure for failure, _ in tasks if failure and failure not in taken]
    random.Random(_SHUFFLE_SEED).shuffle(failures)
    return [_batch("unsolved", chunk) for chunk in chunks(failures, options.chunk_size)]


def labelled_batches(batches: Batches, pool: Pool) -> list[Batch]:
    """One for each unsolved task that has an expected answer, which takes the place of a success."""
    by_task = defaultdict[str, list[str]](list)
    for failure in filter(None, map(pool.find, batches.unbatched_failures(with_feedback=False))):
        if failure.task.expected:
            by_task[failure.task.key].append(failure.id)
    return [_batch("failure", failures) for failures in by_task.values()]


def lone_batches(batches: Batches, options: Extraction, pool: Pool, index: Index, *, labels: bool) -> list[Batch]:
    """Our extension for tasks without a success. While the pool has none at all, `nearest` falls back on feedback."""
    found, policy = labelled_batches(batches, pool) if labels else [], options.lone_failures
    taken = {failure for batch in found for failure in batch.trajectories}
    for failure in filter(None, (pool.find(one) for one in lone_failures(batches, policy) if one not in taken)):
        similar = index.nearest(failure.task.instruction) if policy == "nearest" else ()
        if success := next(
            (trial for key in similar for trial in pool.trials(key) if trial.success and not trial.retired), None
        ):
            found.append(_batch("neighbours", [success.id, failure.id]))
        elif failure.verdict and failure.verdict.feedback:
            found.append(_batch("failure", [failure.id]))
    return found + unsolved_batches(batches, options, taken)


def chunks(ids: Sequence[str], at_most: int) -> list[Sequence[str]]:
    """As few as fit, evened out: 17 in chunks of at most 8 give 6, 6 and 5."""
    if not ids:
        return []
    size = math.ceil(len(ids) / math.ceil(len(ids) / at_most))
    return [ids[start : start + size] for start in range(0, len(ids), size)]


def _batch(kind: BatchKind, ids: Sequence[str]) -> Batch:
    return Batch(id=f"{kind}-{digest(ids)}", kind=kind, trajectories=tuple(ids))
