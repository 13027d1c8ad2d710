"""The paper's learner: the insight model reads pairs of attempts and chunks of successes, and votes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from expel.core.calling import in_thread
from expel.core.records import Task
from expel.core.reports import ExtractReport
from expel.insights.votes import MAX_OPERATIONS
from expel.learners.estimates import Planner, Share, size
from expel.learners.paper.batches import (
    MANY_TASKS,
    chunks,
    labelled_batches,
    lone_batches,
    lone_failures,
    new_batches,
    unsolved_batches,
)
from expel.learners.paper.extract import TRIES, Extractor
from expel.learners.paper.options import Extraction
from expel.learners.paper.writers import FillInWriter, OpenWriter
from expel.learners.workspace import Workspace


@dataclass(frozen=True)
class PaperLearner:
    """Its batches are stored, and each is marked when its votes are logged. That is how it resumes."""

    options: Extraction
    fills_in: bool
    run_name = "extract"

    async def learn(self, workspace: Workspace) -> ExtractReport:
        services, options, model = workspace.services, self.options, workspace.services.writer()
        voted = OpenWriter(
            model, services.prompts, services.voting, options.extract_reflections, workspace.labels, workspace.briefing
        )
        writer = FillInWriter(model, services.prompts, otherwise=voted) if self.fills_in else voted
        pool, batches = services.pool, services.batches
        find = partial(lone_batches, batches, options, pool, services.index, labels=workspace.labels)
        extractor = Extractor(
            pool, batches, services.log, writer, services.voting, services.insight_tokens, options.width
        )
        return await extractor.run(options.chunk_size, await in_thread(find), services.progress.start("extract"))

    def estimate(self, tasks: Sequence[Task], plan: Planner) -> Iterator[Share]:
        """The fill-in writer asks about each operation by itself."""
        calls = TRIES * (MAX_OPERATIONS if self.fills_in else 1)
        yield from (plan.writing(calls, tokens) for tokens in (*self._new(plan), *self._stored(plan)))

    def _new(self, plan: Planner) -> list[int]:
        sizes = sorted(map(plan.record, plan.unfinished))
        failures = plan.max_trials - (not plan.labels and self.options.lone_failures in ("auto", "wait"))
        successes = [*sizes, *plan.new_examples]
        read = [len(chunk) * max(successes) for chunk in chunks([""] * len(successes), self.options.chunk_size)]
        gathered = len(sizes) + (len(plan.stored[1].gathered()) if plan.stored and sizes else 0)
        if self.options.lone_failures == "auto" and gathered >= MANY_TASKS:  # Two kinds of chunk can take one more.
            read.append(self.options.chunk_size * sizes[-1])
        return [one + sizes[-1] for one in sizes] * failures + read

    def _stored(self, plan: Planner) -> Iterator[int]:
        if not plan.stored:
            return
        pool, batches = plan.stored
        labelled = labelled_batches(batches, pool) if plan.labels else []
        taken = {failure for batch in labelled for failure in batch.trajectories}
        unsolved = unsolved_batches(batches, self.options, taken, len(plan.unfinished))
        for batch in batches.pending() + new_batches(batches, self.options.chunk_size) + labelled + unsolved:
            yield sum(size(pool.get(name)) for name in batch.trajectories)
        failures = lone_failures(batches, self.options.lone_failures)
        neighbour = max(map(size, pool.stream()), default=0) if failures else 0
        yield from (size(pool.get(name)) + neighbour for name in failures)
