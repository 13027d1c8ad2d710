"""The verified learner: attempt, group like failures, propose, verify, admit, repeat."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from expel.core.errors import Stop
from expel.core.insights import VERIFIED, Evidence, Insight, Operation, Revision
from expel.core.records import Task
from expel.insights.log import InsightLog
from expel.insights.state import State
from expel.insights.votes import objection
from expel.learners.verified.candidates import Candidate, Results, flips, list_with, removal
from expel.learners.verified.grouping import Neighbours
from expel.learners.verified.retests import Attempts, holds_up
from expel.learners.verified.screening import GUARDS, UNUSABLE, Screening

GROUPS = 16
"""In one round. The others wait for the next."""
OWN_TASKS = 8
NO_USABLE_REPLY = 'No reply of the insight model was usable. Each must be the JSON asked for, or "ADD: " and a rule.'
_IDLE = "the list does as well without it"


@dataclass
class VerifiedLearner:
    """A round is logged whole. Attempts and replies are kept, so a stopped run retraces its last round at no cost."""

    tasks: Sequence[Task]
    log: InsightLog
    attempts: Attempts
    screening: Callable[[State, Results], Screening]
    neighbours: Neighbours
    unaided: Results
    """Each task's first stored attempt, whose id stands for the task in evidence."""
    announce: Callable[[str], None]
    model: str
    run_id: int
    review: bool = False
    gate: bool = True
    unlogged: list[Candidate] = field(default_factory=list)
    """The last round's, if it admitted none. They are logged when the run ends."""

    async def learn(self, rounds: int) -> None:
        for number in range(len({revision.note for revision in self.revisions()}) + 1, rounds + 1):
            state = self.log.state()
            before = await self._attempt(state.insights)
            groups = self.neighbours.groups([trial for trial in before.values() if not trial.success])[:GROUPS]
            screening = self.screening(state, before)
            if self.gate:
                candidates = await screening.run(groups)
                await self._verify_together([one for one in candidates if one.open], state, before)
            else:
                candidates = await screening.propose([Candidate(group) for group in groups])
            if candidates and all(one.operation.rejected == UNUSABLE for one in candidates):
                raise Stop(NO_USABLE_REPLY)
            for candidate in candidates:
                self.announce(f"Round {number}: {self._fate(candidate.operation)}")
            if self.review or not any(candidate.open for candidate in candidates):
                self.unlogged = candidates
                return
            self.commit(candidates, state, f"round {number}")

    async def retire(self) -> list[Candidate]:
        """The removal of each verified insight that no longer earns its tokens. Pinned ones are left alone."""
        state = self.log.state()
        suspects = {i.text: state.evidence(i) for i in state.insights if state.learner_owns(i)}
        if not (self.gate and suspects):
            return []
        before = await self._attempt(state.insights)
        idle = await self._idle(state.insights, suspects, before, flips(self.unaided, before)[1])
        won, lost = flips(before, await self._attempt([i for i in state.insights if i not in idle]) if idle else {})
        if len(won) < len(lost):
            return []
        for insight in idle:
            self.announce(f"Retired, because {_IDLE}: {insight.text}")
        return [Candidate([], removal(insight)) for insight in idle]

    def commit(self, candidates: Sequence[Candidate], seen: State, occasion: str) -> None:
        """One revision for each, so that a person can undo it alone. What a person changed meanwhile stands."""

        def decide(operation: Operation, state: State) -> list[Operation]:
            if operation.rejected:
                return [operation]
            if reason := objection(operation, seen.find(operation.insight), state, tested=self.gate):
                return [operation.replace(rejected=reason, delta=0)]
            if held := operation.held or ("review is on" if self.review else None):
                return [operation.replace(held=held)]
            return [operation.replace(insight=operation.insight or next(state.new_ids()))]

        with self.log.stored.transaction():
            for one in candidates:
                origin = {"model": self.model, "trajectories": [self.unaided[task.key].id for task in one.tasks]}
                self.log.revise(
                    partial(decide, one.operation), source="model", note=f"{self._name}, {occasion}.", **origin
                )

    def revisions(self) -> list[Revision]:
        """This run's, also those from before a stop."""
        return [revision for revision in self.log.stored.revisions() if revision.note.startswith(f"{self._name},")]

    async def _verify_together(self, candidates: list[Candidate], state: State, before: Results) -> None:
        """The list as a whole must gain, beyond luck."""
        if not candidates:
            return
        fixed, broken = flips(before, await self._attempt(new := list_with(candidates, state)))
        counts = f"on all the training tasks, the new list fixed {len(fixed)} and broke {len(broken)}"
        gains, changed = len(fixed) > len(broken), [*fixed, *broken]
        if not (gains and await holds_up(changed, state.insights, new, self.attempts, state.version)):
            for candidate in candidates:
                candidate.reject(f"{counts}, which could be luck" if gains else counts)

    async def _idle(
        self,
        listed: Sequence[Insight],
        suspects: Mapping[str, Evidence | None],
        before: Results,
        broken: Sequence[Task],
    ) -> list[Insight]:
        """Leaves out one suspect after another, the weakest first, on the tasks that it fixed and the `broken` nearby.

        The `suspects` go by their texts. One whose tasks are not in this run is not judged.
        """
        idle: list[Insight] = []
        for insight in reversed(listed):
            fixed = (suspects.get(insight.text) or Evidence()).fixed
            if own := [task for task in self.tasks if self.unaided[task.key].id in fixed]:
                nearby = self.neighbours.nearest(own, (task for task in broken if task not in own), GUARDS)
                tasks = [*own[:OWN_TASKS], *nearby]
                after = await self._attempt([other for other in listed if other not in (insight, *idle)], tasks)
                won, lost = flips(before, after)
                idle += [insight] if len(won) >= len(lost) and len(after) == len(tasks) else []
        return idle

    async def _attempt(self, listed: Sequence[Insight], tasks: Sequence[Task] = ()) -> Results:
        return (await self.attempts([(tasks or self.tasks, listed)], ()))[0]

    @property
    def _name(self) -> str:
        return f"{VERIFIED}, run {self.run_id}"

    def _fate(self, operation: Operation) -> str:
        text = f"remove {operation.insight}" if operation.verb == "DELETE" else operation.text
        if operation.rejected:
            return f"rejected, because {operation.rejected}: {text}"
        if operation.held:
            return f"held for review, because {operation.held}: {text}"
        fate = "held for review" if self.review else "admitted"
        return f"{fate} ({operation.evidence}): {text}" if operation.evidence else f"{fate}: {text}"
