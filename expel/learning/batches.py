"""Deals trajectories into extraction batches: success and failure pairs first, then chunks of successes."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from expel.core.insights import Batch
from expel.core.protocols import Batches
from expel.core.text import digest

_SHUFFLE_SEED = 42


def new_batches(batches: Batches, chunk_size: int) -> list[Batch]:
    """Batches for the trajectories that are in none yet. A task never solved gives nothing."""
    successes = batches.unbatched_successes()
    random.Random(_SHUFFLE_SEED).shuffle(successes)
    pairs = [_batch("pair", pair) for pair in batches.unbatched_pairs()]
    return pairs + [_batch("chunk", chunk) for chunk in chunks(successes, chunk_size)]


def chunks(ids: Sequence[str], at_most: int) -> list[Sequence[str]]:
    """As few as fit, evened out: 17 in chunks of at most 8 give 6, 6 and 5."""
    if not ids:
        return []
    size = math.ceil(len(ids) / math.ceil(len(ids) / at_most))
    return [ids[start : start + size] for start in range(0, len(ids), size)]


def _batch(kind: Literal["pair", "chunk"], ids: Sequence[str]) -> Batch:
    return Batch(id=f"{kind}-{digest(ids)}", kind=kind, trajectories=tuple(ids))
