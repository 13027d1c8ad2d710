"""eval: every arm attempts the same tasks."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack

from expel.commands.learn import LABELS_USED, checked_learner, teach, workspace_of
from expel.commands.session import Session
from expel.core.errors import InputError
from expel.core.insights import Insight
from expel.core.records import Task
from expel.core.reports import Problem, Report
from expel.core.text import wording
from expel.evidence import leaks
from expel.evidence.arms import guidance_notes
from expel.evidence.classes import check_metric
from expel.evidence.comparison import Comparison, Fold, compare
from expel.evidence.folds import copy_all_but, stratify
from expel.evidence.rollouts import Results, Rollout
from expel.factories.actors import actor_name
from expel.factories.guidance import listed_insights, released
from expel.factories.learners import learner_of
from expel.journal import scope

_NOTE = "Cross-validated in {} folds, each with a list of its own. The store's list and pool were not used or changed."
_WAITING = "Errors kept {} of {} folds from learning, so their tasks are not tested or counted yet."


async def evaluate(tasks: Sequence[Task], session: Session) -> Comparison:
    """The list is fixed at the start, and each task's examples for all arms, whatever a learner does meanwhile."""
    pool, loop = session.store.pool, session.trial_loop(tasks, max_trials=session.settings.test_trials)
    own_list, arms = _own_list(tasks, session), session.settings.compared
    releases = [release for arm in arms if (release := released(arm, session.settings))]
    if of_the_store := any(arm._guided and not arm.release for arm in arms):
        session.warn_if_new()
    fresh, exclusions = leaks.without_validation_tasks(tasks, pool)
    state = session.log.state()
    plan = await session.plan(session.unfinished("eval", fresh), fresh, _lists(own_list or state.insights, session))
    run = session.resume("eval", fresh)
    comparison = await session.compare("eval", run, loop, plan, [arm.name for arm in arms])
    overlap, leak_notes = max(leaks.overlap(fresh, one) for one in (pool, *(r.pool for r in releases)))
    notes = [*guidance_notes(plan, arms), *leak_notes, *leaks.pruned_on(fresh, pool), *exclusions, *comparison.notes]
    version = None if own_list or (releases and not of_the_store) else state.version
    return run.end(comparison.replace(overlap=overlap, excluded=len(tasks) - len(fresh), version=version, notes=notes))


async def cross_validate(tasks: Sequence[Task], count: int, session: Session) -> Comparison:
    """The folds learn in stores of their own, which last until the run is complete. Replies go to the one journal."""
    settings, loop = session.settings, session.trial_loop(tasks, max_trials=session.settings.test_trials)
    arms = settings.compared
    if any(arm.release or arm.version is not None for arm in arms):
        raise InputError("With --folds each fold learns a new list, so an arm cannot name a version or a release.")
    given = len(tasks)
    tasks, exclusions = (
        leaks.without_validation_tasks(tasks, session.store.pool) if session.store.exists() else (tasks, [])
    )
    if count > (different := len({wording(task.instruction) for task in tasks})):
        raise InputError(f"{count} folds need as many different tasks, and there are {different}.")
    own_list = _own_list(tasks, session)
    learns = any(arm.insights for arm in arms) and not own_list
    learner = checked_learner(session) if learns else learner_of(settings)
    run = session.resume("eval", tasks)
    folder = session.store.folder / "folds" / str(run.id)

    with ExitStack() as stores, scope.at(run=run.id):
        everything = stores.enter_context(session.with_store(folder / "all"))
        first = workspace_of(learner, tasks, everything)
        trials = 1 if learns and getattr(learner, "gathers", False) else None
        gathered = await first.services.gathering().run(tasks, trials, labels=first.labels and not trials)
        if not gathered.complete:
            return run.end(_unstarted(gathered, session))
        folds = stratify(tasks, count, everything.store.pool, settings.group_by, settings.seed)
        lists, plan, problems = dict[int, Sequence[Insight]](), list[Rollout](), list[Problem]()
        for number, test in enumerate(folds):
            fold = stores.enter_context(session.with_store(folder / str(number)))
            copy_all_but(test, everything.store.pool, fold.store.pool)
            train = [task for task in tasks if task not in test]
            workspace = workspace_of(learner, train, fold, replay=True)
            if learns and not (learned := await teach(learner, workspace, fold)).complete:
                problems += learned.problems
                if learned.stopped:
                    return run.end(_unstarted(learned.replace(problems=problems), session))
                continue
            lists[number] = own_list or fold.log.current()
            plan += await (await fold.plan(run, test, _lists(lists[number], fold))).whole()

    parts = [
        Fold(tasks=tuple(task.id for task in folds[number]), insights=tuple(insight.text for insight in insights))
        for number, insights in lists.items()
    ]
    comparison = await session.compare("eval", run, loop, plan, [arm.name for arm in arms], parts)
    notes = [
        _NOTE.format(count),
        *[_WAITING.format(count - len(lists), count)] * bool(problems),
        *[LABELS_USED] * first.labels,
        *guidance_notes(plan, arms),
        *exclusions,
        *comparison.notes,
    ]
    comparison = run.end(
        comparison.replace(
            folds=comparison.folds if comparison.complete else (),
            solved_by_trial=gathered.solved_by_trial if gathered.tasks and not problems else (),
            excluded=given - len(tasks),
            notes=notes,
            problems=[*problems, *comparison.problems],
            usage=session.progress.spent,
        )
    )
    if comparison.complete:
        shutil.rmtree(folder, ignore_errors=True)
    return comparison


def _own_list(tasks: Sequence[Task], session: Session) -> list[Insight]:
    """Checks the arms and the metric, and reads the `insight_file` if there is one."""
    settings = session.settings
    check_metric(settings.metric, tasks)
    for arm in settings.compared:
        if not (arm.revises or settings.method):
            raise InputError(f"The arm {arm} is the agent without its --revise, and none is given.")
        if arm.by_thought and (actor_name(settings, tasks) != "react" or settings.method):
            raise InputError(f"The arm {arm} needs the agent react, without --revise.")
    return listed_insights(settings)


def _lists(current: Sequence[Insight], session: Session) -> dict[str, Sequence[Insight]]:
    return {
        arm.name: current if arm.version is None else session.log.at(arm.version).insights
        for arm in session.settings.compared
    }


def _unstarted(learning: Report, session: Session) -> Comparison:
    """The folds are dealt by the outcomes of gathering, so none is tested before that is whole, nor after a stop."""
    results = Results({}, [], learning.problems, learning.stopped)
    waits = "Testing has not begun, because the learning that it needs is not finished."
    names = [arm.name for arm in session.settings.compared]
    return compare([], results, names, "success").replace(notes=[waits], usage=session.progress.spent)
