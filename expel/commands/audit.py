"""insights audit: measures the effect of every insight, and can remove those that hurt."""

import random
from collections.abc import Sequence
from dataclasses import replace

from expel.commands.session import Session
from expel.core import metrics
from expel.core.calling import in_thread
from expel.core.errors import InputError
from expel.core.guidance import left_out_note, within_budget
from expel.core.insights import Operation
from expel.core.records import Task
from expel.core.text import some, wording
from expel.evidence import leaks
from expel.evidence.audit import in_cache_order, measure_effects, paired_halves
from expel.factories.guidance import recall_of
from expel.insights.effects import Audit


async def audit(tasks: Sequence[Task], session: Session, *, prune: bool) -> Audit:
    """Both rollouts of a pair get the examples that the task would get in use."""
    settings, loop = session.settings, session.trial_loop(tasks, max_trials=1)
    if settings.metric == "macro-f1":
        raise InputError("An audit compares attempts one task at a time. Give --metric success or --metric score.")
    session.warn_if_new()
    state = session.log.state()
    lessons = within_budget(state.served(), settings.insight_tokens)
    if not lessons.insights:
        raise InputError("There is no insight to audit. Run `expel learn`, or raise --insight-tokens.")
    chosen = random.Random(settings.seed).sample(tasks, len(tasks))[: settings.rollouts // 2]
    guided = await (await session.plan(session.unfinished("audit", tasks), chosen, {"expel": ()}, 1)).whole()
    guided = [replace(one, guidance=one.guidance.replace(insights=lessons.insights)) for one in guided]
    selector = recall_of(session.store, session.log, settings).selector
    fits = await in_thread(lambda: [[i.id for i in selector.by_fit(one.task, lessons.insights)] for one in guided])
    run = session.resume("audit", tasks)
    pairs = list(paired_halves(list(zip(guided, fits, strict=True)), settings.rollouts // 2, settings.seed))
    results = await session.roll_out("audit", run, loop, in_cache_order(pairs))

    whole = [pair for pair in pairs if all(rollout in results.trials for rollout in pair)]
    metric = metrics.choose(settings.metric, results.trials.values())
    effects, doubts = measure_effects(lessons.insights, pairs, results, metric, run.id)
    notes = [*doubts, *left_out_note([i.id for i in lessons.left_out]), *leaks.overlap(chosen, session.store.pool)[1]]
    report = Audit(
        insights=effects,
        rollouts=2 * len(whole),
        tasks=len({first.task.substance for first, _ in whole}),
        version=state.version,
        measured=not doubts,
        notes=(*notes, *results.notes),
        usage=session.progress.usage,
        problems=results.problems,
        stopped=results.stopped,
    )
    with session.log.stored.transaction():
        return run.end(_pruned(report, chosen, session, run.id) if prune else report)


def _pruned(report: Audit, tasks: Sequence[Task], session: Session, run_id: int) -> Audit:
    if not report.complete:
        return report.replace(notes=(*report.notes, "Nothing is pruned until the audit is complete."))
    harmful = {effect.id: effect.text for effect in report.insights if effect.verdict == "hurts"}
    listed = [insight for insight in session.log.current() if insight.id in harmful]
    doomed = [insight for insight in listed if not insight.pinned and insight.described == harmful[insight.id]]
    notes = list(report.notes)
    if spared := [insight.id for insight in listed if insight not in doomed]:
        notes.append(f"Not pruned, being pinned or reworded meanwhile: {some(spared, 12)}.")
    if doomed:
        operations = [Operation(verb="DELETE", insight=insight.id, delta=-insight.count) for insight in doomed]
        revision = session.log.revise(lambda state: operations, source="audit", note=f"It hurt in run {run_id}.")
        session.store.pool.reserve([wording(task.instruction) for task in tasks], "pruning")
        notes.append(f"Pruned {some([i.id for i in doomed], 12)}. To undo: expel insights undo {revision.version}")
    return report.replace(pruned=[insight.id for insight in doomed], notes=notes)
