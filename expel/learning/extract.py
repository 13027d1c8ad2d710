"""Extraction: one batch after another, each shown the list as the last one left it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from expel.core import scope
from expel.core.chat import Reply
from expel.core.errors import CutOff, ModelError
from expel.core.guidance import Guidance, within_budget
from expel.core.insights import Batch, Operation, Revision
from expel.core.protocols import Batches, Pool, Writer
from expel.core.records import Trajectory, Usage
from expel.core.reports import ExtractReport, Problem
from expel.learning.batches import new_batches
from expel.learning.copying import copied_task
from expel.learning.ledger import Ledger
from expel.learning.proposals import declines, parse
from expel.learning.state import State
from expel.learning.votes import DUPLICATE, NO_TEXT, PLACEHOLDER, Voting, judge
from expel.runners.concurrent import Runner

_TRIES = 3
_CUT_OFF = "the reply was cut off"


@dataclass
class Extraction:
    pool: Pool
    batches: Batches
    ledger: Ledger
    writer: Writer
    voting: Voting
    insight_tokens: int
    _logged: list[Revision] = field(default_factory=list)
    _finished: int = 0

    async def run(self, chunk_size: int, lone: Sequence[Batch], run: Runner) -> ExtractReport:
        """Takes the batches left pending, then new ones. The plan is stored, so a resumed run keeps to it."""
        with self.ledger.log.transaction():
            free = set(self.batches.unbatched_failures(with_feedback=False)) if lone else set()
            self.batches.add(new_batches(self.batches, chunk_size))
            self.batches.add(batch for batch in lone if batch.trajectories[-1] in free)
        outcome = await run(self.batches.pending(), self._learn_from)
        return ExtractReport(
            batches=self._finished,
            failed_batches=len(outcome.errors),
            applied=sum(len(revision.applied) for revision in self._logged),
            rejected=sum(len(revision.rejected) for revision in self._logged),
            merged=sum(o.verb == "ADD" and o.rejected == DUPLICATE for r in self._logged for o in r.operations),
            held=sum(len(revision.held) for revision in self._logged),
            insights=len(self.ledger.current()),
            left_out=tuple(insight.id for insight in self._shown().left_out),
            problems=tuple(Problem(id=batch.id, message=message) for batch, message in outcome.errors),
            stopped=outcome.stopped,
        )

    def _shown(self) -> Guidance:
        return within_budget(self.ledger.current(), self.insight_tokens)

    async def _learn_from(self, batch: Batch) -> None:
        for _ in range(_TRIES):
            if self.batches.is_done(batch):
                return
            trajectories = [self.pool.get(trajectory_id) for trajectory_id in batch.trajectories]
            shown = self._shown()
            with scope.at("extract", batch.id, batch.tries):
                try:
                    reply = await self.writer(batch, trajectories, shown)
                except CutOff:
                    reply = Reply(text="", finished=False, usage=Usage())
            batch = self._settle(batch, trajectories, shown, reply)
        if not self.batches.is_done(batch):
            raise ModelError(f"No usable reply in {_TRIES} tries: {batch.problem}.")

    def _settle(self, batch: Batch, trajectories: Sequence[Trajectory], shown: Guidance, reply: Reply) -> Batch:
        """The operations and the mark that the batch is done commit together, so no vote counts twice."""

        def decide(state: State) -> list[Operation]:
            proposals = parse(reply.text)
            if not reply.finished:
                return [Operation(verb=proposal.verb, text=proposal.text, rejected=_CUT_OFF) for proposal in proposals]
            return judge(proposals, shown.insights, state, self.voting, lambda text: copied_task(text, trajectories))

        with self.ledger.log.transaction():
            if self.batches.is_done(batch):
                return batch
            revision = self.ledger.revise(
                decide, source="model", model=self.writer.name, trajectories=batch.trajectories
            )
            problem = _problem(reply, revision)
            batch = batch.replace(problem=problem, tries=batch.tries + bool(problem))
            self.batches.settle(batch)
        self._logged.append(revision)
        self._finished += problem is None
        return batch


def _problem(reply: Reply, revision: Revision) -> str | None:
    """Why a reply is unusable. That is never taken for "nothing to learn"."""
    if not reply.finished:
        return _CUT_OFF
    if not revision.operations:
        return None if declines(reply.text) else "the reply held no operation"
    if not (revision.applied or revision.held) and any(
        o.rejected in (PLACEHOLDER, NO_TEXT) for o in revision.operations
    ):
        return "the reply held placeholders in place of insights"
    return None
