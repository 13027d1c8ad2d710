"""ReAct: think, call one tool, read the result, and again until `Finish`."""

from collections.abc import Mapping
from dataclasses import dataclass

from expel.agents.conversation import all_turns, opening, turns
from expel.agents.replies import Turn, parse_answer, parse_turn
from expel.agents.tools import Tool
from expel.core.chat import Request
from expel.core.guidance import Guidance
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Step, Task

_FREE_THOUGHTS = 2


@dataclass(frozen=True)
class ReAct:
    """Actions are written as text. A native tool call is taken as well."""

    model: ChatModel
    prompts: Prompts
    tools: Mapping[str, Tool]
    max_steps: int = 7

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        manual = {tool.name: tool.manual for tool in self.tools.values()}
        system = self.prompts("react", task=task, guidance=guidance, tools=manual, max_steps=self.max_steps)
        messages = opening(self.prompts, system, task, guidance, all_turns)
        parse = parse_turn if self.tools else parse_answer
        steps: list[Step] = []
        actions = thoughts_in_a_row = unparsable = 0
        while actions < self.max_steps:
            request = Request(messages=(*messages, *turns(steps)), stop=("\nObservation:",), enough_tokens=256)
            reply = await self.model.reply(request)
            native = [Turn(reply.text, call.function.name, call.function.arguments) for call in reply.tool_calls]
            turn = native[0] if native else parse(reply.text)
            if turn.finishes:
                steps.append(Step(thought=turn.thought, action=turn.action))
                return Attempt(answer=turn.argument, steps=tuple(steps), unparsable=unparsable)
            thoughts_in_a_row = 0 if turn.tool or turn.problem else thoughts_in_a_row + 1
            if turn.thought and 0 < thoughts_in_a_row <= _FREE_THOUGHTS:
                observation = "Noted. Now give an action."
            else:
                observation = await self._perform(turn)
                actions += 1
                unparsable += turn.tool is None
            steps.append(Step(thought=turn.thought, action=turn.action, observation=observation))
        return Attempt(steps=tuple(steps), unparsable=unparsable)

    async def _perform(self, turn: Turn) -> str:
        if tool := self.tools.get((turn.tool or "").lower()):
            return await tool(turn.argument)
        problem = turn.problem or (f"There is no tool {turn.tool}." if turn.tool else "No action was given.")
        return f"Invalid action. {problem} Use one of: {', '.join([*(t.name for t in self.tools.values()), 'Finish'])}."
