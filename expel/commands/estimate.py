"""Estimates a command's calls, tokens and cost from its settings, without calling anything."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice, product
from typing import Literal

from expel.commands.learn import learning_trials
from expel.core.records import Task, Trajectory, Usage
from expel.core.text import estimate_tokens
from expel.evidence.arms import DRAWING, LISTING, RETRIEVING, kind_of
from expel.evidence.validation import hold_back
from expel.factories import methods
from expel.factories.actors import actor_name
from expel.factories.guidance import examples_of
from expel.factories.models import price_of
from expel.factories.stores import Store
from expel.factories.tasks import sample
from expel.insights.log import InsightLog
from expel.learning import estimates, mix, retests, screening, verify
from expel.learning.batches import labelled_batches, lone_failures, new_batches
from expel.learning.grouping import GROUP_SIZE
from expel.retry.critic import SEARCHES
from expel.settings.schema import STEPPING, Part, Settings
from expel.skills.splits import split
from expel.tasks.examples import Examples

Command = Literal[
    "gather",
    "extract",
    "learn",
    "validate",
    "eval",
    "audit",
    "judge",
    "check-judge",
    "regrade",
    "run",
    "voyager",
    "skillweaver",
    "evoskill",
]
_Share = tuple[Part | None, Usage]
_INSIGHT_TOKENS = 30


def estimate(command: Command, tasks: Sequence[Task], settings: Settings, store: Store | None) -> Usage:
    """The worst case of the work that is left. Calls that a user's own agent makes are unknown to us."""
    name = actor_name(settings, tasks)
    return _total(
        _shares(command, tasks, settings.max_steps if name in STEPPING else int(bool(name)), settings, store), settings
    )


def judging(trajectories: Sequence[Trajectory], settings: Settings) -> Usage:
    return _total(_judging(sample(trajectories, settings), settings), settings)


def _total(shares: Iterable[_Share], settings: Settings) -> Usage:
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
    if store and (command == "extract" or (command, settings.learner) == ("learn", "paper")):
        yield from _pending_batches(settings, store)
    if command == "eval" and settings.folds:
        yield from _gathering(tasks, steps, settings, None, extractions=settings.folds - 1)
    if command == "eval":
        arms = settings.arms * settings.repeats
        yield from _attempts(tasks, steps, settings, None if settings.folds else store, arms, settings.test_trials)
    if command == "judge" and store:
        yield from _judging(store.pool.select(waiting=True, limit=settings.limit), settings)
    if command in ("voyager", "skillweaver", "evoskill"):
        yield from _skill_method(command, tasks, steps, settings)
    if command in ("audit", "run"):
        dealt = list(islice(cycle(tasks), settings.rollouts)) if command == "audit" else tasks
        yield from _attempts(dealt, steps, settings, store, ["expel"])


def _gathering(
    tasks: Sequence[Task], steps: int, settings: Settings, store: Store | None, extractions: int
) -> Iterator[_Share]:
    unsolved, fixed = [], examples_of(settings)
    if extractions and settings.learner == "verified":
        yield from list(_verifying(tasks, steps, settings)) * extractions
        settings, extractions = settings.model_copy(update={"max_trials": learning_trials(tasks, settings)}), 0
    for task in () if settings.examples_only else tasks:
        earlier = store.pool.trials(task.key) if store else []
        if any(trial.success for trial in earlier) or len(earlier) >= settings.max_trials:
            continue
        unsolved.append((task, settings.max_trials + settings.uses_labels))  # A label is read as one more trial.
        yield from _trials(task, steps, _fixed_tokens(task, fixed), range(len(earlier), settings.max_trials), settings)
    usage = estimates.extraction(unsolved, steps, settings.chunk_size, settings.insight_cap * _INSIGHT_TOKENS)
    yield from [(settings.insight_model or settings.model, usage)] * extractions


def _verifying(tasks: Sequence[Task], steps: int, settings: Settings) -> Iterator[_Share]:
    """As if every round found as many groups as it may, and reworded each one's rule."""
    groups, rounds = min(len(tasks), verify.GROUPS), settings.rounds
    screened = 2 * (min(len(tasks), groups * GROUP_SIZE) + groups * min(len(tasks), screening.GUARDS))
    together = 4 * len(tasks) + 4 * min(len(tasks), retests.TASKS)
    tried = list(islice(cycle(tasks), rounds * (screened + together) + 2 * len(tasks)))
    yield from _attempts(tried, steps, settings, None, ["insights"])
    yield from _attempts(tasks[: mix.TASKS], steps, settings, None, ["retrieval", "expel"] * bool(settings.k))
    shown = [task.instruction for task in tasks[: 2 * GROUP_SIZE]]
    writing = estimates.batch(shown, settings.insight_cap * _INSIGHT_TOKENS)
    yield from [(settings.insight_model or settings.model, writing)] * (4 * rounds * groups)


