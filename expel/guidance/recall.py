"""Inference: the insight list and the most similar successes, each within its budget."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, lru_cache
from itertools import islice

from expel.core import standing
from expel.core.guidance import Guidance, within_budget
from expel.core.insights import Insight
from expel.core.protocols import Index, Pool
from expel.core.records import Task, Trajectory
from expel.core.skills import Skill
from expel.core.text import estimate_tokens, wording
from expel.guidance.selection import InsightSelector
from expel.messages import boilerplate
from expel.messages.shared_text import sentences, without
from expel.messages.transcripts import as_an_example
from expel.redaction.masking import masked_example
from expel.tasks.examples import Examples

_DRAWS_PER_EXAMPLE = 50
_REMEMBERED = 4096
_MOST_TOO_LONG = 50
"""After so many, the store is asked which tasks could fit at all, so that the others are not read."""
_TOO_LONG = "Similar tasks were solved, but they are too long to show as examples. Raise --example-tokens."
_SHORTENED = "Some examples were shortened to fit --example-tokens. Errors and endings were kept first."
_AS_BELOW = "[The same text as in your task.]\n"


@dataclass(frozen=True)
class Recall:
    """Over the insight list as it stood when this was made."""

    insights: Sequence[Insight]
    pool: Pool
    index: Index
    k: int
    insight_tokens: int
    example_tokens: int
    fixed: Examples
    skills: Callable[[str], Sequence[Skill]]
    selector: InsightSelector
    mix: str
    base: "Recall | None" = None
    """The release that a scope builds on. Its insights come first, and its examples compete with the scope's."""
    until: datetime | None = None
    """A conversation that began then is shown no example that came later."""

    def guidance(
        self,
        task: Task,
        insights: Sequence[Insight] | None = None,
        examples: Sequence[Trajectory] | None = None,
        skills: Sequence[Skill] | None = None,
        *,
        on_base: bool = True,
    ) -> Guidance:
        """What an attempt is told, in use and in every measurement. An arm names the parts in which it differs.

        In use, an earlier success on the very same task is the best example. Where there is no example, the fixed
        ones are shown.
        """
        too_long: dict[str, bool] = {}
        if examples is None:
            examples = self._merged(task, *(one._nearest(task, too_long) for one in self._layers))
        listed = self._listed(task, self.in_mix(self.insights) if insights is None else insights)
        shared = self.base._listed(task, self.base.insights).insights if self.base and on_base else ()
        return listed.replace(
            insights=[*(insight.replace(id=f"release-{insight.id}") for insight in shared), *listed.insights],
            examples=[_abridged(example, task) for example in examples]
            or self.allowed(e for one in self._layers for e in one.fixed.for_task(task)),
            skills=self.skills(task.instruction) if skills is None else skills,
            notes=[_TOO_LONG] * (not all(too_long.values()) and len(examples) < self.k)
            + [_SHORTENED] * any(too_long.get(example.id) for example in examples),
        )

    def allowed(self, examples: Iterable[Trajectory]) -> list[Trajectory]:
        """Of examples from elsewhere, a file or a release, those that were neither withdrawn nor corrected here."""
        return [one for one in examples if not (self.pool.withdrawn_by(one.task) or self._corrected(one))]

    def in_mix(self, insights: Sequence[Insight]) -> Sequence[Insight]:
        return self.selector.unlearned(insights) if self.mix == "examples" else insights

    def similar(self, tests: Sequence[Task]) -> Iterator[list[Trajectory]]:
        texts = [test.instruction for test in tests]
        return map(self._merged, tests, *(map(r._first, r.index.nearest_to_each(texts), tests) for r in self._layers))

    def at_random(self, test: Task, seed: str) -> list[Trajectory]:
        """Drawn from the whole pool."""
        keys = random.Random(seed).sample(self._solved, min(len(self._solved), _DRAWS_PER_EXAMPLE * self.k))
        return self._first(keys, test)

    def everything(self) -> Iterator[Trajectory]:
        return self._examples(self._solved)

    def stored_examples(self) -> Iterator[tuple[str, Trajectory]]:
        """By each solved task's key, the success that would be shown for it, whole."""
        return ((key, found[0]) for key in self._solved if (found := self._shortest_success(key)))

    def suits(self, example: Trajectory, test: Task) -> bool:
        """A test task is never shown one with its id or its wording."""
        duplicate = example.task.id == test.id or wording(example.task.instruction) == wording(test.instruction)
        return self._in_group(example, test) and not duplicate

    def by_id(self, trajectory_ids: Iterable[str], task: Task) -> list[Trajectory]:
        """Examples as they were given before, but for any that was deleted since."""
        found = ((layer, layer.pool.find(name)) for name in trajectory_ids for layer in self._layers)
        valid = ((layer, one) for layer, one in found if one and layer._stands(one) and self.allowed([one]))
        fitted = (_fitted(masked_example(one), layer.example_tokens, task) for layer, one in valid)
        return list({example.id: example for example in fitted if example}.values())

    @property
    def _layers(self) -> list["Recall"]:
        return [self, self.base] if self.base else [self]

    def _listed(self, task: Task, insights: Sequence[Insight]) -> Guidance:
        return within_budget(self.selector(task, self.selector.state.served(insights)), self.insight_tokens)

    def _corrected(self, example: Trajectory) -> bool:
        trials = filter(None, map(self.pool.find, self.pool.alike(example.task)))
        failures = (trial for trial in trials if trial.success is False)
        return any(standing.corrects(masked_example(failure), example) for failure in failures)

    def _stands(self, example: Trajectory) -> bool:
        return example in standing.valid_successes([example, *self.pool.contenders(example.task)])

    def _nearest(self, task: Task, too_long: dict[str, bool]) -> list[Trajectory]:
        nearest = self._examples(self.index.nearest(task.instruction), task, too_long)
        known = (example for example in nearest if not self.until or example.created <= self.until)
        fitting = (example for example in known if self._in_group(example, task))
        return list(islice(fitting, self.k if self.mix != "insights" else 0))

    def _merged(self, task: Task, own: list[Trajectory], shared: Sequence[Trajectory] = ()) -> list[Trajectory]:
        """Where both have solved the same task, the scope's own answer stands."""
        known = {wording(example.task.instruction) for example in own}
        both = [*own, *(example for example in self.allowed(shared) if wording(example.task.instruction) not in known)]
        if not (own and shared):
            return both[: self.k]
        cosines = self.index.closeness(task.instruction, [[example.request] for example in both])
        return [example for _, example in sorted(zip(cosines, both, strict=True), key=lambda pair: -pair[0])][: self.k]

    @cached_property
    def _solved(self) -> list[str]:
        return self.pool.solved()

    @cached_property
    def _solved_within(self) -> Callable[[int], set[str]]:
        return cache(self.pool.solved_within)

    def _in_group(self, example: Trajectory, task: Task) -> bool:
        return task.in_group_of(example.task, self.fixed.group_by)

    def _first(self, task_keys: Iterable[str], test: Task) -> list[Trajectory]:
        return list(islice((one for one in self._examples(task_keys, test) if self.suits(one, test)), self.k))

    def _examples(
        self, task_keys: Iterable[str], task: Task | None = None, too_long: dict[str, bool] | None = None
    ) -> Iterator[Trajectory]:
        """Each task's shortest success, if it fits the budget and its instruction is new.

        `too_long` gets the id of each that did not fit whole, and whether it could be shortened.
        """
        seen, too_long = set(), {} if too_long is None else too_long
        shareable = 2 ** len(task.instruction).bit_length() if task and sentences(task.instruction) else 0
        characters = 4 * self.example_tokens + shareable  # Rounded up, so that many tasks need the same query.
        hopeful = (key for key in task_keys if len(too_long) < _MOST_TOO_LONG or key in self._solved_within(characters))
        for best, fitted in filter(None, map(self._shortest_success, hopeful)):
            if fitted is not best and task and _abridged(best, task) is not best:
                fitted = _fitted(best, self.example_tokens, task)
            if fitted is not best:
                too_long[best.id] = fitted is not None
            if fitted and (words := wording(best.task.instruction)) not in seen:
                seen.add(words)
                yield fitted

    @cached_property
    def _shortest_success(self) -> Callable[[str], tuple[Trajectory, Trajectory | None] | None]:
        """It gives the success whole, and as it fits the budget."""
        pool, tokens = self.pool, self.example_tokens

        @lru_cache(_REMEMBERED)
        def find(task_key: str) -> tuple[Trajectory, Trajectory | None] | None:
            best = standing.example_among(pool.contenders(task_key))
            return (shown := masked_example(best), _fitted(shown, tokens)) if best else None

        return find


def _abridged(example: Trajectory, task: Task) -> Trajectory:
    """Without a coding agent's boilerplate, or a long text that the task holds too, such as house rules or a schema."""
    own = sentences(task.instruction)

    def short(text: str) -> str:
        return without(boilerplate.split(text)[1] or text, own, _AS_BELOW)

    if (instruction := short(example.task.instruction)) == example.task.instruction:
        return example
    steps = [
        step.replace(observation=short(step.observation)) if step.kind == "chat" else step for step in example.steps
    ]
    attempt = example.attempt.replace(steps=steps)
    instruction = instruction if example.opening() else attempt.users_words
    return example.replace(task=example.task.replace(instruction=instruction), attempt=attempt)


def _fitted(example: Trajectory, tokens: int, task: Task | None = None) -> Trajectory | None:
    """Text that will be left out when it is shown for the `task` does not count towards the tokens."""
    tokens += _size(example) - _size(_abridged(example, task)) if task else 0
    return as_an_example(example, tokens)


def _size(trajectory: Trajectory) -> int:
    return estimate_tokens(trajectory.transcript())
