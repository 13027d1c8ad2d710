"""Asks a model until its reply can be used, and tells it each time what was wrong."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from expel.core.chat import Message, Request
from expel.core.errors import InputError
from expel.core.protocols import ChatModel
from expel.core.records import Verdict
from expel.core.text import one_line, verdict_in

T = TypeVar("T")

TRIES = 5


async def until_usable(
    model: ChatModel, request: Request, read: Callable[[str], Awaitable[T]] | Callable[[str], T], tries: int = TRIES
) -> T:
    """`read` raises `InputError` on a reply that will not do. After the last try, so does this."""
    asked, problem = request, InputError()
    for _ in range(tries):
        reply = await model.reply(asked)
        try:
            result = read(reply.text)
            return await result if inspect.isawaitable(result) else result
        except InputError as error:
            problem = error
        again = Message(role="user", content=f"That cannot be used. {problem}\nReply again, in full.")
        asked = request.replace(
            messages=(*request.messages, Message(role="assistant", content=reply.text or "."), again)
        )
    raise problem


def field_in(reply: str, label: str) -> str:
    """From the last line `Label: text`."""
    lines = re.findall(rf"^[^\w>\n]*{label}[*_ ]*:[*_ ]*(.*)$", reply, re.IGNORECASE | re.MULTILINE)
    if not lines or not (text := one_line(lines[-1]).strip("`* ")) or re.fullmatch(r"<.*>", text):
        raise InputError(f'It needs a line that starts with "{label}:".')
    return text


async def judged(model: ChatModel, request: Request) -> Verdict:
    """A judge that gives no verdict has not confirmed a success, and nothing is stored on its word."""

    def read(reply: str) -> Verdict:
        word, critique = verdict_in(reply, "success", "failure")
        if word is None:
            raise InputError('It must end with the line "Verdict: success" or "Verdict: failure".')
        return Verdict(success=word == "success", feedback=critique, judge=model.name)

    try:
        return await until_usable(model, request, read)
    except InputError:
        return Verdict(success=False, feedback="The judge gave no verdict.", judge=model.name)
