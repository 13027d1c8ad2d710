"""Actors whose whole reply is the work: a text, a piece of code, or a program that computes the answer."""

from collections.abc import Callable
from functools import partial

from expel.agents.conversation import Replay, opening
from expel.core.chat import Message, Request
from expel.core.guidance import Guidance
from expel.core.programs import Language, Sandbox
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Step, Task
from expel.messages.code import as_action, code_in, code_of_action


async def write_text(model: ChatModel, prompts: Prompts, task: Task, guidance: Guidance) -> Attempt:
    return Attempt(answer=await _ask(model, prompts, "write", task, guidance, _as_text) or None)


async def write_code(model: ChatModel, prompts: Prompts, language: Language, task: Task, guidance: Guidance) -> Attempt:
    replay = partial(_fenced, language.name.lower(), language.code_in)
    reply = await _ask(model, partial(prompts, language=language.name), "code", task, guidance, replay)
    return Attempt(answer=language.code_in(reply) or None)


async def run_program(
    model: ChatModel, prompts: Prompts, sandbox: Sandbox, seconds: float, task: Task, guidance: Guidance
) -> Attempt:
    """Program of thought: the answer is what the model's program computes."""
    code = code_in(await _ask(model, prompts, "program", task, guidance, partial(_fenced, "python", code_in)))
    ran = await sandbox(code, seconds=seconds)
    return Attempt(answer=ran.result, steps=(Step(action=as_action(code), observation=str(ran)),))


async def _ask(
    model: ChatModel, prompts: Prompts, template: str, task: Task, guidance: Guidance, replay: Replay
) -> str:
    system = prompts(template, task=task, guidance=guidance)
    return (await model.reply(Request(messages=tuple(opening(prompts, system, task, guidance, replay))))).text


def _as_text(example: Attempt) -> list[Message]:
    return [Message(role="assistant", content=str(example))]


def _fenced(tag: str, code_of: Callable[[str], str], example: Attempt) -> list[Message]:
    """The last program that the example ran, or else the code of its answer."""
    programs = filter(None, (code_of_action(step.action) for step in reversed(example.steps)))
    return [Message(role="assistant", content=f"```{tag}\n{next(programs, code_of(str(example)))}\n```")]
