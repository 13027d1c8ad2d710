"""From a round's failures to candidates. The replies show whether the writer can read many failures at once."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from expel.core.calling import in_thread
from expel.core.guidance import within_budget
from expel.core.insights import WORDING, Operation, Trigger
from expel.core.metrics import is_error
from expel.core.records import Task, Trajectory
from expel.insights.answer_leaks import labels_of, leaked_task, without_copied_examples
from expel.insights.proposals import Proposal
from expel.insights.state import State
from expel.insights.votes import DUPLICATE, VETOED, Voting, alike, judge, target_of
from expel.learners.causes import Analyst, take_steps
from expel.learners.verified import moments
from expel.learners.verified.candidates import Candidate, changes, list_with, removal
from expel.learners.verified.grouping import GROUP_SIZE, Neighbours
from expel.learners.verified.rule_writer import RuleWriter
from expel.learners.verified.runs import Runs
from expel.learners.workspace import Results, Workspace

UNUSABLE = "the reply held no operation"
NO_ROOM = "the list has no room for it within --insight-tokens"
NEAR = 0.65
"""The cosine from which the writer is asked how two insights relate."""
_PROBE, _GROUPS_PER_CLASS, _REJECTED_SHOWN, _BROKEN_SHOWN = 8, 3, 20, 3


def most_groups(tasks: int) -> int:
    """In one round. The others wait for the next."""
    return max(16, tasks // 4)


def most_batches(tasks: int) -> int:
    return 1 + tasks // 100


@dataclass
class Proposer:
    workspace: Workspace
    runs: Runs
    analyst: Analyst
    writer: RuleWriter
    neighbours: Neighbours
    ids: Mapping[str, str]
    small: bool
    """Whether the writer gets groups of like failures. It is set once a reply to many failures has proved poor."""
    probes: bool
    earlier: list[Candidate] = field(default_factory=list)
    """This run's rejected ones."""
    in_vain: Sequence[Trajectory] = ()
    """If the last round's list was refused, the failures in which its triggers fired."""
    _believed: bool = False

    async def propose(self, state: State, before: Results, rng: random.Random) -> list[Candidate]:
        """At most one open candidate changes each insight."""
        trials = rng.sample(list(before.values()), len(before))
        failures = [trial for trial in trials if not (trial.success or is_error(trial))]
        successes = [trial for trial in trials if trial.success]
        found = [] if self.small else await self._from_causes(failures, successes, state)
        if found and not any(one.claims for one in found):
            found, failures = await self._probed(found, failures, state, before)
        elif found and self.probes and not self._believed:
            found, failures = await self._claims_checked(self._distinct(found), failures, state, before)
        if self.small:
            found += await self._from_snags(failures, successes, state) if self.analyst.triggers else []
            found += await self._from_groups(failures, state, before)
        candidates = self._distinct(found)
        await self.workspace.each([one for one in candidates if one.open], partial(self._check_meaning, state))
        self._fit([one for one in candidates if one.open], state)
        return candidates

    async def _from_causes(
        self, failures: list[Trajectory], successes: list[Trajectory], state: State
    ) -> list[Candidate]:
        listed = [(insight, state.evidence(insight)) for insight in self.workspace.insights]
        broken = {one.operation.described: one.broken[:_BROKEN_SHOWN] for one in self.earlier}
        past = {
            o.described: str(o.rejected)
            for o in (*state.verified, *(one.operation for one in self.earlier))
            if o.rejected
        }
        past |= {veto.text: VETOED for veto in state.active_vetoes}
        rejected = [(text, why, broken.get(text, ())) for text, why in past.items() if text][-_REJECTED_SHOWN:]
        found = list[Candidate]()
        self.workspace.services.progress.start("propose")
        for _ in range(most_batches(len(self.workspace.tasks))):
            analysis = await self.analyst.analyse(failures, successes, listed, rejected, self.in_vain)
            if analysis.causes is None:
                self.small = not found
                break
            for cause in analysis.causes:
                own = list(cause.failures or analysis.read)
                found.append(new := await self._candidate(cause.fix, own, state, claims=bool(cause.failures)))
                new.mistake = cause.mistake
                if new.open and (flaw := moments.flaw(new.operation, successes)):
                    new.reject(flaw)
            if not (failures := failures[len(analysis.read) :]):
                break
        _reject_silent_triggers([one for one in found if one.open])
        return found

    async def _probed(
        self, found: list[Candidate], failures: list[Trajectory], state: State, before: Results
    ) -> tuple[list[Candidate], list[Trajectory]]:
        """Bare operation lines say nothing of causes, so a few reruns tell whether they explain the failures.

        Gives the candidates to keep, and the failures that still need some.
        """
        usable, sample = [one for one in found if one.open], [trial.task for trial in failures[:_PROBE]]
        _, fixed = await self._tried(usable, sample if usable and self.probes else [], state, before)
        if usable[1:] if not self.probes else fixed and (usable[1:] or 4 * len(fixed) > 3 * len(sample)):
            return found, failures
        self.small = True
        kept = [replace(one, failures=[before[key] for key in sorted(fixed)], claims=True) for one in usable if fixed]
        return kept, [trial for trial in failures if trial.task.key not in fixed]

    async def _claims_checked(
        self, found: list[Candidate], failures: list[Trajectory], state: State, before: Results
    ) -> tuple[list[Candidate], list[Trajectory]]:
        """A small model can write well-formed causes that explain nothing. The gate would make these reruns anyway."""
        usable, self._believed = [one for one in found if one.open], True
        claimed = {task.key for one in usable for task in one.tasks}
        sample = [trial.task for trial in failures if trial.task.key in claimed][: 2 * _PROBE]
        if len(sample) < _PROBE or take_steps(failures):  # An episode has many ways to fail, so good fixes mend few.
            return found, failures
        rerun, fixed = await self._tried(usable, sample, state, before)
        if 4 * len(fixed) > len(rerun) or len(rerun) < _PROBE:
            return found, failures
        self.small = True
        for one in usable:
            tried = rerun & {task.key for task in one.tasks}
            if 2 * len(tried & fixed) < len(tried) or not tried:
                one.reject("it did not fix the failures that it was written for")
        return found, [trial for trial in failures if trial.task.key not in fixed]

    async def _tried(
        self, usable: Sequence[Candidate], sample: Sequence[Task], state: State, before: Results
    ) -> tuple[set[str], set[str]]:
        """The keys of the tasks that could be rerun with the candidates, and of those that were fixed."""
        after = await self.runs(sample, list_with(usable, state))
        return {*after}, {key for key, change in changes(before, after).items() if change > 0}

    async def _from_snags(
        self, failures: list[Trajectory], successes: list[Trajectory], state: State
    ) -> list[Candidate]:
        snags, written = moments.snags(failures, successes), dict[Trigger, Candidate]()

        async def write(trigger: Trigger) -> None:
            past = [o for o in (*state.verified, *(one.operation for one in self.earlier)) if o.trigger == trigger]
            rejected = [(o.text, o.rejected) for o in past if o.rejected][-1:]
            if proposals := await self.writer.next_step(trigger, snags[trigger][:GROUP_SIZE], rejected):
                written[trigger] = await self._candidate(proposals[0], snags[trigger], state, claims=True)

        if snags:
            await self.workspace.each(list(snags), write)
        return [written[trigger] for trigger in snags if trigger in written]

    async def _from_groups(self, failures: list[Trajectory], state: State, before: Results) -> list[Candidate]:
        """Each class gets a group before any gets a second, however the tasks are sorted."""
        order, turns, ranked = {key: n for n, key in enumerate(before)}, Counter[str | None](), []
        for group in self.neighbours.groups(sorted(failures, key=lambda trial: order[trial.task.key])):
            turns[name := self.neighbours.class_of(group[0].task)] += 1
            ranked += [(turns[name] * bool(name), group)] if not name or turns[name] <= _GROUPS_PER_CLASS else []
        groups = [group for _, group in sorted(ranked, key=lambda one: one[0])][: most_groups(len(before))]
        choices, written = self.neighbours.implied_choices(before.values()), dict[int, Candidate]()

        async def write(number: int) -> None:
            """A user's agent may list the classes in a prompt of its own, which we cannot see."""
            group, keys = groups[number], {trial.task.key for trial in groups[number]}
            shown = [one if one.task.choices else one.replace(task=one.task.replace(choices=choices)) for one in group]
            earlier = [one for one in self.earlier if keys & {task.key for task in one.tasks}][-1:]
            past = [one.operation for one in earlier] or [o for o in state.verified if self._failed_on(o, group)][-1:]
            broken = earlier[0].broken[:_BROKEN_SHOWN] if earlier else []
            rejected = [(o.text, str(o.rejected)) for o in past if o.text]
            proposals = await self.writer.propose(shown, self.workspace.insights, rejected, broken)
            if proposals is None:
                written[number] = Candidate(Operation(verb="ADD", rejected=UNUSABLE), group)
            elif proposals:
                written[number] = await self._candidate(proposals[0], shown, state, claims=True)

        await self.workspace.each(range(len(groups)), write)
        return [written[number] for number in sorted(written)]

    async def _candidate(self, fix: Proposal, failures: list[Trajectory], state: State, *, claims: bool) -> Candidate:
        """Here votes come from tasks, so the writer's downvote is a proposal to remove. An id is given at admission."""
        shown = self.workspace.insights
        general = claims and not self.small and len(failures) > 2 and all(one.task.choices for one in failures)
        leaks = partial(leaked_task, trajectories=() if general else failures)
        fix = fix if general else replace(fix, text=without_copied_examples(fix.text, failures))
        if (self.small or not claims) and await self._edits_an_unrelated_insight(fix):
            fix = replace(fix, verb="ADD", number=None)
        [operation] = judge([fix], shown, state, Voting(tested=True), leaks, labels_of(failures))
        target = state.find(operation.insight)
        if not operation.rejected and operation.verb == "UPVOTE":
            operation = operation.replace(rejected=DUPLICATE, delta=0)
        elif not operation.rejected and operation.verb != "EDIT":
            operation = removal(target) if target else operation.replace(insight=None)
        past = (
            old for old in state.verified if old.rejected and _same_change(old, operation) and not operation.rejected
        )
        if any(self._failed_on(old, failures) or (old.evidence and old.evidence.gain < 0) for old in past):
            operation = operation.replace(rejected="it was tried and rejected before", delta=0)
        return Candidate(operation, failures, claims, replaces=target)

    async def _edits_an_unrelated_insight(self, fix: Proposal) -> bool:
        """A small model writes "EDIT 1" for a new rule. The training tasks may not show what that would overwrite."""
        if fix.verb != "EDIT" or not (fix.text and (target := target_of(fix, self.workspace.insights))):
            return False
        old, new = await in_thread(self.workspace.services.index.embed, [target.text, fix.text])
        return old @ new < NEAR and await self.writer.relation(target.text, fix.text) == "different"

    def _distinct(self, found: Sequence[Candidate]) -> list[Candidate]:
        """Failures that get the same fix share one candidate. One that this run has rejected is not heard again."""
        distinct: list[Candidate] = []
        for new in found:
            if first := next((one for one in distinct if _same_change(one.operation, new.operation)), None):
                first.failures = list({trial.task.key: trial for trial in (*first.failures, *new.failures)}.values())
            elif not any(_same_change(one.operation, new.operation) for one in self.earlier):
                distinct.append(new)
        changed = set[str | None]()
        for one in sorted((one for one in distinct if one.open), key=lambda one: -len(one.failures)):
            if one.operation.insight in changed - {None}:
                one.reject("another change to the same insight explains more failures")
            changed.add(one.operation.insight)
        return distinct

    async def _check_meaning(self, state: State, candidate: Candidate) -> None:
        """Whether it says in other words what a person removed or what the list has, or contradicts that."""
        operation = candidate.operation
        others = (i for i in state.insights if i.id != operation.insight and i.is_due_like(operation))
        listed = {insight.text: insight for insight in others if self.small or not state.learner_owns(insight)}
        if operation.verb not in WORDING or not (texts := [*(veto.text for veto in state.active_vetoes), *listed]):
            return
        own, *vectors = await in_thread(self.workspace.services.index.embed, [operation.text, *texts])
        cosine, nearest = max((float(own @ vector), text) for vector, text in zip(vectors, texts, strict=True))
        relation = await self.writer.relation(nearest, operation.text) if cosine >= NEAR else None
        if relation == "duplicate":
            candidate.operation = operation.replace(other=listed[nearest].id if nearest in listed else None)
            candidate.reject(DUPLICATE if nearest in listed else VETOED)
        elif relation == "conflict" and (other := listed.get(nearest)) and not state.learner_owns(other):
            candidate.operation = operation.replace(held=f"it likely conflicts with {other.id}")
        return

    def _fit(self, candidates: Sequence[Candidate], state: State) -> None:
        new = list_with(candidates, state)
        left_out = within_budget(state.served(new), self.workspace.services.insight_tokens).left_out
        for one in (one for one in candidates if one.operation.text in {insight.text for insight in left_out}):
            one.reject(NO_ROOM)

    def _failed_on(self, old: Operation, failures: Sequence[Trajectory]) -> bool:
        tried = old.evidence.tried if old.evidence and old.rejected else ()
        return all(self.ids[trial.task.key] in tried for trial in failures)


def _reject_silent_triggers(candidates: Sequence[Candidate]) -> None:
    """One for a later moment stays if another trigger may lead its failures there. That costs no run."""
    fire = [one for one in candidates if any(moments.reaches(one.operation, trial) for trial in one.failures)]
    leading = [one.operation for one in fire if one.operation.trigger]
    for one in (one for one in candidates if one not in fire):
        if not any(moments.reaches(other, trial) for other in leading for trial in one.failures):
            one.reject("its trigger fires in none of the failures that it is for")


def _same_change(one: Operation, other: Operation) -> bool:
    return bool(one.text) and (one.verb in WORDING) == (other.verb in WORDING) and alike(one, other)
