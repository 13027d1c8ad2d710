"""status."""

from pydantic import computed_field

from expel.core.records import Record, Usage
from expel.core.reports import Problem, RunSummary
from expel.factories.stores import Store
from expel.insights.log import InsightLog
from expel.learners.paper.batches import chunks, lone_failures, unsolved_batches
from expel.settings.schema import Settings


class Status(Record):
    tasks: int
    solved: int
    trajectories: int
    successes: int
    failures: int
    waiting: int
    """Trajectories without a verdict."""
    unapproved: int
    """Successes from the proxy that are no examples until a person approves them."""
    lone_failures: int
    """Failures of tasks never solved, which `extract` takes only with the option of that name."""
    insights: int
    skills: int
    held_changes: int
    """Operations of a model that wait for review."""
    pending_tasks: int
    """Given to `gather`, which has not finished with them."""
    pending_batches: int
    """What the next `extract` would take."""
    problems: tuple[Problem, ...]
    embedder: str | None
    mix: str
    """Whether new tasks get `insights`, `examples` or `both`, as the verified learner chose."""
    spending: dict[str, Usage]
    """By model, over the store's whole life."""
    runs: tuple[RunSummary, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def usage(self) -> Usage:
        return sum(self.spending.values(), Usage())


def status(store: Store, log: InsightLog, settings: Settings) -> Status:
    waiting, state = store.batches.pending(), log.state()
    problems = [*store.pool.errors(), *((batch.id, batch.problem) for batch in waiting if batch.problem)]
    problems += [("background learning", failure)] if (failure := store.online.failure) else []
    lone = len(lone_failures(store.batches, settings.lone_failures))
    new = len(store.batches.unbatched_pairs()) + len(chunks(store.batches.unbatched_successes(), settings.chunk_size))
    new += len(unsolved_batches(store.batches, settings))
    return Status(
        **store.pool.counts(),
        insights=len(state.insights),
        skills=sum(not skill.retired for skill in store.skills.current()),
        held_changes=len(state.waiting),
        pending_batches=len(waiting) + new + lone,
        lone_failures=len(store.batches.unbatched_failures(with_feedback=False)) - lone,
        problems=tuple(Problem(id=where, message=message) for where, message in problems),
        embedder=store.vectors.embedder,
        mix=store.mix.chosen,
        spending=store.journal.spending(),
        runs=tuple(store.runs.summaries()),
    )