def _pending_batches(settings: Settings, store: Store) -> Iterator[_Share]:
    writer, listed = settings.insight_model or settings.model, settings.insight_cap * _INSIGHT_TOKENS
    batches = [one.trajectories for one in store.batches.pending() + new_batches(store.batches, settings.chunk_size)]
    batches += [one.trajectories for one in labelled_batches(store.batches, store.pool)] if settings.uses_labels else []
    for batch in batches + [(failure, failure) for failure in lone_failures(store.batches, settings.lone_failures)]:
        yield writer, estimates.batch([store.pool.get(trajectory).transcript() for trajectory in batch], listed)


def _attempts(
    tasks: Sequence[Task], steps: int, settings: Settings, store: Store | None, arms: Sequence[str], trials: int = 1
) -> Iterator[_Share]:
    """Without a store, the guidance is yet to be learned: a full list, and examples like the tasks."""
    if store:
        listed = sum(estimate_tokens(insight.text) for insight in InsightLog(store.log).current())
        sizes = [estimate_tokens(trial.transcript()) for trial in store.pool.select(success=True, limit=100)]
    else:
        listed, sizes = settings.insight_cap * _INSIGHT_TOKENS, [estimates.transcript(task, steps) for task in tasks]
    listed, shown = min(listed, settings.insight_tokens), settings.k * sum(sizes) // max(1, len(sizes))
    fixed, unrevised = examples_of(settings), settings.model_copy(update={"revise": "none"})
    for task, kind in product(tasks, map(kind_of, arms)):
        examples = _fixed_tokens(task, fixed) if kind not in RETRIEVING + DRAWING else shown
        told = examples + listed * (kind in LISTING)
        yield from _trials(task, steps, told, range(trials), unrevised if kind == "draft" else settings)


def _trials(task: Task, steps: int, told: int, numbers: range, settings: Settings) -> Iterator[_Share]:
    reviewer, review = settings.reflection_model or settings.model, estimates.reflection(task, steps)
    rounds, searches = 1 + methods.revisions(settings), str(settings.critic_tool).startswith("search")
    critiques = rounds * (1 + (SEARCHES if searches else 1))  # A review without a verdict is asked for one.
    reviews = {
        "self-refine": rounds * 2,
        "critic": critiques,
        "critic:oracle": critiques,
        "critic:no-tool": rounds * 2,
        "self-tests": rounds + 1,
        "self-tests:no-tests": rounds - 1,
        "self-tests:no-reflection": 2,
    }.get(settings.revise, 0)
    for number in numbers:
        yield from [(settings.model, estimates.attempt(task, steps, told))] * rounds
        yield from [(reviewer, review)] * (reviews + bool(number and methods.memory(settings).reflections))
        yield from [(settings.judge_model or settings.model, review)] * ("judge" in settings.evaluators)


def _skill_method(command: Command, tasks: Sequence[Task], steps: int, settings: Settings) -> Iterator[_Share]:
    """From the start, and with every try that an unusable reply gets."""
    short, page = estimates.batch([], 1200), estimates.batch([], 12_000)
    judge, writer = settings.judge_model or settings.model, settings.insight_model or settings.model
    helper, count = settings.reflection_model or settings.model, methods.iterations(command, settings)
    if command == "voyager":
        yield from [*[(settings.model, short)] * 6, *[(judge, short)] * 2, *[(helper, short)] * 2] * count
    elif command == "skillweaver":
        yield from [*[(settings.model, page)] * 15, *[(judge, page)] * 4, *[(writer, page)] * 10] * count
    else:
        splits = split(tasks, settings.group_by, settings.train_share, settings.validation_share)
        tried = [*splits.training[:6] * count, *splits.validation * (count + 1), *splits.test * 2]
        yield from (share for task in tried for share in _trials(task, steps, 600, range(1), settings))
        yield from [*[(writer, page)] * 4, *[(writer, short)] * 3] * count


def _judging(trajectories: Sequence[Trajectory], settings: Settings) -> Iterator[_Share]:
    for trajectory in trajectories if {"auto", "judge"} & {*map(str, settings.evaluators)} else ():
        yield settings.judge_model or settings.model, estimates.batch([trajectory.transcript()], 0)


def _fixed_tokens(task: Task, fixed: Examples) -> int:
    return sum(estimate_tokens(example.transcript()) for example in fixed.for_task(task))


def _priced(usage: Usage, model: Part | None, settings: Settings) -> Usage:
    """By the average call, since some prices rise with the length of one prompt."""
    price = price_of(model, settings) if model else None
    average = Usage(
        prompt_tokens=usage.prompt_tokens // usage.calls, completion_tokens=usage.completion_tokens // usage.calls
    )
    return usage.replace(cost=usage.calls * price(average, 0) if price else None)
