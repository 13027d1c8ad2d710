"""Inference: the insight list and the most similar successes, each within its budget."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from expel.core.guidance import Guidance, within_budget
from expel.core.insights import Insight
from expel.core.protocols import Index, Pool
from expel.core.records import Attempt, Task, Trajectory
from expel.core.text import cut, estimate_tokens, wording

_DRAWS_PER_EXAMPLE = 50
_SHORTEST_CUT = 80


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
        return within_budget(self.insights, self.insight_tokens)

    def similar(self, instruction: str, *, unless: Task | None = None) -> list[Trajectory]:
        """Stored tasks with the id or the wording of `unless` are passed over."""
        return list(islice(self._examples(self.index.nearest(instruction), unless), self.k))

    def at_random(self, seed: str, *, unless: Task) -> list[Trajectory]:
        """Drawn from the whole pool."""
        keys = random.Random(seed).sample(self._solved, min(len(self._solved), _DRAWS_PER_EXAMPLE * self.k))
        return list(islice(self._examples(keys, unless), self.k))

    def by_id(self, trajectory_ids: Iterable[str]) -> list[Trajectory]:
        """Examples as they were given before, but for any that was deleted since."""
        stored = filter(None, map(self.pool.find, trajectory_ids))
        return list(filter(None, (_fitted(example, self.example_tokens) for example in stored)))

    @cached_property
    def _solved(self) -> list[str]:
        return self.pool.solved()

    def _examples(self, task_keys: Iterable[str], barred: Task | None) -> Iterator[Trajectory]:
        """Each task's shortest success, if it fits the budget and its instruction is new."""
        seen = {wording(barred.instruction)} if barred else set()
        for key in task_keys:
            best = min(_standing_successes(self.pool.latest_trials(key)), key=_size, default=None)
            best = best and _fitted(best, self.example_tokens)
            if best is None or (barred and best.task.id == barred.id):
                continue
            if (words := wording(best.task.instruction)) not in seen:
                seen.add(words)
                yield best


def _standing_successes(trials: Sequence[Trajectory]) -> list[Trajectory]:
    """A success is withdrawn if the very same attempt was later found wrong."""
    standing: dict[Attempt, Trajectory] = {trial.attempt: trial for trial in trials}
    return [trial for trial in standing.values() if trial.success]


def _fitted(example: Trajectory, tokens: int) -> Trajectory | None:
    """With its thoughts and observations cut, if it is too long. The task, the actions and the answer stay whole."""
    width, short = 4 * tokens, example
    while _size(short) > tokens:
        if (width := width * 2 // 3) < _SHORTEST_CUT:
            return None
        steps = [s.replace(thought=cut(s.thought, width), observation=cut(s.observation, width)) for s in short.steps]
        short = example.replace(attempt=example.attempt.replace(steps=steps))
    return short


def _size(trajectory: Trajectory) -> int:
    return estimate_tokens(trajectory.transcript())
