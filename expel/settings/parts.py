"""The agent, evaluator, reflector and writer that the settings name, for the length of one command."""

import logging
import os
import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from expel.agents.one_turn import ChainOfThought, Choose
from expel.agents.own import OwnAgent
from expel.agents.react import ReAct
from expel.agents.shell import PREFIX as SHELL
from expel.agents.shell import ShellAgent
from expel.agents.tool_calling import ToolCalling
from expel.agents.tools import Tool, by_name
from expel.core.errors import InputError, Stop
from expel.core.guidance import Guidance
from expel.core.identity import file_source_of
from expel.core.protocols import Agent, ChatModel, Evaluator, Journal, Reflector, Writer
from expel.core.records import Task, Trajectory, Usage
from expel.core.text import digest
from expel.evaluators.judge import Judge
from expel.evaluators.match import exact_match, hinges_on_punctuation
from expel.learning.votes import Voting
from expel.learning.writers import FillInWriter, OpenWriter
from expel.models.budget import Budget
from expel.retry.reflexion import Reflexion
from expel.retry.trials import TrialLoop
from expel.runners.meter import Meter
from expel.settings import models
from expel.settings.functions import resolve
from expel.settings.prompts import load_prompts
from expel.settings.values import Part, Settings
from expel.tasks.examples import read_examples
from expel.tasks.files import TaskReader, TaskSource

log = logging.getLogger(__name__)

ACTORS = ("auto", "react", "tools", "cot", "choose")
EVALUATORS = ("exact", "judge")


def read_tasks(source: TaskSource, settings: Settings) -> list[Task]:
    """A sample keeps the order of the file, and a larger one holds every smaller one."""
    columns = {
        "id": settings.id_column,
        "instruction": settings.instruction_column,
        "expected": settings.expected_column,
    }
    tasks = TaskReader(columns, settings.choices).read(source)
    shuffled = random.Random(settings.seed).sample(range(len(tasks)), len(tasks))
    return [tasks[index] for index in sorted(shuffled[: settings.limit])]


def read_task(task: str | Task, settings: Settings) -> Task:
    return TaskReader({}, settings.choices).one(task)


def voting(settings: Settings) -> Voting:
    return Voting(settings.insight_cap, settings.constant_downvote, settings.review)


def actor_name(settings: Settings, tasks: Sequence[Task]) -> str | None:
    """Which built-in actor the settings come to. None for a user's own agent."""
    if settings.agent != "auto":
        return str(settings.agent) if settings.agent in ACTORS else None
    return "react" if settings.tools else "choose" if all(task.choices for task in tasks) else "cot"


