"""From groups of failures to candidates: propose a rule for each, try them, and let the writer improve them.

A rule is charged only with tasks that the whole new list breaks. A small model drifts towards the answer of a rule that
stands alone, and the other rules of the list undo that.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from expel.core.calling import in_thread
from expel.core.insights import WORDING, Evidence, Insight, Operation
from expel.core.metrics import is_error
from expel.core.protocols import Embedder
from expel.core.records import Task, Trajectory
from expel.insights.answer_leaks import labels_of, leaked_task, without_copied_examples
from expel.insights.proposals import Proposal
from expel.insights.similarity import same
from expel.insights.state import State
from expel.insights.votes import DUPLICATE, VETOED, Voting, judge, target_of
from expel.journal import scope
from expel.learners.verified.candidates import UNWRITTEN, Candidate, Results, flips, list_with, removal, with_votes
from expel.learners.verified.grouping import GROUP_SIZE, Neighbours
from expel.learners.verified.retests import Attempts
from expel.learners.verified.rule_writer import RuleWriter

GUARDS = 5
"""Of the tasks that a list broke, a rule is tried on this many, or on as many as it was written for."""
UNUSABLE = "the reply held no operation"
NEAR = 0.65
"""The cosine from which the writer is asked how two insights relate."""
_SHOWN = 3


@dataclass(frozen=True)
class Screening:
    """Of one round. Each step is taken for all groups at once, one list after another, which suits a prefix cache."""

    state: State
    shown: Sequence[Insight]
    before: Results
    """Every task's attempt under the list as it stands."""
    writer: RuleWriter
    attempts: Attempts
    each: Callable[[Sequence[Candidate], Callable[[Candidate], Awaitable[None]]], Awaitable[None]]
    neighbours: Neighbours
    embed: Embedder
    ids: Mapping[str, str]
    """By a task's key, the id that it has in evidence."""

    async def run(self, groups: Sequence[list[Trajectory]]) -> list[Candidate]:
        """Every wording that was written. At most one for each group is still open."""
        first = await self.propose([Candidate(group) for group in groups])
        await self._try(first)
        flawed = [one for one in first if not one.open or self._broken(one)]
        second = await self.propose([Candidate(list(one.failures), earlier=one) for one in flawed], first)
        await self._try(second, [one for one in first if one.open and one not in {new.earlier for new in second}])
        for one in second:
            if one.earlier and one.earlier.open and one.open:
                (one.earlier if one.gain > one.earlier.gain else one).reject("another wording did at least as well")
        _one_change_each([*first, *second])
        return [one for one in (*first, *second) if one.results or not one.open]  # The rest met only errors.

    async def propose(self, drafts: Sequence[Candidate], others: Sequence[Candidate] = ()) -> list[Candidate]:
        """Groups that get the same rule become one candidate, which is then tried on all of them."""
        await self.each(drafts, self._write)
        distinct: list[Candidate] = []
        for draft in (draft for draft in drafts if draft.operation != UNWRITTEN):
            if duplicate := next((one for one in distinct if _same_change(one.operation, draft.operation)), None):
                duplicate.failures += draft.failures
            elif not any(_same_change(one.operation, draft.operation) for one in others):
                distinct.append(draft)
        await self.each([one for one in distinct if one.open], self._check_against_the_past)
        return distinct

    async def _write(self, draft: Candidate) -> None:
        earlier, failures = draft.earlier, [self._with_choices(trial) for trial in draft.failures[:GROUP_SIZE]]
        past = [earlier.operation] if earlier else [o for o in self.state.verified if self._failed_on(o, draft)][-1:]
        rejected = [(o.text, o.rejected or o.held or f"it {o.evidence}") for o in past if o.text]
        broken = [earlier.results[task.key] for task in self._broken(earlier)[:_SHOWN]] if earlier else []
        broken = [trial for trial in broken if not is_error(trial)]
        with scope.at("propose", *(trial.task.key for trial in failures), bool(earlier)):
            proposals = await self.writer.propose(failures, self.shown, rejected, broken)
        if proposals is None:
            draft.reject(UNUSABLE)
        elif proposals:
            leaks = partial(leaked_task, trajectories=failures)
            proposal = replace(proposals[0], text=without_copied_examples(proposals[0].text, failures))
            if await self._edits_an_unrelated_insight(proposal):
                proposal = Proposal("ADD", text=proposal.text)
            [operation] = judge([proposal], self.shown, self.state, Voting(tested=True), leaks, labels_of(failures))
            draft.operation = operation if operation.rejected else self._as_change(operation)

    async def _edits_an_unrelated_insight(self, proposal: Proposal) -> bool:
        """A small model writes "EDIT 1" for a new rule. The training tasks may not show what that would overwrite."""
        if proposal.verb != "EDIT" or not (proposal.text and (target := target_of(proposal, self.shown))):
            return False
        old, new = await in_thread(self.embed, [target.text, proposal.text])
        with scope.at("relate"):
            return old @ new < NEAR and await self.writer.relation(target.text, proposal.text) == "different"

    def _with_choices(self, trial: Trajectory) -> Trajectory:
        return trial if trial.task.choices else trial.replace(task=trial.task.replace(choices=self._implied_choices))

    @cached_property
    def _implied_choices(self) -> list[str]:
        """A user's agent may list the classes in a prompt of its own, which we cannot see."""
        return self.neighbours.implied_choices(self.before.values())

    def _as_change(self, operation: Operation) -> Operation:
        """Here votes come from tasks, so the writer's downvote is a proposal to remove. An id is given at admission."""
        target = self.state.find(operation.insight)
        if target and operation.verb == "DOWNVOTE":
            return removal(target)
        return operation if target else operation.replace(insight=None)

    def _failed_on(self, old: Operation, candidate: Candidate) -> bool:
        tried = old.evidence.tried if old.evidence and old.rejected else ()
        return all(self.ids[task.key] in tried for task in candidate.tasks)

    async def _check_against_the_past(self, candidate: Candidate) -> None:
        """A rejected rule that did no harm may be tried again, but only on tasks that it has not met."""
        operation = candidate.operation
        for old in (old for old in self.state.verified if old.rejected and _same_change(old, operation)):
            if self._failed_on(old, candidate) or (old.evidence and old.evidence.gain < 0):
                return candidate.reject("it was tried and rejected before")
        vetoed = [veto.text for veto in self.state.active_vetoes]
        listed = {insight.text: insight for insight in self.state.insights if insight.id != operation.insight}
        if operation.verb not in WORDING or not (texts := [*vetoed, *listed]):
            return None
        own, *vectors = await in_thread(self.embed, [operation.text, *texts])
        cosine, nearest = max((float(own @ vector), text) for vector, text in zip(vectors, texts, strict=True))
        with scope.at("relate"):
            relation = await self.writer.relation(nearest, operation.text) if cosine >= NEAR else None
        if relation == "duplicate":
            candidate.reject(DUPLICATE if nearest in listed else VETOED)
        elif relation == "conflict" and (other := listed.get(nearest)) and not self.state.learner_owns(other):
            candidate.operation = operation.replace(held=f"it likely conflicts with {other.id}")
        return None

    async def _try(self, candidates: Sequence[Candidate], beside: Sequence[Candidate] = ()) -> None:
        """Each on its own failures, then all that help as one list, then each on the tasks that this list broke."""
        candidates = [one for one in candidates if one.open]
        await self._alone(candidates, lambda one: one.tasks)
        await self._in_company([one for one in candidates if not self._fixed(one)], [*beside, *candidates])
        self._weigh(candidates)
        _one_change_each(candidates)
        if not (helpful := [one for one in candidates if one.open and one.results]):
            return
        tasks, company = [trial.task for trial in self.before.values()], [*beside, *helpful]
        [together] = await self.attempts([(tasks, list_with(company, self.state))], ())
        lost = [together[task.key] for task in flips(self.before, together)[1]]
        kept = [trial.task for key, trial in together.items() if trial.success and self.before[key].success]
        for one in helpful:
            one.results |= {task.key: together[task.key] for task in self.neighbours.nearest(one.tasks, kept, GUARDS)}
        await self._alone(helpful, lambda one: self._guards(one, lost, company))
        self._weigh(helpful)

    async def _alone(self, candidates: Sequence[Candidate], tasks_of: Callable[[Candidate], list[Task]]) -> None:
        plan = [(tasks_of(one), list_with([one], self.state)) for one in candidates]
        for candidate, results in zip(candidates, await self.attempts(plan, ()), strict=True):
            candidate.results |= results

    async def _in_company(self, idle: Sequence[Candidate], company: Sequence[Candidate]) -> None:
        """A rule that fixes nothing alone is credited with the tasks that the list fixes with it and not without."""
        tasks = [task for one in idle for task in one.tasks if company[1:]]
        [together] = await self.attempts([(tasks, list_with(company, self.state))], ())
        fixed = flips(self.before, together)[0]
        plan = [
            ([task for task in one.tasks if task in fixed], list_with([o for o in company if o is not one], self.state))
            for one in idle
        ]
        for candidate, without in zip(idle, await self.attempts(plan, ()), strict=True):
            candidate.results |= {task.key: together[task.key] for task in flips(without, together)[0]}

    def _guards(self, candidate: Candidate, lost: Sequence[Trajectory], company: Sequence[Candidate]) -> list[Task]:
        """A task that went to another rule's class is that rule's doing. An edit must keep what its insight fixed."""
        class_of, old = self.neighbours.class_of, self._evidence_of_target(candidate)
        others = {class_of(task) for one in company for task in one.tasks} - {None, *map(class_of, candidate.tasks)}
        owed = [t.task for t in self.before.values() if t.success and old and self.ids[t.task.key] in old.fixed]
        suspects = (trial.task for trial in lost if trial.answer not in others and trial.task not in owed)
        return [*owed, *self.neighbours.nearest(candidate.tasks, suspects, max(GUARDS, len(candidate.tasks)))]

    def _weigh(self, candidates: Sequence[Candidate]) -> None:
        """Gives each its evidence and its votes, and rejects one that gains nothing."""
        for candidate in (candidate for candidate in candidates if candidate.results):
            fixed, broken = (
                tuple(self.ids[task.key] for task in tasks) for tasks in flips(self.before, candidate.results)
            )
            evidence = Evidence(tried=tuple(self.ids[key] for key in candidate.results), fixed=fixed, broken=broken)
            candidate.operation = with_votes(candidate.operation.replace(evidence=evidence), self.state)
            candidate.gain = evidence.gain
            if evidence.gain <= 0:
                candidate.reject(f"it {evidence}")
            elif old := self._evidence_of_target(candidate):
                kept = (name for name in old.fixed if name not in (*fixed, *broken))
                whole = evidence.replace(
                    tried=list(dict.fromkeys([*evidence.tried, *old.fixed])), fixed=[*kept, *fixed]
                )
                candidate.operation = candidate.operation.replace(evidence=whole)

    def _evidence_of_target(self, candidate: Candidate) -> Evidence | None:
        target = self.state.find(candidate.operation.insight)
        return self.state.evidence(target) if target else None

    def _fixed(self, candidate: Candidate) -> list[Task]:
        return flips(self.before, candidate.results)[0]

    def _broken(self, candidate: Candidate) -> list[Task]:
        return flips(self.before, candidate.results)[1]


def _one_change_each(candidates: Sequence[Candidate]) -> None:
    changed: set[str | None] = set()
    for candidate in sorted((one for one in candidates if one.open), key=lambda one: -one.gain):
        if candidate.operation.insight in changed - {None}:
            candidate.reject("another change to the same insight did at least as well")
        changed.add(candidate.operation.insight)


def _same_change(one: Operation, other: Operation) -> bool:
    return bool(one.text) and (one.verb in WORDING) == (other.verb in WORDING) and same(one.text, other.text)
