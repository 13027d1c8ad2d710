"""Inference: the insight list and the most similar successes, each within its budget."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property, lru_cache
from itertools import accumulate, chain, islice

from expel.core import standing
from expel.core.guidance import Guidance, within_budget
from expel.core.insights import Insight
from expel.core.protocols import Index, Pool, Ranking
from expel.core.records import Task, Trajectory
from expel.core.skills import Skill
from expel.core.text import estimate_tokens, wording
from expel.guidance.retrievers import Retriever
from expel.guidance.selection import InsightSelector
from expel.messages import boilerplate
from expel.messages.shared_text import sentences, without
from expel.messages.transcripts import as_an_example, compacted
from expel.redaction.masking import masked_example
from expel.tasks.examples import Examples

_COMPACT = 6
"""An example with actions aims for this part of `example_tokens`, and those that call tools must on average."""
_DRAWS_PER_EXAMPLE = 50
_MOST_TOO_LONG = 50
"""After so many, the store is asked which tasks could fit at all, so that the others are not read."""
_TOO_LONG = "Similar tasks were solved, but they are too long to show as examples. Raise --example-tokens."
_SHORTENED = "Some examples were shortened to fit --example-tokens. Errors and endings were kept first."
_FEWER = "Fewer than -k examples fit, since they are long. Raise --example-tokens to show more."
_REFUSED = "The retriever gave trajectories that this task may not be shown, so they were skipped."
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
    retriever: Retriever
    seed: int = 0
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
        notes: list[str] = []
        if examples is None:
            search = next(self._searches([task], 0 if self.mix == "insights" else self.k, tests=False))
            examples, notes = search.run(self.retriever)
        listed = self._listed(task, self.in_mix(self.insights) if insights is None else insights)
        shared = self.base._listed(task, self.base.insights).insights if self.base and on_base else ()
        return listed.replace(
            insights=[*(insight.replace(id=f"release-{insight.id}") for insight in shared), *listed.insights],
            examples=[_abridged(example, task) for example in examples]
            or self.allowed(e for one in self._layers for e in one.fixed.for_task(task)),
            skills=self.skills(task.instruction) if skills is None else skills,
            notes=notes,
        ).placed(task.instruction)

    def allowed(self, examples: Iterable[Trajectory]) -> list[Trajectory]:
        """Of examples from elsewhere, a file or a release, those that were neither withdrawn nor corrected here."""
        return [one for one in examples if not (self.pool.withdrawn_by(one.task) or self._corrected(one))]

    def in_mix(self, insights: Sequence[Insight]) -> Sequence[Insight]:
        return self.selector.unlearned(insights) if self.mix == "examples" else insights

    def similar(
        self, tests: Sequence[Task], retriever: Retriever | None = None, k: int | None = None
    ) -> Iterator[list[Trajectory]]:
        """Each task's examples in a measurement, whatever the mix. None has the task's own id or wording."""
        searches = self._searches(tests, self.k if k is None else k, tests=True)
        return (search.run(retriever or self.retriever)[0] for search in searches)

    def stored_examples(self) -> Iterator[tuple[str, Trajectory]]:
        """By each solved task's key, the success that would be shown for it, whole."""
        found = ((key, standing.example_among(self.pool.contenders(key))) for key in self._solved)
        return ((key, masked_example(best)) for key, best in found if best)

    def by_id(self, trajectory_ids: Iterable[str], task: Task) -> list[Trajectory]:
        """Examples as they were given before, but for any that was deleted since."""
        found = ((layer, layer.pool.find(name)) for name in trajectory_ids for layer in self._layers)
        valid = ((layer, one) for layer, one in found if one and layer._stands(one) and self.allowed([one]))
        fitted = (_fitted(layer._compact(one), layer.example_tokens, task) for layer, one in valid)
        return list({example.id: example for example in fitted if example}.values())

    @property
    def _layers(self) -> list["Recall"]:
        return [self, self.base] if self.base else [self]

    def _listed(self, task: Task, insights: Sequence[Insight]) -> Guidance:
        return within_budget(self.selector(task, self.selector.state.served(insights)), self.insight_tokens)

    def _compact(self, example: Trajectory) -> Trajectory:
        return _compacted(example.model_dump_json(), self.example_tokens) if example.steps else masked_example(example)

    def _corrected(self, example: Trajectory) -> bool:
        trials = filter(None, map(self.pool.find, self.pool.alike(example.task)))
        failures = (trial for trial in trials if trial.success is False)
        return any(standing.corrects(masked_example(failure), example) for failure in failures)

    def _stands(self, example: Trajectory) -> bool:
        return example in standing.valid_successes([example, *self.pool.contenders(example.task)])

    def _searches(self, tasks: Sequence[Task], k: int, *, tests: bool) -> Iterator["_Search"]:
        """The index ranks for many tasks at once, and only when a retriever asks."""
        texts = [task.instruction for task in tasks]
        rankings = enumerate(zip(*(layer.index.nearest_to_each(texts) for layer in self._layers), strict=True))
        for number, task in enumerate(tasks):
            yield _Search(self, task, k, tests, (keys for at, keys in rankings if at == number))

    @cached_property
    def _solved(self) -> list[str]:
        return self.pool.solved()

    @cached_property
    def _solved_within(self) -> Callable[[int], set[str]]:
        return cache(self.pool.solved_within)

    @cached_property
    def _shortest_success(self) -> Callable[[str], tuple[Trajectory, Trajectory | None] | None]:
        """It gives the success in its compact form, and as that fits the budget."""
        pool, tokens = self.pool, self.example_tokens

        @cache
        def find(task_key: str) -> tuple[Trajectory, Trajectory | None] | None:
            best = standing.example_among(pool.contenders(task_key))
            return (shown := self._compact(best), _fitted(shown, tokens)) if best else None

        return find


