"""status."""

from expel.core.reports import Problem, Status
from expel.factories.stores import Store
from expel.insights.log import InsightLog
from expel.learners.paper.batches import lone_failures, new_batches
from expel.settings.schema import Settings


def status(store: Store, log: InsightLog, settings: Settings) -> Status:
    waiting, state = store.batches.pending(), log.state()
    problems = [*store.pool.errors(), *((batch.id, batch.problem) for batch in waiting if batch.problem)]
    problems += [("background learning", failure)] if (failure := store.online.failure) else []
    lone = len(lone_failures(store.batches, settings.lone_failures))
    return Status(
        **store.pool.counts(),
        insights=len(state.insights),
        skills=sum(not skill.retired for skill in store.skills.current()),
        held_changes=len(state.waiting),
        pending_batches=len(waiting) + len(new_batches(store.batches, settings.chunk_size)) + lone,
        lone_failures=len(store.batches.unbatched_failures(with_feedback=False)) - lone,
        problems=tuple(Problem(id=where, message=message) for where, message in problems),
        embedder=store.vectors.embedder,
        mix=store.mix.chosen,
        spending=store.journal.spending(),
        runs=tuple(store.runs.summaries()),
    )
