"""Websites as environments, and the calls of skills that an agent may then make among its actions."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from expel.agents.actions import Action
from expel.agents.equipped import Equipped
from expel.agents.react import ReAct
from expel.core.environments import Environment, Episode, Observation, Website
from expel.core.errors import ExpelError, describe
from expel.core.guidance import Guidance
from expel.core.records import Attempt, Task
from expel.skills.code import needs_a_page, sends_commands
from expel.skills.linking import reached
from expel.skills.running import SkillRunner
from expel.skills.signatures import skill_action

_CALL = re.compile(r"(?:await )?(\w+)\(.*\)")


@dataclass(frozen=True)
class Skilled:
    """Skills can be called only in an attempt whose guidance has some."""

    actor: ReAct | Equipped
    runner: Callable[[], SkillRunner]
    site: Website | None = None

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        actor, environment = self.actor, self.actor.environment
        code = [skill.name for skill in guidance.skills if skill.kind == "code"]
        if code and isinstance(actor, Equipped):
            actor = replace(actor, actions=[*actor.actions, *self._actions(code, actor.actions)])
        if self.site:
            runner = self.runner() if code else replace(self.runner(), skills={})
            environment = replace(environment, start=browsing(self.site, runner, "").start)
        elif code and (environment.takes_commands or isinstance(actor, Equipped)):
            environment = _with_calls(environment, self.runner())
        return await replace(actor, environment=environment)(task, guidance)

    def _actions(self, names: Sequence[str], others: Sequence[Action]) -> Iterator[Action]:
        """Of the skills that can run here. They come from the library, since guidance may hold one without its body."""
        skills, taken = self.runner().skills, {action.name for action in others}
        in_a_text_world = self.actor.environment.takes_commands and not self.site
        for skill in (skills[name] for name in names if name in skills and skills[name].kind == "code"):
            lacks_a_world = not in_a_text_world and any(map(sends_commands, reached([skill.name], skills)))
            if not lacks_a_world and (self.site or not needs_a_page(skill)):
                yield skill_action(skill, f"{skill.name}_skill" if skill.name in taken else skill.name)


def browsing(site: Website, runner: SkillRunner, manual: str) -> Environment:
    """An action is a line of Python on `page`."""

    @asynccontextmanager
    async def start(task: Task) -> AsyncIterator[Episode]:
        async with site.open(task) as tab:

            async def step(tool: str, code: str) -> Observation:
                outcome, seen = await runner.on_page(code, tab), await tab.look()
                return replace(seen, text=f"{str(outcome) or 'Done.'}\n\n{seen.text}")

            first = await tab.look()
            yield Episode(step, first.text, first.image)

    return Environment(start, manual=manual, rewards=site.rewards, takes_commands=True)


def _with_calls(environment: Environment, runner: SkillRunner) -> Environment:
    @asynccontextmanager
    async def start(task: Task) -> AsyncIterator[Episode]:
        async with environment.start(task) as episode:

            async def step(tool: str, command: str) -> Observation | None:
                if tool or not ((called := _CALL.fullmatch(command)) and called[1] in runner.skills):
                    return await episode.step(tool, command)
                seen = [Observation("")]

                async def act(command: str) -> str:
                    try:
                        if not seen[-1].done:
                            seen.append(await episode.step("", command) or Observation(""))
                    except ValueError as error:  # The sandbox would take it for a mistake of the skill's.
                        raise ExpelError(describe(error)) from error
                    return seen[-1].text

                outcome = await runner.in_world(command, act)
                told = "\n".join(filter(None, [*(one.text for one in seen[-30:]), str(outcome)]))
                return replace(seen[-1], text=told or "Nothing happened.")

            yield replace(episode, step=step)

    return replace(environment, start=start)
