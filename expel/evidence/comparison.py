"""The result of an evaluation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import fmean, stdev

from expel.core import metrics
from expel.core.metrics import Finding, Metric
from expel.core.records import Attempt, Record, Text, Trajectory, Usage, Verdict, unparsable_share
from expel.core.reports import Report, RunAttempt
from expel.core.text import cut, estimate_tokens, plural, some
from expel.evidence import macro_f1, paired
from expel.evidence.classes import Classes, ClassResult, are_classes, class_results
from expel.evidence.paired import Contrast
from expel.evidence.rollouts import Results, Rollout
from expel.messages.steps import UNHEARD, unheard

_ANSWER_CHARACTERS = 200
_DOUBT = "Errors hit the two arms unequally on {}. The interval and the verdict allow for any result there."
_ByTask = Sequence[Sequence[Trajectory]]
"""One arm's attempts at each task."""


def differing(one: str, other: str, characters: int) -> tuple[str, str]:
    """Both cut short, but so that the place where they part is kept."""
    shared = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    start = max(0, shared - characters // 4) if one != other and max(len(one), len(other)) > characters else 0
    opening = "\u2026" * bool(start)
    return cut(opening + one[start:], characters), cut(opening + other[start:], characters)


class ArmResult(Contrast):
    """One arm's first attempts, set against the first arm's."""

    solved: int
    total: int
    """Attempts: tasks times repeats."""
    score: float = 0
    """The mean."""
    score_error: float = 0
    """Its standard error, over the attempts."""
    macro_f1: float | None = None
    """The mean of the classes' F1, if the tasks have classes."""
    errors: int = 0
    """Those of the attempts that count as failed, because an error followed the guidance."""
    fixed: int
    broken: int
    usage: Usage
    """What these attempts used, whether paid for now or earlier."""
    unparsable: float = 0
    """The share of a built-in actor's replies that could not be read."""
    solved_by_trial: tuple[int, ...] = ()
    """With `test_trials`, cumulative. No verdict rests on it: a retry knows that the try before it was wrong."""
    solved_on_retry: tuple[Text, ...] = ()
    """The ids of the tasks that only a retry solved."""
    guidance_tokens: int = 0
    """An estimate of what the guidance added to these attempts' prompts. We cannot see a user's agent's own calls."""


class TaskChange(Record):
    """A task's mean result in the first arm and in the last."""

    id: Text
    instruction: Text
    before: float
    after: float
    answers: tuple[Text, Text] = ("", "")
    """One of each of the two arms, cut short around the place where they part."""

    @property
    def fixed(self) -> bool:
        return self.after > self.before


class Fold(Record):
    """One part of a cross-validation: its test tasks, and the list that was learned from all the others."""

    tasks: tuple[Text, ...]
    insights: tuple[str, ...]
    difference: float = 0


class Comparison(Report):
    """All but `arms` set the last arm against the first."""

    arms: dict[str, ArmResult]
    tasks: int = 0
    """Those that every arm finished. Only they count."""
    repeats: int = 1
    metric: Metric = "success"
    difference: float
    interval: tuple[float, float]
    p_value: float
    verdict: Finding
    fixed: tuple[TaskChange, ...] = ()
    broken: tuple[TaskChange, ...] = ()
    classes: tuple[ClassResult, ...] = ()
    """If the tasks have classes. The rarest comes first."""
    tasks_needed: int | None = None
    """If inconclusive: about how many tasks would settle a difference of `detectable`."""
    detectable: float | None = None
    overlap: int = 0
    """Test tasks whose text or id is also in the pool."""
    excluded: int = 0
    """Tasks that were not tried, because `learn --validate` has used them."""
    version: int | None = None
    """Of the insight list. None in a cross-validation, which learns its own, and for an `insight_file`."""
    folds: tuple[Fold, ...] = ()
    solved_by_trial: tuple[int, ...] = ()
    """A cross-validation's learning curve."""
    notes: tuple[Text, ...] = ()

    @property
    def metered(self) -> bool:
        return any(arm.usage.calls for arm in self.arms.values())

    def conclusion(self) -> str:
        return f"Verdict: {self.verdict}. {self.grounds()}"

    def grounds(self) -> str:
        names, unit = list(self.arms), metrics.unit(self.metric)
        if len(names) == 1 or not self.tasks:
            return "There is nothing to compare."
        each = f", {self.repeats} attempts each" if self.repeats > 1 else ""
        text = (
            f"{names[-1]} against {names[0]} on {plural(self.tasks, 'task')}{each}: "
            f"{metrics.signed(self.difference, self.metric)} {unit} "
            f"(95% interval {metrics.bounds(self.interval, self.metric)}), paired p = {self.p_value:.2g}."
        )
        if self.tasks_needed and self.detectable:
            size = metrics.signed(self.detectable, self.metric).lstrip("+")
            text += f" About {self.tasks_needed:,} tasks would settle a difference of {size} {unit}."
        lost = [(one.name, one.arms[names[0]], one.arms[names[-1]]) for one in self.classes if one.lost]
        if told := [
            f"{name} (from {old.solved:,} to {new.solved:,} of {old.total:,} solved)" for name, old, new in lost
        ]:
            text += f" It lost {plural(len(told), 'class', 'classes')}: {some(told, 6)}."
        return text

    def __str__(self) -> str:
        rows = [
            f"{name:<10} {arm.solved:,} of {arm.total:,}"
            + (f", score {arm.score:.3f}" * (self.metric == "score"))
            + (f", macro F1 {arm.macro_f1:.3f}" if arm.macro_f1 is not None else "")
            for name, arm in self.arms.items()
        ]
        return "\n".join([*rows, self.conclusion(), *self.notes, *self.troubles()])


def compare(
    plan: Sequence[Rollout], results: Results, arms: Sequence[str], metric: Metric, folds: Sequence[Fold] = ()
) -> Comparison:
    """A task counts only once every arm has finished it, so that the arms always cover the same tasks."""
    unfinished = {rollout.task.substance for rollout in plan if rollout not in results.trials}
    by_arm: dict[str, dict[str, list[Trajectory]]] = {arm: {} for arm in arms}
    counted: dict[str, list[Rollout]] = {arm: [] for arm in arms}
    for rollout in plan:
        if (key := rollout.task.substance) not in unfinished:
            by_arm[rollout.arm].setdefault(key, []).append(results.trials[rollout])
            counted[rollout.arm].append(rollout)
    groups = {arm: list(by_task.values()) for arm, by_task in by_arm.items()}
    means = {arm: _means(groups[arm], metric) for arm in arms}
    before, after = means[arms[0]], means[arms[-1]]
    tasks = [trials[0].task for trials in groups[arms[0]]]
    classes = class_results(groups) if tasks and (metric == "macro-f1" or are_classes(tasks)) else []
    summaries, doubts = dict[str, ArmResult](), list[str]()
    for arm in arms:
        first, other = groups[arms[0]], groups[arm]
        contrast = seen = _contrast(first, other, metric)
        if open_ended := _open_ended(plan, results, arms[0], arm):
            extremes = (_assuming(open_ended, results, winner, arms[0], arm, metric) for winner in (arms[0], arm))
            contrast = paired.despite_errors(
                seen, *(_contrast([*first, *a], [*other, *b], metric) for a, b in extremes)
            )
            doubts = [_DOUBT.format(plural(len(open_ended), "task"))] * (arm == arms[-1])
        f1 = fmean(one.arms[arm].f1 for one in classes) if classes else None
        summaries[arm] = _summary(counted[arm], results, contrast, before, means[arm]).replace(macro_f1=f1)
    last = summaries[arms[-1]]
    open_question = last.finding == "inconclusive" and len(arms) > 1 and before and metric != "macro-f1" and not doubts
    needed, detectable = paired.tasks_needed(before, after) if open_question else (None, None)
    changes = _changed(groups[arms[0]], groups[arms[-1]], before, after)
    note = f"Not finished in every arm, and so not counted: {plural(len(unfinished), 'task')}."
    undelivered = [UNHEARD] * unheard((trial, one.guidance.triggered) for one, trial in results.trials.items())
    return Comparison(
        arms=summaries,
        tasks=len(before),
        repeats=min(map(len, groups[arms[0]]), default=1),
        metric=metric,
        difference=last.difference,
        interval=last.interval,
        p_value=last.p_value,
        verdict=last.finding,
        fixed=tuple(change for change in changes if change.fixed),
        broken=tuple(change for change in changes if not change.fixed),
        classes=classes,
        folds=[_measured(fold, groups[arms[0]], groups[arms[-1]], metric) for fold in folds],
        tasks_needed=needed,
        detectable=detectable,
        notes=(
            *_notes(summaries),
            *_copies(plan),
            *results.notes,
            *([note] if unfinished else []),
            *doubts,
            *undelivered,
        ),
        problems=results.problems,
        stopped=results.stopped,
    )


def changed_tasks(attempts: Sequence[RunAttempt], result: Comparison, arm: str) -> list[TaskChange]:
    """What `fixed` and `broken` hold for the last arm, for any arm, from the attempts that its run kept."""
    groups = _kept(attempts, result)
    first, other = groups[next(iter(result.arms))], groups[arm]
    return _changed(first, other, _means(first, result.metric), _means(other, result.metric))


def with_classes(attempts: Sequence[RunAttempt], result: Comparison) -> Comparison:
    """An older report lacks them. They follow from its attempts, if all are still kept."""
    groups = {} if result.classes else _kept(attempts, result)
    tasks = [trials[0].task for trials in next(iter(groups.values()), ())]
    whole = tasks and len(tasks) == result.tasks and are_classes(tasks)
    return result.replace(classes=class_results(groups)) if whole else result


def _kept(attempts: Sequence[RunAttempt], result: Comparison) -> dict[str, list[list[Trajectory]]]:
    """Each arm's attempts by task, for the tasks that all arms finished."""
    by_task: dict[str, dict[str, list[Trajectory]]] = defaultdict(lambda: defaultdict(list))
    for attempt in attempts:
        by_task[attempt.trajectory.task.substance][attempt.arm].append(attempt.trajectory)
    finished = [arms for arms in by_task.values() if all(len(arms[name]) >= result.repeats for name in result.arms)]
    return {name: [arms[name] for arms in finished] for name in result.arms}


def _means(tasks: _ByTask, metric: Metric) -> list[float]:
    return [fmean(metrics.measure(trial, metric) for trial in trials) for trials in tasks]


def _contrast(first: _ByTask, other: _ByTask, metric: Metric) -> Contrast:
    if metric != "macro-f1" or not first:
        return paired.contrast(_means(first, metric), _means(other, metric))
    classes = Classes(trials[0].task for trials in first)
    before, after = ([list(map(classes.given, trials)) for trials in arm] for arm in (first, other))
    return macro_f1.contrast([classes.of(trials[0].task) for trials in first], before, after)


def _measured(fold: Fold, first: _ByTask, last: _ByTask, metric: Metric) -> Fold:
    own = {*fold.tasks}
    before, after = ([trials for trials in arm if trials[0].task.id in own] for arm in (first, last))
    return fold.replace(difference=_contrast(before, after, metric).difference)


def _open_ended(plan: Sequence[Rollout], results: Results, first: str, other: str) -> list[list[Rollout]]:
    """The rollouts of each task that errors kept from counting, unless they hit these two arms alike."""
    errors = Counter((rollout.task.substance, rollout.arm) for rollout in results.pending)
    tasks: dict[str, list[Rollout]] = {
        task: [] for task, _ in errors if first != other and not errors[task, first] == errors[task, other] > 0
    }
    for rollout in plan if tasks else ():
        tasks.get(rollout.task.substance, []).append(rollout)
    return [rollouts for _, rollouts in sorted(tasks.items())]


def _assuming(
    tasks: Sequence[Sequence[Rollout]], results: Results, winner: str, first: str, other: str, metric: Metric
) -> list[_ByTask]:
    """Both arms' attempts, if every missing one had gone the `winner`'s way. A wrong answer names a rare class."""
    scores = [0, 1, *(trial.score for trial in results.trials.values())]
    worst, best = min(scores), max(scores)
    rarest = [*Classes(one.task for one in results.trials).sizes][:2] if metric == "macro-f1" else []

    def assumed(rollout: Rollout) -> Trajectory:
        wins, answer = rollout.arm == winner, next((name for name in rarest if name not in rollout.task.answers), None)
        verdict = Verdict(success=wins, score=best if wins else worst)
        return Trajectory(id="", task=rollout.task, attempt=Attempt(answer=answer), verdict=verdict)

    return [
        [[results.trials.get(one) or assumed(one) for one in rollouts if one.arm == arm] for rollouts in tasks]
        for arm in (first, other)
    ]


def _summary(
    rollouts: Sequence[Rollout], results: Results, contrast: Contrast, baseline: Sequence[float], means: Sequence[float]
) -> ArmResult:
    trials = [results.trials[rollout] for rollout in rollouts]
    wins = [results.solved_at[rollout] for rollout in rollouts if rollout in results.solved_at]
    curve = [sum(win <= trial for win in wins) for trial in range(results.max_trials)]
    return ArmResult(
        **dict(contrast),
        solved=sum(bool(trial.success) for trial in trials),
        total=len(trials),
        score=fmean([trial.score for trial in trials] or [0]),
        score_error=stdev(trial.score for trial in trials) / len(trials) ** 0.5 if trials[1:] else 0,
        errors=sum(map(metrics.is_error, trials)),
        unparsable=unparsable_share(trials),
        solved_by_trial=tuple(curve) if curve[1:] else (),
        solved_on_retry=tuple(rollout.task.id for rollout in rollouts if results.solved_at.get(rollout)),
        guidance_tokens=sum(map(_guidance_tokens, rollouts, trials)),
        fixed=sum(new > old for old, new in zip(baseline, means, strict=True)),
        broken=sum(new < old for old, new in zip(baseline, means, strict=True)),
        usage=sum((trial.usage for trial in trials), Usage()),
    )


def _notes(arms: Mapping[str, ArmResult]) -> Iterator[str]:
    curves = {name: ", ".join(map(str, arm.solved_by_trial)) for name, arm in arms.items() if arm.solved_by_trial}
    if retried := [f"{n} {arms[n].solved_by_trial[-1]}/{arms[n].total} (by trial: {curves[n]})" for n in curves]:
        yield f"After retries, which used the evaluator's verdicts and so the expected answers: {', '.join(retried)}."
    if unread := [f"{name} {arm.unparsable:.1%}" for name, arm in arms.items() if arm.unparsable]:
        yield f"Replies that could not be read: {', '.join(unread)}."


def _copies(plan: Sequence[Rollout]) -> Iterator[str]:
    tasks = {rollout.task.key: rollout.task for rollout in plan}
    if copies := len(tasks) - len({task.substance for task in tasks.values()}):
        yield f"Copies of another task, which count as its repeats: {plural(copies, 'task')}."


def _changed(first: _ByTask, last: _ByTask, before: Sequence[float], after: Sequence[float]) -> list[TaskChange]:
    """The largest change comes first."""
    changes = []
    for ones, others, old, new in zip(first, last, before, after, strict=True):
        if old != new:
            worse, better = (min, max) if new > old else (max, min)
            one, other = worse(ones, key=attrgetter("score")), better(others, key=attrgetter("score"))
            answers = differing(str(one.attempt), str(other.attempt), _ANSWER_CHARACTERS)
            task = one.task
            changes.append(TaskChange(id=task.id, instruction=task.instruction, before=old, after=new, answers=answers))
    return sorted(changes, key=lambda change: -abs(change.after - change.before))


def _guidance_tokens(rollout: Rollout, trial: Trajectory) -> int:
    """Those of the opening, and of each insight that arrived at a step."""
    sizes = {insight.id: estimate_tokens(insight.text) for insight in rollout.guidance.triggered}
    return estimate_tokens(str(rollout.guidance)) + sum(sizes.get(one.insight, 0) for one in trial.attempt.arrivals)
