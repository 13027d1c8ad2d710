"""The most calls, tokens and dollars that a command can use, worked out from its settings without calling anything."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Literal

from expel.agents import react
from expel.agents.tools import by_name
from expel.commands.learn import learning_trials
from expel.core.records import Task, Trajectory, Usage
from expel.evaluators import judge
from expel.evidence.arms import ARMS, Arm
from expel.evidence.validation import hold_back
from expel.factories import methods
from expel.factories.actors import actor_name
from expel.factories.evaluators import grader
from expel.factories.functions import resolve
from expel.factories.guidance import examples_of
from expel.factories.models import is_local, price_of
from expel.factories.stores import Store
from expel.factories.tasks import sample
from expel.insights.log import InsightLog
from expel.insights.votes import MAX_OPERATIONS
from expel.learners.estimates import REPLY_TOKENS, Sizes, of_budget, tokens
from expel.learners.paper import extract
from expel.learners.paper.batches import chunks, labelled_batches, lone_failures, new_batches
from expel.learners.verified import learner as verify
from expel.learners.verified import mix, retests, screening
from expel.learners.verified.grouping import GROUP_SIZE
from expel.retry.critic import SEARCHES
from expel.settings.schema import STEPPING, Part, Settings
from expel.skills import skillweaver
from expel.skills.splits import split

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
_TURNS_PER_ACTION = 1 + react.FREE_THOUGHTS
_WRITER_TOKENS = 1000
"""What the writer's instructions and schema take beyond another template."""
_MANUAL_TOKENS, _PAGE_TOKENS = 1500, 5000
_EXAMPLES_READ = 200


def estimate(command: Command, tasks: Sequence[Task], settings: Settings, store: Store | None) -> Usage:
    """The worst case of the work that is left. A run of a user's own agent is one call, whose tokens are unknown."""
    return _total(_Plan(settings, tasks).shares(command, tasks, store), settings)


def judging(trajectories: Sequence[Trajectory], settings: Settings) -> Usage:
    return _total(_Plan(settings, ()).judging(sample(trajectories, settings)), settings)


def _total(shares: Iterable[_Share], settings: Settings) -> Usage:
    totals: dict[Part | None, Usage] = {}
    for model, usage in shares:
        totals[model] = totals.get(model, Usage()) + usage
    priced = (_priced(usage, model, settings) if usage.tokens else usage for model, usage in totals.items())
    return sum(priced, Usage())


