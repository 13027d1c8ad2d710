"""The agent that the settings name."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from expel.agents.actions import action_of, actions_in
from expel.agents.equipped import Equipped
from expel.agents.one_turn import chain_of_thought, choose
from expel.agents.own import OwnAgent
from expel.agents.react import ExamplesFor as ExamplesFor
from expel.agents.react import ReAct
from expel.agents.shell import PREFIX as SHELL
from expel.agents.shell import ShellAgent
from expel.agents.tool_calling import ToolCalling
from expel.agents.tools import Tool, by_name, toolbox
from expel.agents.writing import run_program, write_code, write_text
from expel.core.calling import takes_tools
from expel.core.errors import InputError
from expel.core.protocols import Agent
from expel.core.records import Task
from expel.core.text import digest
from expel.factories import models
from expel.factories.factory import Factory
from expel.factories.functions import resolve
from expel.factories.languages import LANGUAGES
from expel.journal.identity import identity_of
from expel.settings.options import RUN
from expel.settings.schema import ACTORS, STEPPING, Settings
from expel.skills.acting import Skilled

log = logging.getLogger(__name__)

PROGRAM_SECONDS = 3
_NOT_BOTH = "Give --tools or an --environment, not both."
_WITHOUT_TOOLS = "Your agent takes no tools, so %s. A Python function of (task, guidance, tools) would get them."


def actor_name(settings: Settings, tasks: Sequence[Task]) -> str | None:
    """Which built-in actor the settings come to. None for a user's own agent."""
    if settings.agent != "auto":
        return str(settings.agent) if settings.agent in ACTORS else None
    fits = {
        "react": settings.takes_steps,
        "code": settings.method == "self-tests" or "tests" in settings.evaluators,
        "program": settings.writes_programs,
        "choose": all(task.choices for task in tasks),
        "write": settings.method == "self-refine" and settings.aspects,
    }
    return next((name for name, holds in fits.items() if holds), "cot")


def drafter(factory: Factory, tasks: Sequence[Task], examples_for: ExamplesFor | None = None) -> Agent:
    """The agent without `revise`. It is chosen once, by all the command's tasks."""
    agent = factory.actor = factory.actor or _actor(factory, tasks)
    if not isinstance(agent, ReAct):
        return agent
    return Skilled(replace(agent, examples_for=examples_for), cache(factory.runner), factory.site)


def _actor(factory: Factory, tasks: Sequence[Task]) -> Agent:
    settings, prompts, name = factory.settings, factory.prompts, actor_name(factory.settings, tasks)
    if name is None:
        agent = _own_agent(settings)
        return OwnAgent(agent, factory.journal, factory.count_run, _equipped(agent, factory))
    _check(name, settings, tasks)
    model = factory.model(settings.model, "The built-in agent needs a model. Give --model, or your own --agent.")
    if name in ("react", "act"):
        world = factory.environment or toolbox(_tools(settings))
        return ReAct(model, prompts, world, settings.max_steps, settings.max_repeats, thinks=name == "react")
    if name == "tools":
        return ToolCalling(model, prompts, _tools(settings), settings.max_steps)
    if name == "program":
        return partial(run_program, model, prompts, factory.sandbox, settings.code_seconds or PROGRAM_SECONDS)
    if name == "code":
        return partial(write_code, model, prompts, LANGUAGES[settings.language])
    one_reply = {"cot": chain_of_thought, "choose": choose, "write": write_text}
    return partial(one_reply[name], model, prompts)


def _equipped(agent: Agent, factory: Factory) -> Agent | None:
    settings = factory.settings
    if not takes_tools(agent):
        _warn_of_no_tools(agent, settings)
        return None
    if (tools := _tools(settings)) and settings.environment:
        raise InputError(_NOT_BOTH)
    environment = factory.environment or toolbox(tools)
    actions = list(map(action_of, tools.values())) or actions_in(environment)
    equipped = Equipped(agent, environment, actions, settings.max_steps, settings.max_repeats)
    return Skilled(equipped, cache(factory.runner), factory.site)


def _warn_of_no_tools(agent: Agent, settings: Settings) -> None:
    """The check of the options does not load an agent that is given by its name, so it has let some through."""
    loaded, given = settings.model_copy(update={"agent": agent}), settings.model_dump(exclude_defaults=True)
    idle = [name for name, need in RUN.items() if need and need.holds(settings) and not need.holds(loaded)]
    if settings.plays:
        log.warning(_WITHOUT_TOOLS, "it cannot act in the environment, and must return Attempt(reward=) itself")
    for name in (name for name in ("tools", *idle) if name in given and not settings.plays):
        log.warning(_WITHOUT_TOOLS, f"--{name.replace('_', '-')} has no effect")


def briefing(factory: Factory, tasks: Sequence[Task]) -> str:
    """What an agent that takes steps is told beyond the user's instructions. Others return what they were told."""
    settings = factory.settings
    if not (tasks and agent_takes_steps(settings)):
        return ""
    place = factory.environment or toolbox(_tools(settings))
    tools = [f"- {name}: {manual}" for name, manual in place.tools.items()]
    return "\n".join(filter(None, [f"It has {settings.max_steps} actions for a task.", *tools, place.manual]))


def agent_takes_steps(settings: Settings) -> bool:
    """Like the property of the settings, but it also loads a user's agent to see whether that takes tools."""
    return settings.takes_steps if settings.agent in ACTORS else takes_tools(_own_agent(settings))


def agent_code(settings: Settings) -> str:
    """A digest of the user's code that acts."""
    if command := _shell_command(settings):
        named = [word.strip("\"'") for word in command.split()]
        return digest([(word, Path(word).stat().st_mtime_ns) for word in named if os.path.isfile(word)])  # noqa: PTH113
    own = [] if settings.agent in ACTORS else [_own_agent(settings)]
    return digest(list(map(identity_of, (*own, *(tool.function for tool in _tools(settings).values())))))


def _check(name: str, settings: Settings, tasks: Sequence[Task]) -> None:
    """An actor without steps may still answer the questions of a wiki suite, from what it knows."""
    needs_steps = settings.plays or settings.browses or (settings.environment and name == "tools")
    faults = {
        _NOT_BOTH: settings.tools and settings.environment,
        f"The agent {name} uses no tools. Use --agent react, or --agent tools.": settings.tools
        and name not in STEPPING,
        f"The agent {name} cannot act in an environment. Use react or act.": needs_steps and name not in STEPPING[:2],
        "The agent tools needs a model behind an API. With this one, use --agent react.": (
            name == "tools" and (callable(settings.model) or models.is_local(settings.model))
        ),
        "The agent choose needs tasks with choices. Give them with --choices.": (
            name == "choose" and not all(task.choices for task in tasks)
        ),
    }
    for message in filter(faults.get, faults):
        raise InputError(message)


def _own_agent(settings: Settings) -> Agent:
    if command := _shell_command(settings):
        return ShellAgent(command, settings.timeout)
    return resolve(settings.agent, "agent", ["task", "guidance"], [*ACTORS, f"{SHELL}COMMAND"])


def _tools(settings: Settings) -> dict[str, Tool]:
    return by_name(resolve(tool, "tool") for tool in settings.tools)


def _shell_command(settings: Settings) -> str:
    agent = settings.agent
    return agent.removeprefix(SHELL).strip() if isinstance(agent, str) and agent.startswith(SHELL) else ""
