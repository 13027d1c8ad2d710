"""Voyager: propose a task, write code for it until a critic is content, and keep that code as a skill."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from expel.core.chat import Reply, dialogue
from expel.core.errors import InputError
from expel.core.guidance import Guidance
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Step, Task, Trajectory, Verdict
from expel.core.skills import Check, Skill
from expel.core.text import canonical, cut, one_line
from expel.insights.proposals import list_items
from expel.journal import scope
from expel.retry.memory import Memory, last_attempt
from expel.retry.trials import TrialLoop
from expel.skills import code
from expel.skills.asking import field_in, judged, until_usable
from expel.skills.context import SkillContext
from expel.skills.exploration_log import ExplorationLog
from expel.skills.library import prepared
from expel.skills.playing import Game
from expel.skills.reports import Exploration, Practice, Solution
from expel.skills.running import Outcome, call_of
from expel.skills.testing import last_effect

ROUNDS_PER_TASK = 4
_ENDS_SHOWN = 20
"""Of a run's commands, so many of the first and of the last."""
_SENT_CALL = re.compile(r"""\bact\(["'](?P<call>(?P<name>\w+)\([^"'\n]*\))["']\)""")
_NOT_DONE = "The world says that it is not done. Compare the task's exact names and counts with the world as it is now."


