"""Actors whose whole reply is the work: a text, a piece of code, or a program that computes the answer."""

from dataclasses import dataclass

from expel.agents.conversation import Replay, opening
from expel.core.chat import Message, Reply, Request
from expel.core.guidance import Guidance
from expel.core.programs import Sandbox, as_action, code_in, code_of_action
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Step, Task


@dataclass(frozen=True)
class Write:
    model: ChatModel
    prompts: Prompts

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        reply = await _ask(self.model, self.prompts, "write", task, guidance, _as_text)
        return Attempt(answer=reply.text or None)


@dataclass(frozen=True)
class Code:
    """The answer is Python."""

    model: ChatModel
    prompts: Prompts

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        reply = await _ask(self.model, self.prompts, "code", task, guidance, _as_code)
        return Attempt(answer=code_in(reply.text) or None)


@dataclass(frozen=True)
class Program:
    """Program of thought: the answer is what the model's program computes."""

    model: ChatModel
    prompts: Prompts
    sandbox: Sandbox
    seconds: float

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        code = code_in((await _ask(self.model, self.prompts, "program", task, guidance, _as_code)).text)
        ran = await self.sandbox(code, seconds=self.seconds)
        return Attempt(answer=ran.result, steps=(Step(action=as_action(code), observation=str(ran)),))


async def _ask(
    model: ChatModel, prompts: Prompts, template: str, task: Task, guidance: Guidance, replay: Replay
) -> Reply:
    system = prompts(template, task=task, guidance=guidance)
    return await model.reply(Request(messages=tuple(opening(prompts, system, task, guidance, replay))))


def _as_text(example: Attempt) -> list[Message]:
    return [Message(role="assistant", content=str(example))]


def _as_code(example: Attempt) -> list[Message]:
    programs = filter(None, (code_of_action(step.action) for step in reversed(example.steps)))
    return [Message(role="assistant", content=f"```python\n{next(programs, code_in(str(example)))}\n```")]
