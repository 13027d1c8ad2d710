"""Estimates a command's calls, tokens and cost from its settings, without calling anything."""

from collections.abc import Iterator, Sequence
from typing import Literal

from expel.core.records import Task, Usage
from expel.core.text import estimate_tokens
from expel.learning import estimates
from expel.learning.batches import new_batches
from expel.learning.ledger import Ledger
from expel.settings.models import price_of
from expel.settings.parts import actor_name
from expel.settings.stores import Store
from expel.settings.values import Part, Settings

Command = Literal["gather", "extract", "learn", "eval", "run"]
_Share = tuple[Part | None, Usage]
_INSIGHT_TOKENS = 30


def estimate(command: Command, tasks: Sequence[Task], settings: Settings, store: Store | None) -> Usage:
    """The worst case of the work that is left. Calls that a user's own agent makes are unknown to us."""
    steps = {"react": settings.max_steps, None: 0}.get(actor_name(settings, tasks), 1)
    shares: list[_Share] = []
    if command in ("gather", "learn"):
        shares += _gathering(tasks, steps, settings, store, extracted=command == "learn")
    if command in ("extract", "learn") and store:
        shares += _pending_batches(settings, store)
    if command in ("eval", "run"):
        shares += _attempts(tasks, steps, settings, store, settings.arms if command == "eval" else ["expel"])
    totals: dict[Part | None, Usage] = {}
    for model, usage in shares:
        totals[model] = totals.get(model, Usage()) + usage
    return sum((_priced(usage, model, settings) for model, usage in totals.items() if usage.calls), Usage())


def _gathering(
    tasks: Sequence[Task], steps: int, settings: Settings, store: Store | None, extracted: bool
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
    if extracted:
        usage = estimates.extraction(unsolved, steps, settings.chunk_size, settings.insight_cap * _INSIGHT_TOKENS)
        yield settings.insight_model or settings.model, usage


def _pending_batches(settings: Settings, store: Store) -> Iterator[_Share]:
    for batch in store.batches.pending() + new_batches(store.batches, settings.chunk_size):
        transcripts = [store.pool.get(trajectory).transcript() for trajectory in batch.trajectories]
        yield (
            settings.insight_model or settings.model,
            estimates.batch(transcripts, settings.insight_cap * _INSIGHT_TOKENS),
        )


def _attempts(
    tasks: Sequence[Task], steps: int, settings: Settings, store: Store | None, arms: Sequence[str]
) -> Iterator[_Share]:
    insights = Ledger(store.log).current() if store else []
    sample = store.pool.select(success=True, task_id=None, containing=None, limit=100) if store else []
    listed = min(settings.insight_tokens, sum(estimate_tokens(insight.text) for insight in insights))
    shown = settings.k * sum(estimate_tokens(trial.transcript()) for trial in sample) // max(1, len(sample))
    sizes = {"none": 0, "insights": listed, "retrieval": shown, "random": shown, "expel": listed + shown}
    return ((settings.model, estimates.attempt(task, steps, sizes[arm])) for task in tasks for arm in arms)


def _priced(usage: Usage, model: Part | None, settings: Settings) -> Usage:
    """By the average call, since some prices rise with the length of one prompt."""
    price = price_of(model, settings) if model else None
    average = Usage(
        prompt_tokens=usage.prompt_tokens // usage.calls, completion_tokens=usage.completion_tokens // usage.calls
    )
    return usage.replace(cost=usage.calls * price(average) if price else None)
