"""The most calls, tokens and dollars that a command can use, worked out from its settings without calling anything."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import cycle, islice
from typing import Literal

from expel.agents import react
from expel.agents.tools import by_name
from expel.commands.recheck import fixed_tasks
from expel.core.errors import InputError
from expel.core.records import Task, Trajectory, Usage
from expel.evaluators import judge
from expel.evidence.arms import ARMS, Arm
from expel.evidence.validation import hold_back
from expel.factories import methods
from expel.factories.actors import actor_name
from expel.factories.evaluators import grader
from expel.factories.functions import resolve
from expel.factories.guidance import examples_of
from expel.factories.learners import learner_of, paper_learner, uses_labels
from expel.factories.models import price_of
from expel.factories.stores import Store
from expel.factories.tasks import sample
from expel.insights.log import InsightLog
from expel.learners.corrections.learner import SIGNALS_PER_CALL, STATED_TOKENS
from expel.learners.corrections.signals import EXCERPT_TOKENS
from expel.learners.diagnosis import most_calls
from expel.learners.estimates import REPLY_TOKENS, Planner, Share, Sizes, of_budget, size, tokens
from expel.learners.protocol import Learner
from expel.learners.verified.recheck import TASKS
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
    "recheck",
    "judge",
    "check-judge",
    "regrade",
    "diagnose",
    "run",
    "voyager",
    "skillweaver",
    "evoskill",
]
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


def diagnosing(failures: Sequence[Trajectory], successes: Sequence[Trajectory], settings: Settings) -> Usage:
    plan, calls = _Plan(settings, ()), most_calls(list(map(size, failures)), max(map(size, successes), default=0))
    return _total(((plan.writer, plan.sizes.calls(n, read + 2 * _WRITER_TOKENS)) for n, read in calls), settings)


def syncing(calls: int, signals: int, settings: Settings) -> Usage:
    plan, excerpts = _Plan(settings, ()), min(signals, SIGNALS_PER_CALL) * EXCERPT_TOKENS
    read = of_budget(excerpts + STATED_TOKENS + settings.insight_tokens) + _WRITER_TOKENS
    return _total([(plan.writer, plan.sizes.calls(calls, read))], settings)


def _total(shares: Iterable[Share], settings: Settings) -> Usage:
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

    def shares(self, command: Command, tasks: Sequence[Task], store: Store | None) -> Iterator[Share]:
        settings = self.settings
        if command == "validate":
            train, held = hold_back(tasks, settings.holdout, store.pool if store else None)
            yield from self.shares("learn", train, store)
            yield from self._attempts(held, [ARMS["expel"]] * 2 * settings.repeats, store, learned_from=train)
        if command == "gather":
            yield from self._gathering(tasks, store, settings.max_trials, len(tasks), labels=False)
        if command in ("learn", "extract"):
            learner = learner_of(settings) if command == "learn" else paper_learner(settings)
            yield from self._learning(learner, tasks, store)
        if command == "eval":
            arms, folded = settings.compared * settings.repeats, tasks if settings.folds else ()
            yield from self._learning(learner_of(settings), tasks, None, settings.folds) if settings.folds else ()
            yield from self._attempts(tasks, arms, store, folded, settings.test_trials)
        if command == "recheck" and store:
            tried = fixed_tasks(state := InsightLog(store.log).state(), store.pool)
            count = sum(min(TASKS, len(found.fixed)) for i in state.served() if (found := state.evidence(i)))
            yield from self._attempts(self._longest([*tried.values()], count), [ARMS["insights"]] * 2, store)
        if command == "judge" and store:
            yield from self.judging(store.pool.select(waiting=True, limit=settings.limit))
        if command in ("voyager", "skillweaver", "evoskill"):
            yield from self._skill_method(command, tasks)
        if command in ("audit", "run"):
            dealt = self._longest(tasks, settings.rollouts // 2) * 2 if command == "audit" else tasks
            yield from self._attempts(dealt, [ARMS["expel"]], store, checked=command == "audit")

    def judging(self, trajectories: Iterable[Trajectory], *, recorded: bool = True) -> Iterator[Share]:
        return (self._judged(size(trajectory), recorded=recorded) for trajectory in trajectories)

    def _judged(self, transcript: int, *, recorded: bool = False) -> Share:
        auto = self.settings.auto_evaluator(recorded=recorded)
        judges = [auto if one == "auto" else one for one in self.settings.evaluators].count("judge")
        return self.judge, self.sizes.calls(judges * judge.TRIES, transcript)

    def _learning(
        self, learner: Learner, tasks: Sequence[Task], store: Store | None, times: int = 1
    ) -> Iterator[Share]:
        if not (estimate := getattr(learner, "estimate", None)):
            raise InputError("What your own learner will use cannot be estimated. Limit it with --max-calls.")
        settings, labels = self.settings, uses_labels(learner, self.settings)

        def attempts(count: int, examples: bool) -> Iterator[Share]:
            arms = [ARMS["expel" if examples else "insights"]] * bool(settings.k or not examples)
            return self._attempts(self._longest(tasks, count), arms, store, tasks, checked=examples)

        plan = Planner(
            lambda trials, most: self._gathering(tasks, store, min(trials, settings.max_trials), most, labels=labels),
            attempts,
            lambda calls, read: (self.writer, self.sizes.calls(calls, read + self.full_list + _WRITER_TOKENS)),
            self._record,
            [task for task, _, _ in self._unfinished(tasks, store, settings.max_trials, labels=labels)],
            [size(example) for example in self.fixed.solved if tasks and not (store and store.pool.has(example.id))],
            settings.max_trials,
            labels,
            (store.pool, store.batches) if store else None,
        )
        yield from () if getattr(learner, "gathers", False) else plan.gathering(settings.max_trials, len(tasks))
        yield from list(estimate(tasks, plan)) * times

    def _gathering(
        self, tasks: Sequence[Task], store: Store | None, trials: int, most: int, *, labels: bool
    ) -> Iterator[Share]:
        """Of at most so many of the unfinished tasks, the longest."""
        unfinished = self._unfinished(tasks, store, trials, labels=labels)
        for task, made, stale in nlargest(most, unfinished, key=lambda one: self.sizes.transcript(one[0])):
            yield from self.judging(stale, recorded=False)
            yield from self._trials(task, self._fixed(task), range(made, trials))
            yield from [self._judged(self.sizes.transcript(task))] * labels

    def _unfinished(
        self, tasks: Sequence[Task], store: Store | None, trials: int, *, labels: bool
    ) -> Iterator[tuple[Task, int, list[Trajectory]]]:
        """Each with the number of its stored trials, and those of them that must be judged again."""
        graded = grader(self.settings)
        for task in () if self.settings.examples_only else tasks:
            earlier = store.pool.trials(task.key) if store and not self.settings.redo else []
            stale = store.pool.graded_otherwise(task, graded.of(task), unknown_too=graded.free) if store else []
            if stale or not (any(trial.success for trial in earlier) or (len(earlier) >= trials and not labels)):
                yield task, len(earlier), [trial for _, trial in stale]

    def _attempts(
        self,
        tasks: Sequence[Task],
        arms: Sequence[Arm],
        store: Store | None,
        learned_from: Sequence[Task] = (),
        trials: int = 1,
        *,
        checked: bool = True,
    ) -> Iterator[Share]:
        """Guidance that is yet to be learned, or that lies in another file or version, fills its budgets."""
        settings, budget = self.settings, of_budget(self.settings.example_tokens)
        named = any(arm.release or arm.version is not None for arm in arms)
        elsewhere = bool(settings.release or settings.insight_file or named or not store)
        stored = store.pool.select(success=True, limit=_EXAMPLES_READ) if store else []
        longest = max([*map(size, stored), *map(self.sizes.transcript, learned_from)], default=0)
        example = budget if elsewhere or len(stored) == _EXAMPLES_READ else min(longest, 2 * budget)
        listed = self.full_list * (1 + bool(settings.release))
        if store and not (elsewhere or learned_from):
            listed = tokens(
                *(f"00. {insight.text}" for insight in InsightLog(store.log).current() if not insight.trigger)
            )
        skills = of_budget(settings.skill_tokens) * bool(settings.release or (store and store.skills.current()))
        for task in tasks:
            for arm in arms:
                shown = (settings.k if arm.k is None else arm.k) * example * arm.examples
                told = max(shown, self._fixed(task)) + listed * arm.insights + skills
                yield from self._trials(task, told, range(trials), revising=arm.revises)
                yield from self._error_check(task) if told and checked else ()

    def _error_check(self, task: Task) -> Iterator[Share]:
        """An error under guidance leads to an attempt without, and one more with it, whose replies are journalled."""
        yield from list(self._trials(task, 0, range(1))) * (1 if self.actor else 2)

    def _trials(self, task: Task, told: int, numbers: range, *, revising: bool = True) -> Iterator[Share]:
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
        reflected = sum(map(size, self.fixed.reflected))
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

    def _skill_method(self, command: Command, tasks: Sequence[Task]) -> Iterator[Share]:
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
        return sum(map(size, self.fixed.for_task(task)))

    def _longest(self, tasks: Sequence[Task], count: int) -> list[Task]:
        return list(islice(cycle(sorted(tasks, key=self.sizes.transcript, reverse=True)), count))


def _priced(usage: Usage, model: Part | None, settings: Settings) -> Usage:
    """By the average call, since some prices rise with the length of one prompt."""
    price = price_of(model, settings) if model else None
    average = Usage(
        prompt_tokens=usage.prompt_tokens // usage.calls, completion_tokens=usage.completion_tokens // usage.calls
    )
    return usage.replace(cost=usage.calls * price(average, 0) if price else None)
