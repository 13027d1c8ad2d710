"""The verified learner: attempt, find the causes of failure, verify their fixes, admit, repeat."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

from expel.core.calling import in_thread
from expel.core.errors import ModelError, Stop
from expel.core.records import Task, Trajectory
from expel.core.text import digest, wording
from expel.learners.causes import CASE_TOKENS, Analyst, with_notes
from expel.learners.estimates import Planner, Share, of_budget
from expel.learners.verified import admission, mix, moments, samples
from expel.learners.verified.candidates import Candidate, changes, list_with, removal, texts
from expel.learners.verified.gate import Gate
from expel.learners.verified.grouping import GROUP_SIZE, Neighbours
from expel.learners.verified.options import Verification
from expel.learners.verified.proposing import UNUSABLE, Proposer, most_batches, most_groups
from expel.learners.verified.recheck import recheck
from expel.learners.verified.reports import VerifyReport
from expel.learners.verified.rule_writer import RuleWriter
from expel.learners.verified.runs import Runs
from expel.learners.workspace import Results, Workspace
from expel.messages.steps import unheard
from expel.pool.gather import attempts
from expel.pool.labels import doubtful, label_of
from expel.redaction.redactor import MARK

_NO_USABLE_REPLY = (
    'No reply of the insight model was usable. Each must be the JSON asked for, or "ADD: " and a rule. The same '
    "command would reuse those replies, so give a stronger --insight-model, or a new --seed to ask again."
)
_USED_UP = "The agent's runs are used up. Run the command again, or raise --max-runs."
_STORED, _HALVINGS = 500, 5


@dataclass(frozen=True)
class VerifiedLearner:
    options: Verification
    labels = gathers = True
    run_name = "verify"

    async def learn(self, workspace: Workspace) -> VerifyReport:
        learning = _Learning(workspace, self.options, Runs(workspace, self.options.runs_for(len(workspace.tasks))))
        stopped = None
        try:
            await learning.run()
        except (Stop, ModelError) as error:
            waits = workspace.gathered and workspace.gathered.stopped
            stopped = "Verification waits for gathering." if waits else str(error)
        return learning.report().replace(stopped=stopped, problems=list(workspace.problems))

    def estimate(self, tasks: Sequence[Task], plan: Planner) -> Iterator[Share]:
        """As if it used all its runs, and the writer had to be asked in both ways in every round."""
        runs, rounds = self.options.runs_for(len(tasks)), self.options.rounds + 1
        count = samples.within_runs(runs, len(tasks), gated=not self.options.skip_gate)
        mixed, records = min(2 * min(count, mix.TASKS), runs), sorted(map(plan.record, tasks), reverse=True)[:count]
        yield from plan.gathering(2, count)
        yield from plan.attempts(runs + count, False)  # An error is looked into with two more runs.
        yield from plan.attempts(mixed, True)
        many = min(of_budget(2 * CASE_TOKENS), 4 * sum(records))  # A failure can stand again under a rejected fix.
        yield plan.writing(rounds * most_batches(count) + _HALVINGS, many)
        groups, group = (
            rounds * (min(count, most_groups(count)) + moments.SNAGS),
            4 * GROUP_SIZE * max(records, default=0),
        )
        yield from (plan.writing(groups, group), plan.writing(4 * groups, 0))


@dataclass
class _Learning:
    """One run. It depends only on what the workspace replays, so a resumed run retraces it at no cost."""

    workspace: Workspace
    options: Verification
    runs: Runs
    before: Results = field(default_factory=dict)
    """Each task's latest attempt, under the list as it stands."""
    ids: dict[str, str] = field(default_factory=dict)
    """By a task's key, the id of its first trajectory, which stands for the task in evidence."""
    proposer: Proposer | None = None
    number: int = 0
    choice: mix.MixChoice | None = None
    advice: str = ""
    left_out: int = 0
    unheard: bool = False

    async def run(self) -> None:
        workspace, rng = self.workspace, random.Random(self.workspace.services.seed)
        inherited = [insight for insight in workspace.state.insights if workspace.state.learner_owns(insight)]
        reserve = 2 * mix.TASKS * bool(workspace.services.recall().k)
        reserve = min(reserve, self.runs.limit // 5)
        self.runs.limit -= reserve
        size = samples.within_runs(self.runs.limit, len(workspace.tasks), gated=not self.options.skip_gate)
        given, limit = samples.sample(workspace, size), workspace.services.max_calls
        taken = {task.key for task in given}
        self.left_out = sum(samples.is_new(task, workspace) for task in workspace.tasks if task.key not in taken)
        early = samples.within_calls(limit, size, await self._calls_per_run(size)) if limit else 0
        if early := workspace.remembered("early tasks", early):
            await self._rounds(samples.sample(workspace, early), 1, retries=False)
        await self._rounds(given, 1 if self.options.skip_gate else self.options.rounds)
        self.runs.limit += reserve
        tasks = [trial.task for trial in rng.sample(list(self.before.values()), len(self.before))]
        state, review = workspace.state, workspace.services.voting.review
        if reserve and not (review and not inherited):
            self.choice = await mix.choose(tasks, self.before, state.served(), state, self.runs)
        suspects = [i for i in state.served() if i.text in {old.text for old in inherited} and state.learner_owns(i)]
        own = {self.ids[task.key]: task for task in tasks if not self.options.skip_gate}
        idle = {one.id for one in await recheck(suspects, state, own, self.runs, GROUP_SIZE) if one.earns is False}
        if not workspace.problems:
            admission.admit([Candidate(removal(i), []) for i in suspects if i.id in idle], "retiring", workspace, {})
            workspace.services.save_mix(self.choice.chosen if self.choice else "both")

    def report(self) -> VerifyReport:
        left = sum(not trial.success for trial in self.before.values())
        return VerifyReport.of(self.workspace.revisions(provisional_too=True)).replace(
            insights=len(self.workspace.services.log.current()),
            mix=self.choice,
            tested=not self.options.skip_gate,
            runs=self.runs.spent,
            unsolved=left,
            left_out=self.left_out,
            advice=self.advice * bool(left),
            unheard=self.unheard,
            small_batches=bool(self.proposer and self.proposer.small),
        )

    async def _calls_per_run(self, count: int) -> float:
        """An episode takes many, so a few of the tasks are attempted first to count them."""
        if not self.workspace.services.gathering().takes_steps:
            return 1
        await self._attempt(pilot := samples.sample(self.workspace, min(count, samples.PILOT)), 1)
        return fmean([trial.usage.calls for task in pilot for trial in self.workspace.attempts(task)[:1]] or [1])

    async def _rounds(self, given: Sequence[Task], rounds: int, *, retries: bool = True) -> None:
        workspace, fruitless = self.workspace, 0
        tasks, solutions = await self._gather(given, retries)
        self.before |= await self.runs(
            [task for task in tasks if task.key not in self.before], workspace.state.insights
        )
        if all(trial.success for trial in self.before.values()):
            return
        stored = self._stored()
        known = [*tasks, *(trial.task for trial in stored)]
        vectors = await in_thread(workspace.services.index.embed_tasks, [task.instruction for task in known])
        answers = {key: str(solution.attempt).strip() for key, solution in solutions.items()}
        neighbours, prompts = Neighbours(known, vectors, answers), workspace.services.prompts
        triggers = not (self.options.skip_triggers or self.unheard)
        analyst = Analyst(workspace.reply, prompts, workspace.briefing, solutions, triggers=triggers)
        writer, small = RuleWriter(workspace.reply, prompts, solutions, workspace.briefing), self.options.small_batches
        self.proposer = Proposer(
            workspace, self.runs, analyst, writer, neighbours, self.ids, small, not self.options.skip_gate
        )
        for later in reversed(range(rounds)):
            if self.runs.left < min(samples.SHORTEST_ROUND, len(self.before)) and not self.options.skip_gate:
                self.advice = _USED_UP
                return
            candidates = await self._round(self.proposer, stored, neighbours, later)
            fruitless = 0 if any(one.open for one in candidates) else fruitless + 1
            self.advice = admission.advice([*self.proposer.earlier, *candidates]) if self.runs.left > 1 else _USED_UP
            done = all(trial.success for trial in self.before.values())
            if done or not candidates or fruitless == 2 or workspace.services.voting.review:
                return

    async def _round(
        self, proposer: Proposer, stored: Sequence[Trajectory], neighbours: Neighbours, later: int
    ) -> list[Candidate]:
        self.number += 1
        workspace, state = self.workspace, self.workspace.state
        rng = random.Random(f"{workspace.services.seed} {self.number}")
        candidates = await proposer.propose(state, self.before, rng)
        if candidates and all(one.operation.rejected == UNUSABLE for one in candidates):
            raise Stop(_NO_USABLE_REPLY)
        if workspace.problems and not candidates:
            return []
        gate, after = (
            Gate(self.runs, state, self.before, stored, neighbours, self.ids, self.number, rng, later),
            Results(),
        )
        tested = [one for one in candidates if one.open]
        try:
            if tested and not self.options.skip_gate:
                after = await gate.test(tested)
        except BaseException:  # A limit, an outage or Ctrl-C.
            admission.admit_for_now(gate.verified, workspace, self.ids)
            raise
        admitted = [one for one in candidates if one.open]
        self._note_if_unheard(gate, tested, proposer.analyst)
        verified = texts(list_with(admitted, state) if admitted else state.insights)
        admission.admit(candidates, f"round {self.number}", workspace, self.ids, tested=not self.options.skip_gate)
        proposer.earlier += [one for one in candidates if one.operation.rejected]
        failed = (trial for trial in gate.attempts.values() if not (admitted or trial.success))
        proposer.in_vain = [with_notes(trial, gate.proposed, quoted=True) for trial in failed if trial.attempt.arrivals]
        self._keep_as_examples([after[key] for key in changes(self.before, after) if after[key].success])
        if texts(workspace.state.insights) != verified and not workspace.services.voting.review:
            after = await self.runs([trial.task for trial in self.before.values()], workspace.state.insights)
        self.before = {key: after.get(key, trial) for key, trial in self.before.items()}
        return candidates

    def _note_if_unheard(self, gate: Gate, tested: Sequence[Candidate], analyst: Analyst) -> None:
        """An agent that takes no guidance at a step is given insights that it does read, from the next round on.

        One that a trigger has helped delivers them in a way that we cannot see.
        """
        stepwise = [one for one in tested if one.operation.at_a_step]
        helped = any(i.at_a_step and gate.state.learner_owns(i) for i in gate.state.insights)
        if helped or not stepwise or any(one.open for one in stepwise):
            return
        if unheard((trial, gate.proposed) for trial in gate.attempts.values()):
            self.unheard, analyst.triggers = True, False
            for one in stepwise:
                one.reject("the agent did not ask for guidance after its steps")

    async def _gather(self, given: Sequence[Task], retries: bool) -> tuple[list[Task], dict[str, Trajectory]]:
        """The tasks to learn from, and the right answers. Only a task whose label is no example is tried again."""
        workspace, pool, gathering = self.workspace, self.workspace.services.pool, self.workspace.services.gathering()
        await self._attempt(given, 1, labels=workspace.labels)
        stuck = {
            task.key for task in given if not any(one.success for one in self._own(task, pool.trials(task.key))[:1])
        }
        stuck -= {
            task.key for task in given if task.expected and pool.has(label_of(task, whole=gathering.grades_sets).id)
        }
        room = retries * min(len(given), max(0, self.runs.left - 3 * len(given)))
        if stuck and (trials := min(gathering.max_trials, 1 + room // len(stuck))) > 1:
            await self._attempt(given, trials, retry=lambda task: task.key in stuck)
        tried = {task.key: own for task in given if (own := self._own(task, attempts(task, pool)))}
        self.runs.spent += sum(len(own) - (not own[0].trial) for own in tried.values())  # The first is counted later.
        self.ids |= {key: own[0].id for key, own in tried.items()}
        doubted = doubtful(given, pool)
        tasks = list({task.substance: task for task in given if task.key in tried.keys() - doubted}.values())
        found = {key: trial for key, own in tried.items() for trial in own if trial.success}
        labelled = (task for task in tasks if workspace.labels and task.expected)
        return tasks, found | {task.key: label_of(task, whole=gathering.grades_sets) for task in labelled}

    async def _attempt(self, tasks: Sequence[Task], trials: int, **options: Any) -> None:
        """With the list as it stands, and no examples."""
        workspace, services = self.workspace, self.workspace.services
        guide = partial(services.recall().guidance, insights=workspace.state.insights, examples=())
        await workspace.gathering(services.gathering().run(tasks, trials, guide=guide, **options))

    def _own(self, task: Task, trials: Sequence[Trajectory]) -> list[Trajectory]:
        return [trial for trial in trials if trial.id != self._example_id(task)]

    def _example_id(self, task: Task) -> str:
        return digest("fixed", self.workspace.run.id, task.key)

    def _keep_as_examples(self, fixed: Sequence[Trajectory]) -> None:
        pool, grader = self.workspace.services.pool, self.workspace.services.gathering().grader
        for trial in (one for one in fixed if not any(old.success for old in pool.trials(one.task.key))):
            pool.add(trial.replace(id=self._example_id(trial.task)), renumber=True, grader=grader.of(trial.task))

    def _stored(self) -> list[Trajectory]:
        """The newest successes on other training tasks that are of the same shape, and can be given as they were."""
        given, pool = self.workspace.tasks, self.workspace.services.pool
        known, shapes = {wording(t.instruction) for t in given}, {(bool(t.expected), bool(t.choices)) for t in given}
        found = dict[str, Trajectory]()
        for trial in pool.select(success=True, recorded=False, newest_first=True, limit=_STORED + 2 * len(given)):
            task = trial.task
            usable = (bool(task.expected), bool(task.choices)) in shapes and MARK not in task.model_dump_json()
            if usable and not (trial.retired or trial.unapproved or wording(task.instruction) in known):
                found.setdefault(task.key, trial)
                self.ids.setdefault(task.key, pool.siblings(trial.id)[0].id)
        return list(found.values())[:_STORED]
