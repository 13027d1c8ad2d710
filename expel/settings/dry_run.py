"""Estimates a command's calls, tokens and cost from its settings, without calling anything."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Literal

from expel.core.records import Task, Usage
from expel.core.text import estimate_tokens
from expel.evidence.arms import kind_of
from expel.evidence.validation import hold_back
from expel.learning import estimates
from expel.learning.batches import lone_failures, new_batches
from expel.learning.ledger import Ledger
from expel.settings.models import price_of
from expel.settings.parts import actor_name
from expel.settings.stores import Store
from expel.settings.values import Part, Settings

Command = Literal["gather", "extract", "learn", "validate", "eval", "audit", "judge", "run"]
_Share = tuple[Part | None, Usage]
_INSIGHT_TOKENS = 30


def estimate(command: Command, tasks: Sequence[Task], settings: Settings, store: Store | None) -> Usage:
    """The worst case of the work that is left. Calls that a user's own agent makes are unknown to us."""
    steps = {"react": settings.max_steps, "tools": settings.max_steps, None: 0}.get(actor_name(settings, tasks), 1)
    shares = _shares(command, tasks, steps, settings, store)
    totals: dict[Part | None, Usage] = {}
    for model, usage in shares:
        totals[model] = totals.get(model, Usage()) + usage
    return sum((_priced(usage, model, settings) for model, usage in totals.items() if usage.calls), Usage())


def _shares(
    command: Command, tasks: Sequence[Task], steps: int, settings: Settings, store: Store | None
) -> Iterator[_Share]:
    if command == "validate":
        train, held = hold_back(tasks, settings.holdout, store.pool if store else None)
        yield from _shares("learn", train, steps, settings, store)
        yield from _attempts(held, steps, settings, None, ["expel"] * 2 * settings.repeats)
    if command in ("gather", "learn"):
        yield from _gathering(tasks, steps, settings, store, extractions=int(command == "learn"))
    if command in ("extract", "learn") and store:
        yield from _pending_batches(settings, store)
    if command == "eval" and settings.folds:
        yield from _gathering(tasks, steps, settings, None, extractions=settings.folds - 1)
    if command == "eval":
        yield from _attempts(
            tasks,
            steps,
            settings,
            None if settings.folds else store,
            settings.arms * settings.repeats * settings.test_trials,
        )
    if command == "judge" and store:
        waiting = store.pool.select(waiting=True, limit=settings.limit)
        yield from ((settings.judge_model or settings.model, estimates.batch([t.transcript()], 0)) for t in waiting)
    if command in ("audit", "run"):
        dealt = list(islice(cycle(tasks), settings.rollouts)) if command == "audit" else tasks
        yield from _attempts(dealt, steps, settings, store, ["expel"])


def _gathering(
    tasks: Sequence[Task], steps: int, settings: Settings, store: Store | None, extractions: int
) -> Iterator[_Share]:
    unsolved = []
    for task in tasks:
        earlier = store.pool.trials(task.key) if store else []
        if any(trial.success for trial in earlier) or len(earlier) >= settings.max_trials:
            continue
        unsolved.append((task, settings.max_trials))
        for trial in range(len(earlier), settings.max_trials):
            yield settings.model, estimates.attempt(task, steps, 0)
            if trial:
                yield settings.reflection_model or settings.model, estimates.reflection(task, steps)
    usage = estimates.extraction(unsolved, steps, settings.chunk_size, settings.insight_cap * _INSIGHT_TOKENS)
    yield from [(settings.insight_model or settings.model, usage)] * extractions


def _pending_batches(settings: Settings, store: Store) -> Iterator[_Share]:
    batches = [
        batch.trajectories for batch in store.batches.pending() + new_batches(store.batches, settings.chunk_size)
    ]
    for batch in batches + [(failure, failure) for failure in lone_failures(store.batches, settings.lone_failures)]:
        transcripts = [store.pool.get(trajectory).transcript() for trajectory in batch]
        yield (
            settings.insight_model or settings.model,
            estimates.batch(transcripts, settings.insight_cap * _INSIGHT_TOKENS),
        )


def _attempts(
    tasks: Sequence[Task], steps: int, settings: Settings, store: Store | None, arms: Sequence[str]
) -> Iterator[_Share]:
    """Without a store, the guidance is yet to be learned: a full list, and examples like the tasks."""
    if store:
        listed = sum(estimate_tokens(insight.text) for insight in Ledger(store.log).current())
        sizes = [estimate_tokens(trial.transcript()) for trial in store.pool.select(success=True, limit=100)]
    else:
        listed, sizes = settings.insight_cap * _INSIGHT_TOKENS, [estimates.transcript(task, steps) for task in tasks]
    listed, shown = min(listed, settings.insight_tokens), settings.k * sum(sizes) // max(1, len(sizes))
    told = {"none": 0, "insights": listed, "retrieval": shown, "random": shown, "expel": listed + shown}
    return ((settings.model, estimates.attempt(task, steps, told[kind_of(arm)])) for task in tasks for arm in arms)


def _priced(usage: Usage, model: Part | None, settings: Settings) -> Usage:
    """By the average call, since some prices rise with the length of one prompt."""
    price = price_of(model, settings) if model else None
    average = Usage(
        prompt_tokens=usage.prompt_tokens // usage.calls, completion_tokens=usage.completion_tokens // usage.calls
    )
    return usage.replace(cost=usage.calls * price(average) if price else None)
