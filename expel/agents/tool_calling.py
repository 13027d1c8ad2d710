"""An actor that calls its tools through the API's own tool calls."""

from collections.abc import Mapping
from dataclasses import dataclass

from expel.agents.replies import parse_answer
from expel.agents.tools import Tool
from expel.core.chat import Function, Message, Request, ToolCall
from expel.core.choices import find_choice
from expel.core.guidance import Guidance, with_note
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Step, Task


@dataclass(frozen=True)
class ToolCalling:
    """A reply without a call is the answer. A step is one reply, however many calls it holds."""

    model: ChatModel
    prompts: Prompts
    tools: Mapping[str, Tool]
    max_steps: int = 7

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        stable = Guidance(insights=guidance.insights, skills=guidance.skills, examples=guidance.examples)
        messages = [
            Message(role="system", content=self.prompts("tools", task=task, guidance=stable, max_steps=self.max_steps)),
            Message(role="user", content=self.prompts("task", task=task, guidance=guidance)),
        ]
        definitions = tuple(tool.definition for tool in self.tools.values())
        steps: list[Step] = []
        for number in range(self.max_steps):
            reply = await self.model.reply(Request(messages=tuple(messages), tools=definitions))
            thought, calls, turn = reply.text, reply.tool_calls, parse_answer(reply.text)
            if not calls and (turn.tool or "").lower() in self.tools:
                written = Function(
                    name=str(turn.tool), arguments=self.tools[str(turn.tool).lower()].as_json(turn.argument)
                )
                thought, calls = turn.thought, (ToolCall(id=f"call_{number}", function=written),)
            if not calls:
                answer = turn.argument if turn.finishes else reply.text
                answer = find_choice(answer, task.choices) or answer
                return Attempt(answer=answer if answer and reply.finished else None, steps=tuple(steps))
            messages.append(Message(role="assistant", content=thought, tool_calls=calls, reasoning=reply.reasoning))
            for place, call in enumerate(calls):
                name, arguments = call.function.name, call.function.arguments
                tool = self.tools.get(name.lower())
                result = await tool(arguments) if tool else f"Error: there is no tool {name}."
                messages.append(Message(role="tool", content=result, tool_call_id=call.id))
                steps.append(
                    Step(thought=thought, action=f"{name}[{arguments}]", observation=result, parallel=place > 0)
                )
                thought = ""
            if number + 1 < self.max_steps and (note := guidance.for_step(messages[2:])):
                messages[-1] = messages[-1].replace(content=with_note(result, note))
        return Attempt(steps=tuple(steps))
