"""Worlds and websites as environments for ReAct, whose actions may then call skills."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from expel.agents.react import ReAct
from expel.core.environments import Environment, Episode, Observation
from expel.core.errors import InputError
from expel.core.guidance import Guidance
from expel.core.records import Attempt, Task
from expel.core.worlds import Website
from expel.skills.playing import Game
from expel.skills.running import SkillRunner

_CALL = re.compile(r"(?:await )?(\w+)\(.*\)")


@dataclass(frozen=True)
class Skilled:
    """Skills can be called only in an attempt whose guidance has some."""

    actor: ReAct
    runner: Callable[[], SkillRunner]
    site: Website | None = None

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        environment, has_code = self.actor.environment, any(skill.kind == "code" for skill in guidance.skills)
        if self.site:
            runner = self.runner() if has_code else replace(self.runner(), skills={})
            environment = replace(environment, start=browsing(self.site, runner, "").start)
        elif has_code and environment.takes_commands:
            environment = _with_calls(environment, self.runner())
        return await replace(self.actor, environment=environment)(task, guidance)


def playing(make: Callable[[], Any], manual: str) -> Environment:
    """Each attempt has a fresh world, which says when the task is achieved."""

    @asynccontextmanager
    async def start(task: Task) -> AsyncIterator[Episode]:
        game = await Game.start(make)
        if await game.achieved(task.instruction) is None:
            raise InputError(f"The world cannot tell whether {task.instruction!r:.60} is achieved.")

        async def step(tool: str, command: str) -> Observation:
            said, won = await game.act(command), bool(await game.achieved(task.instruction))
            return Observation(said, float(won), done=won)

        yield Episode(step, f"{await game.hints(task.instruction)}\n{await game.observe()}".strip())

    return Environment(start, manual=manual, rewards=True, takes_commands=True)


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
                if not ((called := _CALL.fullmatch(command)) and called[1] in runner.skills):
                    return await episode.step(tool, command)
                seen = [Observation("")]

                async def act(command: str) -> str:
                    if not seen[-1].done:
                        seen.append(await episode.step("", command) or Observation(""))
                    return seen[-1].text

                outcome = await runner.in_world(command, act)
                told = "\n".join(filter(None, [*(one.text for one in seen[-30:]), str(outcome)]))
                return replace(seen[-1], text=told or "Nothing happened.")

            yield replace(episode, step=step)

    return replace(environment, start=start)