class Parts:
    """Making a part checks its settings and calls nothing. All the models share one budget."""

    def __init__(self, settings: Settings, journal: Journal, meter: Meter) -> None:
        self.settings = settings
        self.meter = meter
        self._journal = journal
        self._budget = Budget(settings.max_calls, settings.max_tokens, settings.max_cost, meter.spend)
        self._prompts = load_prompts(settings.prompts, settings.instructions)
        self._models: dict[Part, ChatModel] = {}

    @property
    def spent(self) -> Usage:
        """Over all phases."""
        return self._budget.spent

    @cached_property
    def examples(self) -> list[Trajectory]:
        return read_examples(self.settings.examples) if self.settings.examples else []

    def trial_loop(self, tasks: Sequence[Task], *, max_trials: int) -> TrialLoop:
        reflector = self._reflector() if max_trials > 1 else None
        return TrialLoop(self.agent(tasks), self._evaluator(tasks), reflector, max_trials, self.settings.memory)

    def agent(self, tasks: Sequence[Task]) -> Agent:
        settings, name = self.settings, actor_name(self.settings, tasks)
        if name is None:
            return OwnAgent(self._own_agent(), self._journal)
        if settings.tools and name not in ("react", "tools"):
            raise InputError(f"The agent {name} uses no tools. Use --agent react, or --agent tools.")
        if name == "tools" and (callable(settings.model) or models.is_local(settings.model)):
            raise InputError("The agent tools needs a model behind an API. With this one, use --agent react.")
        if name == "choose" and not all(task.choices for task in tasks):
            raise InputError("The agent choose needs tasks with choices. Give them with --choices.")
        model = self._model(settings.model, "The built-in agent needs a model. Give --model, or your own --agent.")
        if name in ("react", "tools"):
            return (ReAct if name == "react" else ToolCalling)(model, self._prompts, self._tools(), settings.max_steps)
        return (Choose if name == "choose" else ChainOfThought)(model, self._prompts)

    def agent_code(self) -> str:
        """A digest of the user's files that act."""
        settings = self.settings
        if command := _shell_command(settings):
            named = [word.strip("\"'") for word in command.split()]
            return digest([(word, Path(word).stat().st_mtime_ns) for word in named if os.path.isfile(word)])  # noqa: PTH113
        own = [] if settings.agent in ACTORS else [self._own_agent()]
        return digest([file_source_of(function) for function in (*own, *(t.function for t in self._tools().values()))])

    def judge(self) -> Evaluator:
        """For recorded work, which seldom has an expected answer to match."""
        settings = self.settings
        if settings.evaluator not in EVALUATORS:
            return resolve(settings.evaluator, "evaluator", ["task", "attempt"], EVALUATORS)
        model = self._model(settings.judge_model or settings.model, "The judge needs a model. Give --judge-model.")
        return Judge(model, self._prompts, settings.rubric)

    def writer(self) -> Writer:
        settings = self.settings
        name = settings.insight_model or settings.model
        model = self._model(name, "Writing insights needs a model. Give --model or --insight-model.")
        writer = OpenWriter(model, self._prompts, voting(settings))
        fills_in = models.is_local(name) if settings.writer == "auto" else settings.writer == "fill-in"
        return FillInWriter(model, self._prompts, otherwise=writer) if fills_in else writer

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()

    def _evaluator(self, tasks: Sequence[Task]) -> Evaluator:
        if self.settings.evaluator != "exact":
            return self.judge()
        if unanswered := [task for task in tasks if task.expected is None]:
            raise InputError(
                f"Task {unanswered[0].id} ({unanswered[0].instruction!r:.50}) has no expected answer to match. "
                "Add one, pick its column with --expected-column, or give --evaluator judge or your own."
            )
        if risky := [task.expected for task in tasks if not task.choices and hinges_on_punctuation(str(task.expected))]:
            log.warning("Exact match ignores punctuation, even in %r. You may want your own --evaluator.", risky[0])
        return exact_match

    def _reflector(self) -> Reflector:
        """Without a model, the run stops only if a reflection is ever needed."""
        if model := self.settings.reflection_model or self.settings.model:
            return Reflexion(self._model(model), self._prompts)

        async def missing(failure: Trajectory, guidance: Guidance) -> str:
            raise Stop("A retry needs a model to reflect. Give --model, or --max-trials 1 for no retries.")

        return missing

    def _model(self, model: Part | None, if_missing: str = "") -> ChatModel:
        if not model:
            raise InputError(if_missing)
        if model not in self._models:
            self._models[model] = models.chat_model(model, self.settings, self._journal, self._budget)
        return self._models[model]

    def _own_agent(self) -> Agent:
        if command := _shell_command(self.settings):
            return ShellAgent(command, self.settings.timeout)
        return resolve(self.settings.agent, "agent", ["task", "guidance"], [*ACTORS, f"{SHELL}COMMAND"])

    def _tools(self) -> dict[str, Tool]:
        return by_name(resolve(tool, "tool") for tool in self.settings.tools)


def _shell_command(settings: Settings) -> str:
    agent = settings.agent
    return agent.removeprefix(SHELL).strip() if isinstance(agent, str) and agent.startswith(SHELL) else ""