@dataclass
class _Search:
    """One task's `Successes`. Whatever the retriever, only what this has offered can be shown."""

    recall: Recall
    task: Task
    k: int
    is_test: bool
    ranking: Iterator[Sequence[Ranking]] | None
    """Gives each layer's ranking for the task. It can be read once."""
    offered: dict[str, Trajectory] = field(default_factory=dict)
    too_long: dict[str, bool] = field(default_factory=dict)
    """The id of each example that did not fit whole, and whether it could be shortened."""

    def run(self, retriever: Retriever) -> tuple[list[Trajectory], list[str]]:
        """The examples, and the notes on them."""
        everything = cache(lambda: {one.id: one for one in self})
        ranked = retriever(self.task, self) if self.k else ()
        found = (self.offered.get(one.id) or everything().get(one.id) for one in ranked)
        examples = list(islice(_distinct(filter(None, found)), self.k))
        calling = (one for one in examples if any(step.kind == "call" for step in one.steps))
        sizes = {one.id: _size(_abridged(one, self.task)) for one in calling}
        room, totals = self.k * self.recall.example_tokens // _COMPACT, accumulate(sizes.values())
        over = {name for name, total in zip(sizes, totals, strict=True) if total > room and name != examples[0].id}
        notes = {
            _FEWER: bool(over),
            _TOO_LONG: len(examples) < self.k and not all(self.too_long.values()),
            _REFUSED: len(examples) < self.k and everything.cache_info().currsize,
            _SHORTENED: any(self.too_long.get(one.id) for one in examples),
        }
        return [one for one in examples if one.id not in over], [note for note, holds in notes.items() if holds]

    def __iter__(self) -> Iterator[Trajectory]:
        return _distinct(chain.from_iterable(self._among(layer, layer._solved) for layer in self.recall._layers))

    def nearest(self, text: str, *, if_related: bool = False) -> Iterator[Trajectory]:
        """A scope's release adds its own `k`. Where both have solved the same task, the scope's answer stands."""
        recall, ranking, self.ranking = self.recall, self.ranking if text == self.task.instruction else None, None
        rankings = next(ranking) if ranking else [next(layer.index.nearest_to_each([text])) for layer in recall._layers]
        of_one_kind = self.task.choices or any(layer.fixed.solved for layer in recall._layers)
        keys = [ranked if related or of_one_kind or not if_related else () for related, ranked in rankings]
        own = self._among(recall, keys[0])
        if not recall.base or not (shared := list(islice(self._among(recall.base, keys[1]), recall.base.k))):
            return own
        first = list(islice(own, self.k))
        both = list(_distinct([*first, *shared]))
        cosines = recall.index.closeness(text, [[one.request] for one in both]) if first else [0] * len(both)
        return chain((one for _, one in sorted(zip(cosines, both, strict=True), key=lambda pair: -pair[0])), own)

    def drawn(self) -> Iterator[Trajectory]:
        solved, draw = self.recall._solved, random.Random(f"{self.recall.seed} {self.task.key}")
        return self._among(self.recall, draw.sample(solved, min(len(solved), _DRAWS_PER_EXAMPLE * self.k)))

    def _among(self, layer: Recall, task_keys: Iterable[str]) -> Iterator[Trajectory]:
        """Each task's shortest success, if it suits this task and fits the budget, and its instruction is new."""
        task, too_long = self.task, self.too_long
        seen = {wording(task.instruction)} if self.is_test else set()
        shareable = 2 ** len(task.instruction).bit_length() if sentences(task.instruction) else 0
        limit = 4 * layer.example_tokens + shareable  # Rounded up, so that many tasks need the same query.
        hopeful = (key for key in task_keys if len(too_long) < _MOST_TOO_LONG or key in layer._solved_within(limit))
        for best, fitted in filter(None, map(layer._shortest_success, hopeful)):
            if fitted is not best and _abridged(best, task) is not best:
                fitted = _fitted(best, layer.example_tokens, task)
            if fitted is not best:
                too_long[best.id] = fitted is not None
            if fitted and (words := wording(best.task.instruction)) not in seen and self._suits(layer, best):
                seen.add(words)
                self.offered[fitted.id] = fitted
                yield fitted

    def _suits(self, layer: Recall, example: Trajectory) -> bool:
        return bool(
            self.task.in_group_of(example.task, layer.fixed.group_by)
            and not (self.is_test and example.task.id == self.task.id)
            and not (layer.until and example.created > layer.until)
            and (layer is self.recall or self.recall.allowed([example]))
        )


def _distinct(examples: Iterable[Trajectory]) -> Iterator[Trajectory]:
    """The first of each wording."""
    first: dict[str, Trajectory] = {}
    for example in examples:
        if (words := wording(example.task.instruction)) not in first:
            yield first.setdefault(words, example)


@lru_cache(maxsize=64)
def _compacted(record: str, tokens: int) -> Trajectory:
    """By its whole record, since the same few examples are asked for again and again, and any of them may change."""
    return compacted(masked_example(Trajectory.model_validate_json(record)), tokens // _COMPACT)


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