@dataclass
class Voyager:
    context: SkillContext
    game: Game
    coder: ChatModel
    critic: ChatModel
    helper: ChatModel
    """Writes how-to notes and descriptions. A cheap one will do."""
    prompts: Prompts

    async def explore(self, exploration: ExplorationLog, budget: int) -> Exploration:
        async def step(left: int) -> None:
            await self._restore([command for task in exploration.tasks for command in task.commands])
            try:
                wish = await self._next_task(exploration.tasks)
            except InputError as error:
                exploration.skip(str(error))
                return
            before = len(self.game.commands)
            task = Task(id=f"voyager-{self.context.seed}-{len(exploration.tasks)}", instruction=wish)
            trials = await self._practise(task, min(ROUNDS_PER_TASK, left))
            await self._keep(exploration, trials, self.game.commands[before:])

        return await exploration.fill(step, budget)

    async def reach(self, goal: str, budget: int, done: list[Practice]) -> Solution:
        """With the library frozen. A sub-goal that fails is not tried again."""
        for number, wish in enumerate(await self._sub_goals(goal)):
            if (left := budget - sum(task.rounds for task in done)) < 1 or await self.game.achieved(goal):
                break
            if not await self.game.achieved(wish):
                trials = await self._practise(Task(id=str(number), instruction=wish), min(ROUNDS_PER_TASK, left))
                done.append(Practice(task=wish, success=bool(trials[-1].success), rounds=len(trials)))
        known, stored = await self.game.achieved(goal), self.context.library.by_name()
        used = dict.fromkeys(
            name for outcome in self.context.outcomes for name in outcome.of_callees().used if name in stored
        )
        success = (await self._criticise(goal, "(not recorded)", ())).success if known is None else known
        return Solution(
            goal=goal, success=success, confirmed_by="model" if known is None else "world", used=tuple(used)
        )

    async def _restore(self, commands: list[str]) -> None:
        """Brings the world to where the recorded tasks left it, after a resume or a task that met an error."""
        if self.game.commands != commands:
            self.game = await Game.start(self.context.text_worlds[self.context.world], commands)

    async def _next_task(self, earlier: Sequence[Practice]) -> str:
        if self.game.first_task and not earlier:
            return self.game.first_task
        completed = list(dict.fromkeys(task.task for task in earlier if task.success))
        failed = list(dict.fromkeys(task.task for task in earlier if task.trajectories and task.task not in completed))
        just_failed = [task.task for task in takewhile(lambda task: not task.success, reversed(earlier))]

        def read(reply: str) -> str:
            if canonical(task := field_in(reply, "Task")) in map(canonical, completed):
                raise InputError("That task is already completed.")
            if canonical(task) in map(canonical, just_failed):
                raise InputError("That task has just failed, and nothing was learned since. Choose a simpler item.")
            return cut(task, 300)

        told = {"manual": self.game.manual, "state": await self.game.observe(), "example": self.game.first_task}
        request = dialogue(self.prompts("curriculum", completed=completed, failed=failed, **told), tokens=100)
        return await until_usable(self.coder, request, read)

    async def _sub_goals(self, goal: str) -> list[str]:
        told = {"manual": self.game.manual, "state": await self.game.observe(), "hints": await self.game.hints(goal)}
        request = dialogue(self.prompts("decompose", goal=goal, example=self.game.first_task, **told))
        listed = [cut(one_line(item), 300) for item in list_items((await self.coder.reply(request)).text)]
        return listed if listed and canonical(listed[-1]) == canonical(goal) else [*listed, goal]

    async def _practise(self, task: Task, rounds: int) -> list[Trajectory]:
        """The world is not rolled back between rounds."""
        context, before = await self._context(task.instruction), await self.game.observe()

        async def agent(task: Task, guidance: Guidance) -> Attempt:
            missing = [step.observation for trial in guidance.attempts for step in trial.steps[-3:]]
            skills = await self.context.retrieve("\n".join([task.instruction, context, *missing]))
            told = {"manual": self.game.manual, "state": await self.game.observe(), "context": context}
            prompt = self.prompts("voyage", task=task, guidance=guidance.replace(skills=skills), **told)
            return await self._run(await self.coder.reply(dialogue(prompt, tokens=256)))

        async def critic(task: Task, attempt: Attempt) -> Verdict:
            if error := self.context.outcomes[-1].error:
                return Verdict(success=False, feedback=f"Error: {error}")
            if not attempt.steps:
                return Verdict(success=False, feedback="The function sent no command to the world.")
            verdict = await self._criticise(task.instruction, before, attempt.steps)
            overruled = verdict.success and await self.game.achieved(task.instruction) is False
            return Verdict(success=False, feedback=_NOT_DONE) if overruled else verdict

        return await TrialLoop(agent, critic, None, rounds, Memory(attempts=last_attempt)).run(task, Guidance())

    async def _context(self, wish: str) -> str:
        """The note stands outside the exploration's place, so the journal keeps it for the next time.

        The world's hints come last, since they are exact and the note may misquote them.
        """
        hints = await self.game.hints(wish)
        request = dialogue(self.prompts("how_to", task=wish, manual=self.game.manual, hints=hints), tokens=60)
        with scope.anew("how-to", self.context.seed, wish):
            note = (await self.helper.reply(request)).text
        return f"{note}\nIn the world's own exact words:\n{hints}" if hints else note

    def _direct_calls(self, reply: str) -> str:
        """A model may send a skill's call to the world, as `act("chop(2)")`. It can only mean `chop(2)`."""
        names = self.context.library.by_name()
        return _SENT_CALL.sub(lambda sent: sent["call"] if sent["name"] in names else sent[0], reply)

    async def _run(self, reply: Reply) -> Attempt:
        """A reply that does not parse costs a round, and the model is told why."""
        try:
            if not reply.finished and reply.text.count("```") != 2:
                raise InputError("The reply was cut off. Write one short function.")
            skill = prepared(code.skill_in(self._direct_calls(reply.text)))
            call, old = call_of(skill, {}), self.context.library.by_name().get(skill.name)
            if old and not (old.source == "voyager" and old.fits(self.context.world)):
                raise InputError(f"The name {skill.name} belongs to someone else's skill. Choose another.")
        except InputError as error:
            self.context.outcomes.append(Outcome(str(error)))
            return Attempt(answer=reply.text if reply.finished else None)
        runner = self.context.runner()
        outcome = await runner.having(skill).in_world(call, self.game.act)
        return Attempt(
            answer=skill.body, steps=(*outcome.steps[:_ENDS_SHOWN], *outcome.steps[_ENDS_SHOWN:][-_ENDS_SHOWN:])
        )

    async def _criticise(self, wish: str, before: str, steps: Sequence[Step]) -> Verdict:
        prompt = self.prompts("critic", task=wish, before=before, steps=steps, after=await self.game.observe())
        return await judged(self.critic, dialogue(prompt, tokens=100))

    async def _keep(self, exploration: ExplorationLog, trials: Sequence[Trajectory], commands: Sequence[str]) -> None:
        """A new version is stored only if the skills that call the old one still pass."""
        last, library = trials[-1], self.context.library
        entry = Practice(task=last.task.instruction, success=bool(last.success), rounds=len(trials), commands=commands)
        skill = await self._described(last, [trial.id for trial in trials]) if last.success else None
        duplicate = skill and library.duplicate_of(skill)
        retests = await self.context.retest(library.callers(skill.name), skill) if skill and not duplicate else {}
        with exploration.entry(trials) as record:
            library.count([outcome.of_callees() for outcome in self.context.outcomes])
            if skill is None:
                record(entry.replace(note=last.verdict.feedback if last.verdict else ""))
            elif broken := [name for name, run in retests.items() if not run.ok]:
                record(entry.replace(note=f"{skill.name} was not replaced: that would break {', '.join(broken)}."))
            else:
                record(self._store(entry, skill, duplicate, list(retests)))

    def _store(self, entry: Practice, skill: Skill, duplicate: Skill | None, callers: Sequence[str]) -> Practice:
        library = self.context.library
        try:
            stored = library.tested((duplicate or library.put(skill)).name, True, entry.task, skill.check)
        except InputError as error:
            return entry.replace(note=str(error))
        for name in callers:
            library.tested(name, True, f"Again, with {stored.id}.")
        return entry.replace(skill=stored.id, note="had this code already." if duplicate else "")

    async def _described(self, success: Trajectory, trajectories: Sequence[str]) -> Skill:
        skill = prepared(code.skill_in(str(success.attempt)))
        request = dialogue(self.prompts("describe", skill=skill), tokens=60)
        return skill.replace(
            description=one_line((await self.helper.reply(request)).text) or skill.description,
            world=self.context.world,
            source="voyager",
            model=self.coder.name,
            trajectories=trajectories,
            check=await self._check(skill),
        )

    async def _check(self, skill: Skill) -> Check:
        """From a fresh world if the skill works there too, for leftovers can hide a fault."""
        ran, world = self.context.outcomes[-1].steps, self.context.world
        fresh = Check(world=world, expect=last_effect(ran))
        [rerun] = (await self.context.retest([skill.replace(check=fresh)], skill)).values()
        return fresh if rerun.ok else fresh.replace(setup=self.game.commands[: -len(ran)])
