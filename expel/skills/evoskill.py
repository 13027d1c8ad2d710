"""EvoSkill: grow instruction skills from failures, and keep the programs that score best on validation."""

import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from expel.core.calling import in_thread
from expel.core.errors import ExpelError, InputError, Stop, UnknownScale
from expel.core.guidance import Guidance
from expel.core.metrics import is_error
from expel.core.protocols import Pool
from expel.core.records import Task, Trajectory
from expel.core.reports import Problem
from expel.core.skills import Skill, SkillTest
from expel.evidence.comparison import Comparison
from expel.evidence.rollouts import Results, Rollout
from expel.journal import scope
from expel.skills.library import Library, folder_name
from expel.skills.merging import merge
from expel.skills.proposing import Authors
from expel.skills.reports import Evolution, Generation
from expel.skills.splits import Splits

PATIENCE = 5
_FAILS_BELOW = 0.8
_NOT_SCORED = {"verdict": "not scored", "note": "Errors left no task to judge it by."}


@dataclass(frozen=True)
class Program:
    number: int
    skills: Mapping[str, Skill]
    scores: Mapping[str, float]
    """By the key of each validation task that it finished."""
    score: float = 0
    """The mean over those that the rest of the frontier finished too."""


@dataclass
class EvoSkill:
    splits: Splits
    authors: Authors
    library: Library
    pool: Pool
    guidance: Callable[[Task, Sequence[Skill]], Guidance]
    roll_out: Callable[[Sequence[Rollout]], Awaitable[Results]]
    compare: Callable[[Sequence[Rollout], Sequence[str]], Awaitable[Comparison]]
    seed: int
    frontier_size: int
    parent_rule: str
    frontier: list[Program] = field(default_factory=list)
    """The best first; among equals, the oldest."""
    history: list[Generation] = field(default_factory=list)
    base_score: float | None = None
    problems: list[Problem] = field(default_factory=list)
    """The attempts that met an error. They have no score, and the same command tries them again."""

    async def evolve(self, iterations: int) -> Evolution:
        splits = self.splits
        sizes = {"train": len(splits.training), "validation": len(splits.validation), "test": len(splits.test)}
        report = Evolution(splits=sizes)
        try:
            await self._search(iterations)
            report = await self._tested(self.frontier[0], report) if self.frontier else report
        except Stop as stop:
            report = report.replace(stopped=str(stop))
        except UnknownScale:
            raise
        except ExpelError as error:
            self.problems.append(Problem(id="the proposer", message=str(error)))
        frontier = {program.number: program.score for program in self.frontier}
        problems = list(dict.fromkeys(self.problems))
        return report.replace(base_score=self.base_score, history=self.history, frontier=frontier, problems=problems)

    async def _search(self, limit: int) -> None:
        self.frontier = _ranked([await self._validated(0, {})])
        if not self.frontier:
            return
        self.base_score = self.frontier[0].score
        batches, stale = self.splits.batches(self.seed), 0
        for number in range(1, limit + 1):
            parent = self._parent(number)
            trials = await self._attempts(next(batches), parent.skills, "train", number)
            answered = [trial for _, trial in trials if not is_error(trial)]
            if failures := [trial for trial in answered if not trial.success and trial.score < _FAILS_BELOW]:
                self.history.append(await self._mutate(number, parent, failures))
                stale = {"improved": 0, "not scored": stale}.get(self.history[-1].verdict, stale + 1)
            else:
                entry = Generation(number=number, parent=parent.number, verdict="no failures")
                self.history.append(entry if trials else entry.replace(**_NOT_SCORED))
            if stale >= PATIENCE:
                break

    async def _tested(self, winner: Program, report: Evolution) -> Evolution:
        """The skills are stored whatever the verdict: choosing by it would make the test tasks a second validation."""
        if not winner.skills:
            return report.replace(winner=winner.number)
        arms = {"none": {}, "skills": winner.skills}
        plan = [one for arm, skills in arms.items() for one in await self._plan(self.splits.test, skills, arm, "test")]
        test = await self.compare(plan, list(arms))
        self.problems += test.problems
        if test.stopped or not test.tasks:
            return report.replace(stopped=test.stopped)
        record = [SkillTest(passed=test.verdict == "helps", note=test.conclusion())] * (test.verdict != "inconclusive")
        proof = {"score": winner.score, "tests": record, "verified": test.verdict == "helps"}
        caveat = " It was chosen while errors left some tasks pending." * bool(self.problems)
        proved = [
            skill.replace(note=skill.note + caveat, provisional=bool(caveat), **proof)
            for skill in winner.skills.values()
        ]
        stored = merge([self._uniquely_named(skill) for skill in proved], self.library)
        notes = [*test.notes, *(str(added) for added in stored if not added.changed)]
        names = [added.skill.name for added in stored]
        return report.replace(winner=winner.number, skills=names, test=test.replace(notes=notes))

    def _uniquely_named(self, skill: Skill) -> Skill:
        """A skill that came from no run keeps its name."""
        taken = {folder_name(other.name) for other in self.library.store.current() if other.score is None}
        return skill.replace(name=f"{skill.name[:55].rstrip('-')}-evolved") if skill.name in taken else skill

    def _parent(self, number: int) -> Program:
        size = len(self.frontier)
        drawn = random.Random(f"{self.seed} {number}").randrange(size)
        rank = {"best": 0, "random": drawn, "round-robin": (number - 1) % size}[self.parent_rule]
        return self.frontier[rank]

    async def _mutate(self, number: int, parent: Program, failures: Sequence[Trajectory]) -> Generation:
        entry = Generation(number=number, parent=parent.number, verdict="no usable skill")
        for failure in failures:
            self.pool.add(failure, renumber=True)
        try:
            with scope.at("evoskill", self.seed, number):
                idea = await self.authors.propose(failures, parent.skills, [g for g in self.history if g.proposal])
                told = {"proposal": idea.change, "justification": idea.justification, "related": idea.related}
                entry = entry.replace(action=idea.action, skill=idea.skill, **told)
                skill = await self.authors.build(idea, parent.skills)
        except InputError as error:
            return entry.replace(note=str(error))
        origin = {"model": self.authors.model.name, "trajectories": [trial.id for trial in failures]}
        skills = {**parent.skills, skill.name: skill.replace(source="evoskill", note=idea.justification, **origin)}
        if not (ranked := _ranked([*self.frontier, await self._validated(number, skills)])):
            return entry.replace(skills=tuple(skills), **_NOT_SCORED)
        parent, child = (next(one for one in ranked if one.number == wanted) for wanted in (parent.number, number))
        self.frontier, out = _ranked(ranked[: self.frontier_size]), ranked[self.frontier_size :]
        verdict = "discarded" if out == [child] else "improved" if child.score > parent.score else "kept"
        evicted = out[0].number if out and verdict != "discarded" else None
        change = child.score - parent.score
        return entry.replace(verdict=verdict, score=child.score, change=change, skills=tuple(skills), evicted=evicted)

    async def _validated(self, number: int, skills: Mapping[str, Skill]) -> Program:
        trials = await self._attempts(self.splits.validation, skills, "validation")
        return Program(number, skills, {task.key: trial.score for task, trial in trials})

    async def _attempts(
        self, tasks: Sequence[Task], skills: Mapping[str, Skill], arm: str, *place: int
    ) -> list[tuple[Task, Trajectory]]:
        """A task whose error does not follow the skills is left out."""
        plan = await self._plan(tasks, skills, arm, *place)
        results = await self.roll_out(plan)
        self.problems += results.problems
        if results.stopped:
            raise Stop(results.stopped)
        return [(rollout.task, results.trials[rollout]) for rollout in plan if rollout in results.trials]

    async def _plan(
        self, tasks: Sequence[Task], skills: Mapping[str, Skill], arm: str, *place: str | int
    ) -> list[Rollout]:
        told = await in_thread(lambda: [self.guidance(task, list(skills.values())) for task in tasks])
        return [Rollout(task, arm, (arm, *place), guidance) for task, guidance in zip(tasks, told, strict=True)]


def _ranked(programs: Sequence[Program]) -> list[Program]:
    """By the tasks that all of them finished, so that an error neither harms nor helps one. Empty without any."""
    shared = [key for key in programs[0].scores if all(key in program.scores for program in programs)]
    scored = [replace(one, score=fmean(one.scores[key] for key in shared)) for one in programs if shared]
    return sorted(scored, key=lambda program: (-program.score, program.number))
