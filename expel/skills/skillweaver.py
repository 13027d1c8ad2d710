"""SkillWeaver: propose a task on a website, practise it, turn the success into a function, and hone that."""

import math
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from expel.agents.react import ReAct
from expel.core.chat import Request, dialogue
from expel.core.environments import Observation, Website
from expel.core.errors import InputError
from expel.core.guidance import Guidance
from expel.core.protocols import ChatModel, Journal, Prompts
from expel.core.records import Attempt, Step, Task, Trajectory, Usage, Verdict
from expel.core.skills import Skill
from expel.core.text import cut
from expel.journal import scope
from expel.retry.memory import Memory, last_attempt
from expel.retry.trials import TrialLoop
from expel.skills import code, site_rules
from expel.skills.acting import browsing
from expel.skills.asking import field_in, judged, object_in, until_usable
from expel.skills.context import SkillContext
from expel.skills.exploration_log import ExplorationLog
from expel.skills.library import prepared
from expel.skills.reports import Exploration, Practice, Solution
from expel.skills.running import call_of

STEPS, WRITING_TRIES = 10, 10


@dataclass
class SkillWeaver:
    context: SkillContext
    site: Website
    actor: ChatModel
    judge: ChatModel
    writer: ChatModel
    prompts: Prompts
    journal: Journal
    alternate: bool
    max_repeats: int

    async def explore(self, exploration: ExplorationLog, iterations: int) -> Exploration:
        async def step(left: int) -> None:
            seed, number = self.context.seed, len(exploration.tasks)
            visit = Task(id=f"skillweaver-{seed}-{number}", instruction="")
            rng = random.Random(f"{seed} {number}")
            untested = self._untested(exploration)
            if untested and (number % 2 if self.alternate else rng.random() < 0.5):
                weights = [math.exp(min(site_rules.interactions(skill), 50) - skill.version) for skill in untested]
                await self._hone(exploration, visit, rng.choices(untested, weights)[0])
            else:
                await self._practise(exploration, visit)

        return await exploration.fill(step, iterations)

    async def reach(self, goal: str) -> Solution:
        [trial] = await TrialLoop(self._attempt, self._verdict).run(Task(instruction=goal), Guidance())
        used = tuple(dict.fromkeys(name for outcome in self.context.outcomes for name in outcome.used))
        by: Any = "world" if self.site.rewards else "model"
        return Solution(goal=goal, success=bool(trial.success), confirmed_by=by, answer=trial.answer, used=used)

    async def _practise(self, exploration: ExplorationLog, visit: Task) -> None:
        try:
            task = visit.replace(
                instruction=str(await self._once("proposal", lambda: self._propose(visit, exploration)))
            )
        except InputError as error:
            exploration.skip(str(error))
            return
        trials = await TrialLoop(self._attempt, self._verdict).run(task, Guidance())
        skill, note = await self._write(trials, None)
        with exploration.entry(trials) as record:
            self.context.library.count(self.context.outcomes)
            record(self._stored(trials, skill, note))

    async def _hone(self, exploration: ExplorationLog, visit: Task, skill: Skill) -> None:
        """It passes by what the site then shows. If it fails, it is rewritten from a success by hand."""
        try:
            test = await self._once("test", lambda: self._invent_test(visit, skill))
        except InputError as error:
            exploration.skip(f"It was to test {skill.name}. {error}")
            return

        async def agent(task: Task, guidance: Guidance) -> Attempt:
            if guidance.attempts:
                return await self._attempt(task, guidance)
            return await self._once("call", lambda: self._call(task, test.steps[0].action))

        loop = TrialLoop(agent, self._verdict, None, 2, Memory(attempts=last_attempt))
        trials = await loop.run(visit.replace(instruction=str(test)), Guidance())
        passed, why = bool(trials[0].success), trials[0].verdict.feedback if trials[0].verdict else ""
        rewritten, note = (None, "passed its test.") if passed else await self._write(trials, skill)
        with exploration.entry(trials) as record:
            self.context.library.count(self.context.outcomes, under_test=skill.name)
            self.context.library.tested(skill.name, passed, f"{test.steps[0].action}: {why}")
            entry = self._stored(trials, rewritten, note or f"mends version {skill.version}, which failed its test.")
            record(entry.replace(skill=entry.skill or skill.id))

    async def _propose(self, visit: Task, exploration: ExplorationLog) -> Attempt:
        home = await self._home(visit)
        if self.site.rewards:
            return Attempt(answer=field_in(home.text, "Wanted"))
        tried = [task for task in exploration.tasks[-20:] if task.trajectories]
        request = self._ask("propose", page=home.text, skills=self._own_skills(), tried=tried)
        return Attempt(answer=cut(await until_usable(self.actor, request, lambda reply: field_in(reply, "Task")), 500))

    async def _invent_test(self, visit: Task, skill: Skill) -> Attempt:
        home = await self._home(visit)

        def read(reply: str) -> Attempt:
            arguments = {name: value for name, value in object_in(reply, "Arguments").items() if name != "page"}
            goal = field_in(home.text, "Wanted") if self.site.rewards else field_in(reply, "Goal")
            return Attempt(answer=goal, steps=(Step(action=call_of(skill, arguments)),))

        return await until_usable(self.actor, self._ask("invent_test", page=home.text, skill=skill), read)

    async def _attempt(self, task: Task, guidance: Guidance) -> Attempt:
        manual = self.prompts("page_api", one_page=self.site.rewards)
        environment = browsing(self.site, self.context.runner(), manual)
        actor = ReAct(self.actor, self.prompts, environment, STEPS, self.max_repeats)
        told = guidance.replace(skills=await self.context.retrieve(task.instruction))
        return await self._once("attempt", lambda: actor(task, told))

    async def _call(self, task: Task, call: str) -> Attempt:
        async with browsing(self.site, self.context.runner(), "").start(task) as episode:
            seen = await episode.step("", call) or Observation("")
        answer = None if self.context.outcomes[-1].error else self.context.outcomes[-1].value or "Done."
        return Attempt(answer=answer, steps=(Step(action=call, observation=seen.text),), reward=seen.reward)

    async def _verdict(self, task: Task, attempt: Attempt) -> Verdict:
        log, page = _log(attempt), _last_page(attempt)
        if attempt.reward is not None:
            return Verdict(success=attempt.reward >= 1, feedback="" if attempt.reward >= 1 else page[:300])
        if attempt.answer is None:
            return Verdict(success=False, feedback=f"It did not finish. {log[-1][1] if log else ''}".strip())
        return await judged(self.judge, self._ask("site_judge", task=task, log=log, page=page, answer=attempt.answer))

    async def _write(self, trials: Sequence[Trajectory], old: Skill | None) -> tuple[Skill | None, str]:
        """A function that never gets through the checks is not stored."""
        if not trials[-1].success:
            return None, trials[-1].verdict.feedback if trials[-1].verdict else ""
        library, runner = self.context.library.by_name(), self.context.runner()

        async def read(reply: str) -> Skill:
            skill = prepared(code.skill_in(reply))
            faults = await site_rules.violations(skill, library, runner.interpreter, one_page=self.site.rewards)
            faults += site_rules.fixed_values(skill, trials[-1].task.instruction)
            faults += [f"Keep the name {old.name}."] if old and skill.name != old.name else []
            faults += ["It is unchanged."] if old and code.shape(skill.body) == code.shape(old.body) else []
            faults += [f"The name {skill.name} is taken."] if not old and skill.name in library else []
            if faults:
                raise InputError("\n".join(faults[:10]))
            return skill

        told = {"task": trials[-1].task, "log": _log(trials[-1].attempt), "old": old, "failure": trials[0]}
        told |= {"answer": trials[-1].answer, "page": _last_page(trials[-1].attempt)}
        callable_ = [skill for skill in self._own_skills() if skill.verified]
        request = self._ask("synthesise", one_page=self.site.rewards, skills=callable_, **told)
        try:
            skill: Skill = await until_usable(self.writer, request, read, WRITING_TRIES)
        except InputError as error:
            return None, f"No function got through the checks. {error}"
        origin = {"source": "skillweaver", "model": self.writer.name, "trajectories": [trial.id for trial in trials]}
        return skill.replace(world=self.context.world, **origin), ""

    def _stored(self, trials: Sequence[Trajectory], skill: Skill | None, note: str) -> Practice:
        entry = Practice(task=trials[0].task.instruction, success=bool(trials[-1].success), note=note)
        if duplicate := skill and self.context.library.duplicate_of(skill):
            return entry.replace(skill=duplicate.id, note="had this code already.")
        try:
            return entry.replace(skill=self.context.library.put(skill).id) if skill else entry
        except InputError as error:
            return entry.replace(note=str(error))

    async def _once(self, name: str, make: Callable[[], Awaitable[Attempt]]) -> Attempt:
        """The site changes as it is used, so a resumed run must not do again what was done whole."""
        journal, here = self.journal, scope.current()
        if saved := journal.find(key := scope.Scope(here.place).key(name)):
            return Attempt.model_validate_json(saved)
        with scope.at(name):
            made = await make()
        journal.write(key, "skillweaver", made, Usage())
        return made

    async def _home(self, visit: Task) -> Observation:
        async with self.site.open(visit) as tab:
            return await tab.look()

    def _untested(self, exploration: ExplorationLog) -> list[Skill]:
        """Where the page sets the task, a function from another page would fail through no fault of its own."""
        written = {task.skill for task in exploration.tasks}
        testable = (skill for skill in self._own_skills() if skill.id in written or not self.site.rewards)
        return [skill for skill in testable if not skill.verified]

    def _own_skills(self) -> list[Skill]:
        skills = self.context.library.by_name().values()
        here = (skill for skill in skills if skill.fits(self.context.world) and not skill.retired)
        return list(filter(code.needs_a_page, here))

    def _ask(self, template: str, **values: object) -> Request:
        return dialogue(self.prompts(template, **values), tokens=256).showing(self.site.latest_image)


def _last_page(attempt: Attempt) -> str:
    return next((step.observation for step in reversed(attempt.steps) if step.observation), "")


def _log(attempt: Attempt) -> list[tuple[str, str]]:
    """Each action with its result and the address after it, but without the page."""
    results = (step.observation.partition("\n\n") for step in attempt.steps)
    return [
        (step.action, f"{result} {page.partition(chr(10))[0]}".strip())
        for step, (result, _, page) in zip(attempt.steps, results, strict=True)
        if step.action and not step.finishes
    ]
