"""ReAct: think, call one tool, read the result, and again until `Finish`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from expel.agents.conversation import all_turns, opening, turns
from expel.agents.replies import Turn, parse_answer, parse_turn
from expel.core.calling import call
from expel.core.chat import Request
from expel.core.errors import ExpelError, describe
from expel.core.guidance import Guidance
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Step, Task

_FREE_THOUGHTS = 2


@dataclass(frozen=True)
class ReAct:
    """A tool, sync or async, takes text and returns text, and its docstring tells the model what it is for.

    A tool's `ValueError` becomes the observation. Any other exception means that the system is broken.
    """

    model: ChatModel
    prompts: Prompts
    tools: Mapping[str, Callable[[str], Any]]
    max_steps: int = 7

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        manual = {name: inspect.getdoc(tool) or "" for name, tool in self.tools.items()}
        system = self.prompts("react", task=task, guidance=guidance, tools=manual, max_steps=self.max_steps)
        messages = opening(self.prompts, system, task, guidance, all_turns)
        parse = parse_turn if self.tools else parse_answer
        steps: list[Step] = []
        actions = thoughts_in_a_row = 0
        while actions < self.max_steps:
            request = Request(messages=(*messages, *turns(steps)), stop=("\nObservation:",), enough_tokens=256)
            turn = parse((await self.model.reply(request)).text)
            if turn.finishes:
                return Attempt(answer=turn.argument, steps=(*steps, Step(thought=turn.thought, action=turn.action)))
            thoughts_in_a_row = 0 if turn.tool or turn.problem else thoughts_in_a_row + 1
            if turn.thought and 0 < thoughts_in_a_row <= _FREE_THOUGHTS:
                observation = "Noted. Now give an action."
            else:
                observation = await self._perform(turn)
                actions += 1
            steps.append(Step(thought=turn.thought, action=turn.action, observation=observation))
        return Attempt(steps=tuple(steps))

    async def _perform(self, turn: Turn) -> str:
        tool = {name.lower(): tool for name, tool in self.tools.items()}.get((turn.tool or "").lower())
        if tool is None:
            problem = turn.problem or (f"There is no tool {turn.tool}." if turn.tool else "No action was given.")
            return f"Invalid action. {problem} Use one of: {', '.join([*self.tools, 'Finish'])}."
        try:
            return str(await call(tool, turn.argument))
        except ValueError as error:
            return f"Error: {error}"
        except Exception as error:
            raise ExpelError(
                f"{turn.action:.80} raised {describe(error)}. "
                "If the argument was at fault, have the tool raise ValueError, which goes back to the model."
            ) from error
