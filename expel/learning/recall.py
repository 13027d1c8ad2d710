"""Inference: the insight list and the most similar successes, each within its budget."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from expel.core.guidance import Guidance
from expel.core.insights import Insight
from expel.core.protocols import Index, Pool
from expel.core.records import Attempt, Trajectory
from expel.core.text import canonical, estimate_tokens

_DRAWS_PER_EXAMPLE = 50


@dataclass(frozen=True)
class Recall:
    """Over the insight list as it stood when this was made."""

    insights: Sequence[Insight]
    pool: Pool
    index: Index
    k: int
    insight_tokens: int
    example_tokens: int

    def guidance(self, instruction: str) -> Guidance:
        return self.lessons.replace(examples=self.similar(instruction))

    @cached_property
    def lessons(self) -> Guidance:
        """The insights that fit, best first. One that is too long does not keep out shorter ones after it."""
        room = self.insight_tokens
        kept: list[Insight] = []
        left_out: list[Insight] = []
        for insight in self.insights:
            size = estimate_tokens(f"{len(kept) + 1}. {insight.text}\n")
            if size <= room:
                kept.append(insight)
                room -= size
            else:
                left_out.append(insight)
        return Guidance(insights=tuple(kept), left_out=tuple(left_out))

    def similar(self, instruction: str, *, held_out: bool = False) -> list[Trajectory]:
        """With `held_out`, a stored task with this very instruction is passed over."""
        keys = self.index.nearest(instruction)
        return list(islice(self._examples(keys, [instruction] if held_out else []), self.k))

    def at_random(self, instruction: str, seed: str) -> list[Trajectory]:
        """Drawn from the whole pool, never the task itself."""
        keys = random.Random(seed).sample(self._solved, min(len(self._solved), _DRAWS_PER_EXAMPLE * self.k))
        return list(islice(self._examples(keys, [instruction]), self.k))

    @cached_property
    def _solved(self) -> list[str]:
        return self.pool.solved()

    def _examples(self, task_keys: Iterable[str], barred: Iterable[str]) -> Iterator[Trajectory]:
        """Each task's shortest success, if it fits the budget and its instruction is new."""
        seen = set(map(canonical, barred))
        for key in task_keys:
            best = min(_standing_successes(self.pool.latest_trials(key)), key=_size, default=None)
            if best and _size(best) <= self.example_tokens and canonical(best.task.instruction) not in seen:
                seen.add(canonical(best.task.instruction))
                yield best


def _standing_successes(trials: Sequence[Trajectory]) -> list[Trajectory]:
    """A success is withdrawn if the very same attempt was later found wrong."""
    standing: dict[Attempt, Trajectory] = {trial.attempt: trial for trial in trials}
    return [trial for trial in standing.values() if trial.success]


def _size(trajectory: Trajectory) -> int:
    return estimate_tokens(trajectory.transcript())
