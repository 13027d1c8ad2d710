"""skills evoskill."""

from collections.abc import Sequence
from functools import partial

from expel.commands.session import Session
from expel.core.guidance import Guidance
from expel.core.records import Task
from expel.core.skills import Skill
from expel.core.text import wording
from expel.evidence.classes import check_metric
from expel.factories.guidance import recall_of, skill_retriever
from expel.factories.methods import iterations
from expel.skills.evoskill import EvoSkill
from expel.skills.proposing import Authors
from expel.skills.reports import Evolution
from expel.skills.splits import split


async def evoskill(tasks: Sequence[Task], session: Session) -> Evolution:
    """Attempts are kept with the run and replies in the journal, so the same command retraces its way at no cost."""
    store, settings, loop = session.store, session.settings, session.trial_loop(tasks, max_trials=1)
    check_metric(settings.metric, tasks)
    splits = split(tasks, settings.group_by, settings.train_share, settings.validation_share)
    seen = [*splits.training, *splits.validation]
    authors = Authors(session.factory.insight_model(), session.factory.prompts, seen, session.factory.notes)
    store.pool.reserve([wording(task.instruction) for task in seen], "validation")
    run, recall = session.resume("evoskill", tasks, even_if_complete=True), recall_of(store, session.log, settings)

    def guidance(task: Task, skills: Sequence[Skill]) -> Guidance:
        return recall.guidance(task, (), (), skill_retriever(store, settings, skills)(task.instruction))

    trying = (
        guidance,
        partial(session.roll_out, "evoskill", run, loop),
        partial(session.compare, "evoskill", run, loop),
    )
    choosing = (settings.seed, settings.frontier, settings.parent)
    search = EvoSkill(splits, authors, session.library, store.pool, *trying, *choosing)
    report = await search.evolve(iterations("evoskill", settings))
    return run.end(report.replace(usage=session.progress.spent, notes=[*session.factory.notes]))
