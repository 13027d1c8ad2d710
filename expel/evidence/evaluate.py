"""Evaluation: one attempt for each task and arm. Nothing joins the pool."""

from collections.abc import Iterator, Mapping, Sequence

from expel.core import scope
from expel.core.guidance import Guidance
from expel.core.identity import file_source_of, name_of
from expel.core.protocols import Pool, Rollouts
from expel.core.records import Task, Trajectory
from expel.core.reports import Problem
from expel.core.text import digest, plural
from expel.evidence import paired
from expel.evidence.arms import Arm
from expel.evidence.comparison import ArmResult, Comparison
from expel.retry.trials import TrialLoop
from expel.runners.concurrent import Runner

Plan = Sequence[tuple[Task, Mapping[Arm, Guidance]]]
"""Each task, with the guidance that each arm gives it."""


async def evaluate(plan: Plan, loop: TrialLoop, pool: Pool, rollouts: Rollouts, run: Runner) -> Comparison:
    """A task counts only once every arm has finished it, so that the arms always cover the same tasks."""
    arms = list(plan[0][1])
    judge = digest(name_of(loop.evaluator), file_source_of(loop.evaluator))
    trials: dict[tuple[str, Arm], Trajectory] = {}
    kept: list[Trajectory] = []

    async def roll_out(item: tuple[Task, Arm, Guidance]) -> None:
        task, arm, guidance = item
        key = digest(task.key, arm, str(guidance), judge)
        if trial := rollouts.find(key):
            kept.append(trial)
        else:
            with scope.at(arm):
                [trial] = await loop.run(task, guidance)
            rollouts.write(key, arm, trial)
        trials[task.key, arm] = trial

    outcome = await run([(task, arm, guidance[arm]) for task, guidance in plan for arm in arms], roll_out)

    counted = [task for task, _ in plan if all((task.key, arm) in trials for arm in arms)]
    by_arm = {arm: [trials[task.key, arm] for task in counted] for arm in arms}
    results = {str(arm): ArmResult.of(by_arm[arm], baseline=by_arm[arms[0]]) for arm in arms}
    last = results[arms[-1]]
    overlap = sum(pool.holds(task.instruction) for task, _ in plan)
    return Comparison(
        arms=results,
        difference=last.difference,
        interval=last.interval,
        p_value=last.p_value,
        verdict=paired.finding(last.fixed, last.broken),
        overlap=overlap,
        notes=tuple(_notes(plan, overlap, len(plan) - len(counted), len(kept))),
        problems=tuple(Problem(id=f"{task.id} ({arm})", message=text) for (task, arm, _), text in outcome.errors),
        stopped=outcome.stopped,
    )


def _notes(plan: Plan, overlap: int, unfinished: int, kept: int) -> Iterator[str]:
    given = plan[0][1]
    if idle := [arm for arm in given if arm != "none" and not any(str(by_arm[arm]) for _, by_arm in plan)]:
        yield f"There was no guidance to give in: {', '.join(idle)}. Any difference there is noise."
    if left_out := max(len(guidance.left_out) for guidance in given.values()):
        yield f"Left out to fit --insight-tokens: {plural(left_out, 'insight')}."
    if overlap:
        yield f"Also in the training pool: {plural(overlap, 'test task')}. The result may flatter the insights."
    if kept:
        yield f"Kept from the unfinished run before: {plural(kept, 'attempt')}. A new --seed starts afresh."
    if unfinished:
        yield f"Not finished in every arm, and so not counted: {plural(unfinished, 'task')}."
