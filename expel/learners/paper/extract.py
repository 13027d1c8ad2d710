"""Extraction: one wave of batches after another, each shown the list as the last one left it.

At the paper's width of 1, a wave is one batch.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from expel.core.chat import Reply
from expel.core.errors import CutOff, Stop
from expel.core.guidance import Guidance, within_budget
from expel.core.insights import Batch, Operation, Revision
from expel.core.protocols import Pool
from expel.core.records import Usage
from expel.core.reports import ExtractReport, Problem
from expel.core.text import plural
from expel.insights.answer_leaks import labels_of, leaked_task
from expel.insights.log import InsightLog
from expel.insights.proposals import declines, parse
from expel.insights.state import State
from expel.insights.votes import DUPLICATE, FRAGMENT, NO_TEXT, PLACEHOLDER, UNTESTED, Voting, judge, reconciled
from expel.journal import scope
from expel.learners.paper.batches import Batches, new_batches
from expel.learners.paper.writers import FillInWriter, OpenWriter
from expel.redaction.masking import masked_example
from expel.runners.concurrent import Runner

log = logging.getLogger(__name__)

TRIES = 3
_CUT_OFF = "the reply was cut off"
_KEPT = "Only --learner verified may change a verified insight, so %s did not count."


@dataclass
class Extractor:
    pool: Pool
    batches: Batches
    log: InsightLog
    writer: OpenWriter | FillInWriter
    """Its reply has operation lines, whose numbers count from 1 in the insights that it is shown."""
    voting: Voting
    insight_tokens: int
    width: int = 1
    _logged: list[Revision] = field(default_factory=list)
    _finished: int = 0
    _errors: list[tuple[Batch, str]] = field(default_factory=list)

    async def run(self, chunk_size: int, lone: Sequence[Batch], run: Runner) -> ExtractReport:
        """Takes the batches left pending, then new ones. The plan is stored, so a resumed run keeps to it."""
        with self.log.stored.transaction():
            free = set(self.batches.unbatched_failures(with_feedback=False)) if lone else set()
            self.batches.add(new_batches(self.batches, chunk_size))
            self.batches.add(batch for batch in lone if batch.trajectories[-1] in free)
        pending, stopped = self.batches.pending(), None
        for start in range(0, len(pending), self.width):
            run.on_progress(start, len(pending))
            if stopped := await self._learn_from(pending[start : start + self.width]):
                break
        else:
            run.on_progress(len(pending), len(pending))
        if untested := sum(o.rejected == UNTESTED for revision in self._logged for o in revision.operations):
            log.warning(_KEPT, plural(untested, "vote"))
        return ExtractReport.of(self._logged, len(self.log.current())).replace(
            batches=self._finished,
            failed_batches=len(self._errors),
            merged=sum(o.verb == "ADD" and o.rejected == DUPLICATE for r in self._logged for o in r.operations),
            commonest_rejection=_commonest_rejection(self._logged),
            left_out=tuple(insight.id for insight in self._shown().left_out),
            problems=tuple(Problem(id=batch.id, message=message) for batch, message in self._errors),
            stopped=stopped,
        )

    def _shown(self) -> Guidance:
        return within_budget(self.log.state().served(), self.insight_tokens)

    async def _learn_from(self, wave: Sequence[Batch]) -> str | None:
        """Gives the reason if the run must stop. Then none of the wave is applied; the journal has its replies."""
        for _ in range(TRIES):
            shown, replies = self._shown(), dict[Batch, Reply]()
            wave = [batch for batch in wave if not self.batches.is_done(batch)]
            outcome = await Runner(len(wave))(wave, partial(self._ask, shown, replies))
            if outcome.stopped:
                return outcome.stopped
            self._errors += outcome.errors
            try:
                wave = self._apply([(batch, replies[batch]) for batch in wave if batch in replies], shown)
            except Stop as stop:
                return str(stop)
            if not wave:
                return None
        self._errors += [(batch, f"No usable reply in {TRIES} tries: {batch.problem}.") for batch in wave]
        return None

    async def _ask(self, shown: Guidance, replies: dict[Batch, Reply], batch: Batch) -> None:
        trajectories = [masked_example(self.pool.get(trajectory_id)) for trajectory_id in batch.trajectories]
        with scope.at("extract", batch.id, batch.tries):
            try:
                replies[batch] = await self.writer(batch, trajectories, shown)
            except CutOff:
                replies[batch] = Reply(text="", finished=False, usage=Usage())

    def _apply(self, replies: Sequence[tuple[Batch, Reply]], shown: Guidance) -> list[Batch]:
        """In the plan's order, whichever came first. Gives the batches whose reply was unusable.

        A wave's operations and the marks that it is done commit together, so no vote counts twice.
        """
        logged, unusable = list[Revision](), list[Batch]()
        with self.log.stored.transaction():
            for batch, reply in replies:
                if self.batches.is_done(batch):
                    continue
                decide = partial(self._decide, batch, reply, shown, [o for r in logged for o in r.applied])
                origin = {"source": "model", "model": self.writer.model.name, "trajectories": batch.trajectories}
                logged.append(self.log.revise(decide, **origin))
                problem = _problem(reply, logged[-1])
                self.batches.save(batch := batch.replace(problem=problem, tries=batch.tries + bool(problem)))
                unusable += [batch] if problem else []
        self._logged += logged
        self._finished += len(logged) - len(unusable)
        return unusable

    def _decide(
        self, batch: Batch, reply: Reply, shown: Guidance, unseen: Sequence[Operation], state: State
    ) -> list[Operation]:
        proposals = parse(reply.text)
        if not reply.finished:
            return [Operation(verb=proposal.verb, text=proposal.text, rejected=_CUT_OFF) for proposal in proposals]
        trajectories = list(filter(None, map(self.pool.find, batch.trajectories)))
        leaks = partial(leaked_task, trajectories=trajectories)
        choices = [choice for trajectory in trajectories for choice in trajectory.task.choices]
        judged = judge(proposals, shown.insights, state, self.voting, leaks, labels_of(trajectories), choices)
        return reconciled(judged, unseen, state, self.voting)


def _commonest_rejection(revisions: Sequence[Revision]) -> str | None:
    """None unless most operations were rejected. A repeat of an insight is no fault, for it supports that one."""
    operations = [operation for revision in revisions for operation in revision.operations]
    reasons = Counter(one.rejected for one in operations if one.rejected not in (None, DUPLICATE, UNTESTED))
    return reasons.most_common(1)[0][0] if 2 * reasons.total() > len(operations) else None


def _problem(reply: Reply, revision: Revision) -> str | None:
    """Why a reply is unusable. That is never taken for "nothing to learn"."""
    if not reply.finished:
        return _CUT_OFF
    if not revision.operations:
        return None if declines(reply.text) else "the reply held no operation"
    if not (revision.applied or revision.held) and any(
        o.rejected in (PLACEHOLDER, NO_TEXT, FRAGMENT) for o in revision.operations
    ):
        return "the reply held placeholders or fragments in place of insights"
    return None