class _Plan:
    """Every trial, step and second request is taken to be needed, and every sample to draw the longest tasks."""

    def __init__(self, settings: Settings, tasks: Sequence[Task]) -> None:
        self.settings, self.actor, self.fixed = settings, actor_name(settings, tasks), examples_of(settings)
        self.writer = settings.insight_model or settings.model
        self.judge = settings.judge_model or settings.model
        self.reviewer = settings.reflection_model or settings.model
        self.full_list = of_budget(settings.insight_tokens)
        steps = settings.max_steps if self.actor in (*STEPPING, None) else 0
        templates = (
            [path.read_text("utf-8", "replace") for path in settings.prompts.glob("*.j2")] if settings.prompts else []
        )
        tools = [str(tool.definition) for tool in by_name(resolve(tool, "tool") for tool in settings.tools).values()]
        self.sizes = Sizes(
            turns=steps * _TURNS_PER_ACTION if self.actor == "react" else max(1, steps * bool(self.actor)),
            results=steps + (self.actor == "program" or settings.plays),
            reply=settings.reply_tokens or REPLY_TOKENS,
            preamble=tokens(settings.instructions, settings.rubric, *settings.aspects, *templates, *tools)
            + _MANUAL_TOKENS * bool(settings.environment or settings.world),
        )
        self.sizes = replace(self.sizes, result=_PAGE_TOKENS) if settings.browses else self.sizes

    def shares(self, command: Command, tasks: Sequence[Task], store: Store | None) -> Iterator[_Share]:
        settings = self.settings
        if command == "validate":
            train, held = hold_back(tasks, settings.holdout, store.pool if store else None)
            yield from self.shares("learn", train, store)
            yield from self._attempts(held, [ARMS["expel"]] * 2 * settings.repeats, store, learned_from=train)
        if command in ("gather", "learn"):
            yield from self._gathering(tasks, store, extractions=int(command == "learn"))
        if store and (command == "extract" or (command, settings.learner) == ("learn", "paper")):
            yield from self._pending_batches(store)
        if command == "eval":
            arms, folded = settings.compared * settings.repeats, tasks if settings.folds else ()
            yield from self._gathering(tasks, None, extractions=settings.folds) if settings.folds else ()
            yield from self._attempts(tasks, arms, store, folded, settings.test_trials)
        if command == "judge" and store:
            yield from self.judging(store.pool.select(waiting=True, limit=settings.limit))
        if command in ("voyager", "skillweaver", "evoskill"):
            yield from self._skill_method(command, tasks, store)
        if command in ("audit", "run"):
            dealt = self._longest(tasks, settings.rollouts // 2) * 2 if command == "audit" else tasks
            yield from self._attempts(dealt, [ARMS["expel"]], store, checked=command == "audit")

    def judging(self, trajectories: Iterable[Trajectory], *, recorded: bool = True) -> Iterator[_Share]:
        return (self._judged(_size(trajectory), recorded=recorded) for trajectory in trajectories)

    def _judged(self, transcript: int, *, recorded: bool = False) -> _Share:
        auto = self.settings.auto_evaluator(recorded=recorded)
        judges = [auto if one == "auto" else one for one in self.settings.evaluators].count("judge")
        return self.judge, self.sizes.calls(judges * judge.TRIES, transcript)

    def _gathering(self, tasks: Sequence[Task], store: Store | None, extractions: int) -> Iterator[_Share]:
        settings, graded, unsolved = self.settings, grader(self.settings), []
        trials = learning_trials(tasks, settings) if extractions else settings.max_trials
        labels = bool(extractions and settings.uses_labels)
        for task in () if settings.examples_only else tasks:
            earlier = store.pool.trials(task.key) if store and not settings.redo else []
            stale = store.pool.graded_otherwise(task, graded.of(task), unknown_too=graded.free) if store else []
            yield from self.judging((trial for _, trial in stale), recorded=False)
            if stale or not (any(trial.success for trial in earlier) or (len(earlier) >= trials and not labels)):
                unsolved.append(task)
                yield from self._trials(task, self._fixed(task), range(len(earlier), trials))
                yield from [self._judged(self.sizes.transcript(task))] * labels
        if settings.learner == "verified":
            yield from list(self._verifying(tasks, store) if extractions else ()) * extractions
            return
        failures = trials - (not labels and settings.lone_failures == "wait")
        sizes = sorted(self._record(task) for task in unsolved)
        given = [_size(example) for example in self.fixed.solved if not (store and store.pool.has(example.id))]
        successes = [*sizes, *given]
        batches = [size + sizes[-1] for size in sizes] * failures
        batches += [len(chunk) * max(successes) for chunk in chunks([""] * len(successes), settings.chunk_size)]
        yield from [self._batch(size) for size in batches] * extractions

    def _verifying(self, tasks: Sequence[Task], store: Store | None) -> Iterator[_Share]:
        """As if every round found as many groups as it may, and reworded each one's rule."""
        count, rounds = len(tasks), self.settings.rounds
        groups, rules = min(count, verify.GROUPS), len(InsightLog(store.log).current()) if store else 0
        failures = min(count, groups * GROUP_SIZE)
        screened = 2 * (4 * failures + groups * min(count, screening.GUARDS) + 2 * count)
        each_round = 2 * count + screened + 2 * len(retests.NEUTRAL) * min(count, retests.TASKS)
        retiring = 2 * count + (rules + rounds * groups) * min(count, verify.OWN_TASKS + screening.GUARDS)
        whole, rest = divmod(rounds * each_round + retiring, count) if count else (0, 0)
        yield from list(self._attempts(tasks, [ARMS["insights"]], store, tasks)) * whole
        yield from self._attempts(self._longest(tasks, rest), [ARMS["insights"]], store, tasks)
        mixes = [ARMS["insights"], ARMS["expel"], ARMS["expel"]] * bool(self.settings.k)
        yield from self._attempts(self._longest(tasks, min(count, mix.TASKS)), mixes, store, tasks)
        shown = 2 * sum(map(self._record, self._longest(tasks, min(count, 2 * GROUP_SIZE))))
        yield self.writer, self.sizes.calls(2 * rounds * groups, shown + self.full_list + _WRITER_TOKENS)
        yield self.writer, self.sizes.calls(4 * rounds * groups, 2 * self.sizes.reply)

    def _pending_batches(self, store: Store) -> Iterator[_Share]:
        labelled = labelled_batches(store.batches, store.pool) if self.settings.uses_labels else []
        for batch in store.batches.pending() + new_batches(store.batches, self.settings.chunk_size) + labelled:
            yield self._batch(sum(_size(store.pool.get(name)) for name in batch.trajectories))
        failures = lone_failures(store.batches, self.settings.lone_failures)
        neighbour = max(map(_size, store.pool.stream()), default=0) if failures else 0
        yield from (self._batch(_size(store.pool.get(name)) + neighbour) for name in failures)

    def _batch(self, transcripts: int) -> _Share:
        """The fill-in writer asks about each operation by itself."""
        fills_in = self.settings.writer == "fill-in" or (self.settings.writer == "auto" and is_local(self.writer))
        calls = extract.TRIES * (MAX_OPERATIONS if fills_in else 1)
        return self.writer, self.sizes.calls(calls, transcripts + self.full_list + _WRITER_TOKENS)

    def _attempts(
        self,
        tasks: Sequence[Task],
        arms: Sequence[Arm],
        store: Store | None,
        learned_from: Sequence[Task] = (),
        trials: int = 1,
        *,
        checked: bool = True,
    ) -> Iterator[_Share]:
        """Guidance that is yet to be learned, or that lies in another file or version, fills its budgets."""
        settings, budget = self.settings, of_budget(self.settings.example_tokens)
        named = any(arm.release or arm.version is not None for arm in arms)
        elsewhere = bool(settings.release or settings.insight_file or named or not store)
        stored = store.pool.select(success=True, limit=_EXAMPLES_READ) if store else []
        longest = max([*map(_size, stored), *map(self.sizes.transcript, learned_from)], default=0)
        example = budget if elsewhere or len(stored) == _EXAMPLES_READ else min(longest, 2 * budget)
        listed = self.full_list * (1 + bool(settings.release))
        if store and not (elsewhere or learned_from):
            listed = tokens(*(f"00. {insight.text}" for insight in InsightLog(store.log).current()))
        skills = of_budget(settings.skill_tokens) * bool(settings.release or (store and store.skills.current()))
        for task in tasks:
            for arm in arms:
                shown = (settings.k if arm.k is None else arm.k) * example * arm.examples
                told = max(shown, self._fixed(task)) + listed * arm.insights + skills
                yield from self._trials(task, told, range(trials), revising=arm.revises)
                yield from self._error_check(task) if told and checked else ()

    def _error_check(self, task: Task) -> Iterator[_Share]:
        """An error under guidance leads to an attempt without, and one more with it, whose replies are journalled."""
        yield from list(self._trials(task, 0, range(1))) * (1 if self.actor else 2)

    def _trials(self, task: Task, told: int, numbers: range, *, revising: bool = True) -> Iterator[_Share]:
        settings, sizes, work = self.settings, self.sizes, self.sizes.transcript(task)
        revise = settings.revise if revising else "none"
        rounds = 1 + methods.revisions(settings) * revising
        searches = SEARCHES * str(settings.critic_tool).startswith("search")
        critiques = rounds * (1 + max(1, searches))  # A review without a verdict is asked for one.
        reviews = {
            "self-refine": rounds * 2,
            "critic": critiques,
            "critic:oracle": critiques,
            "critic:no-tool": rounds * 2,
            "self-tests": rounds + 1,
            "self-tests:no-tests": rounds - 1,
            "self-tests:no-reflection": 2,
        }.get(revise, 0)
        feedback = sizes.reply + sizes.result * max(1, searches // 2)
        reflected = sum(map(_size, self.fixed.reflected))
        for number in numbers:
            kept = min(number, methods.memory(settings).reflections)
            memory = kept * sizes.reply + (work + feedback) * bool(
                number and settings.strategy in ("both", "last-attempt")
            )
            for drafts in range(rounds):
                attempt = sizes.attempt(task, told + memory + drafts * (work + feedback))
                yield (settings.model, attempt) if self.actor else (None, Usage(calls=1))
            yield self.reviewer, sizes.calls(reviews, work + feedback + searches * sizes.reply)
            yield self.reviewer, sizes.calls(bool(kept), self._record(task) + memory + reflected)
            yield from [self._judged(work)] * (1 + rounds * (revise == "critic:oracle"))

    def _skill_method(self, command: Command, tasks: Sequence[Task], store: Store | None) -> Iterator[_Share]:
        """From the start, and with every try that an unusable reply gets."""
        settings, count = self.settings, methods.iterations(command, self.settings)
        sizes, skills = self.sizes, of_budget(settings.skill_tokens) + 4 * self.sizes.reply
        if command == "voyager":
            calls = ((settings.model, 6), (self.judge, 2), (self.reviewer, 2))
            yield from [(model, sizes.calls(n * count, skills + 4 * sizes.result)) for model, n in calls]
        elif command == "skillweaver":
            browsing = replace(sizes, turns=skillweaver.STEPS * _TURNS_PER_ACTION, results=skillweaver.STEPS + 1)
            yield from [(settings.model, browsing.attempt(Task(instruction="Browse."), skills))] * count
            calls = ((settings.model, 5), (self.judge, 4), (self.writer, skillweaver.WRITING_TRIES))
            content = skills + skillweaver.STEPS * sizes.reply + 2 * _PAGE_TOKENS
            yield from [(model, sizes.calls(n * count, content)) for model, n in calls]
        else:
            splits = split(tasks, settings.group_by, settings.train_share, settings.validation_share)
            batch = self._longest(splits.training, min(6, len(splits.training)))
            for task in (*batch * count, *splits.validation * (count + 1), *splits.test * 2):
                yield from self._trials(task, self._fixed(task) + skills, range(1))
                yield from self._error_check(task)
            yield self.writer, sizes.calls(4 * count, sum(map(self._record, batch)) + count * sizes.reply + skills)
            yield self.writer, sizes.calls(3 * count, skills)

    def _record(self, task: Task) -> int:
        """An attempt as the reflector and the writer read it, with its feedback and its drafts."""
        return self.sizes.transcript(task) + 2 * self.sizes.reply * (1 + methods.revisions(self.settings))

    def _fixed(self, task: Task) -> int:
        return sum(map(_size, self.fixed.for_task(task)))

    def _longest(self, tasks: Sequence[Task], count: int) -> list[Task]:
        return list(islice(cycle(sorted(tasks, key=self.sizes.transcript, reverse=True)), count))


def _size(trajectory: Trajectory) -> int:
    task, attempt, verdict = trajectory.task, trajectory.attempt, trajectory.verdict
    about = (task.expected_text, attempt.system, attempt.tools, trajectory.reflection, verdict and verdict.feedback)
    return tokens(trajectory.transcript(drafts=True), *task.choices, *(text for text in about if text))


def _priced(usage: Usage, model: Part | None, settings: Settings) -> Usage:
    """By the average call, since some prices rise with the length of one prompt."""
    price = price_of(model, settings) if model else None
    average = Usage(
        prompt_tokens=usage.prompt_tokens // usage.calls, completion_tokens=usage.completion_tokens // usage.calls
    )
    return usage.replace(cost=usage.calls * price(average, 0) if price else None)
