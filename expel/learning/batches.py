"""Deals trajectories into extraction batches: success and failure pairs first, then chunks of successes."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from expel.core.insights import Batch, BatchKind
from expel.core.protocols import Batches, Index, Pool
from expel.core.text import digest

_SHUFFLE_SEED = 42

LoneFailures = Literal["wait", "nearest", "feedback"]


def new_batches(batches: Batches, chunk_size: int) -> list[Batch]:
    """Batches for the trajectories that are in none yet. A task never solved gives nothing."""
    successes = batches.unbatched_successes()
    random.Random(_SHUFFLE_SEED).shuffle(successes)
    pairs = [_batch("pair", pair) for pair in batches.unbatched_pairs()]
    return pairs + [_batch("chunk", chunk) for chunk in chunks(successes, chunk_size)]


def lone_failures(batches: Batches, policy: LoneFailures) -> list[str]:
    return [] if policy == "wait" else batches.unbatched_failures(with_feedback=policy == "feedback")


def lone_batches(batches: Batches, policy: LoneFailures, pool: Pool, index: Index) -> list[Batch]:
    """Our extension for work without retries. While the pool has no success, `nearest` falls back on feedback."""
    found = []
    for failure in filter(None, map(pool.find, lone_failures(batches, policy))):
        similar = index.nearest(failure.task.instruction) if policy == "nearest" else ()
        if success := next(
            (trial for key in similar for trial in pool.trials(key) if trial.success and not trial.retired), None
        ):
            found.append(_batch("neighbours", [success.id, failure.id]))
        elif failure.verdict and failure.verdict.feedback:
            found.append(_batch("failure", [failure.id]))
    return found


def chunks(ids: Sequence[str], at_most: int) -> list[Sequence[str]]:
    """As few as fit, evened out: 17 in chunks of at most 8 give 6, 6 and 5."""
    if not ids:
        return []
    size = math.ceil(len(ids) / math.ceil(len(ids) / at_most))
    return [ids[start : start + size] for start in range(0, len(ids), size)]


def _batch(kind: BatchKind, ids: Sequence[str]) -> Batch:
    return Batch(id=f"{kind}-{digest(ids)}", kind=kind, trajectories=tuple(ids))
