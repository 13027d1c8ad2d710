"""Asks a model until its reply can be used, and tells it each time what was wrong."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from expel.core.chat import Request
from expel.core.errors import InputError
from expel.core.protocols import ChatModel
from expel.core.records import Verdict
from expel.core.text import one_line
from expel.retry.reviewing import concluded

T = TypeVar("T")

TRIES = 5


async def until_usable(
    model: ChatModel,
    request: Request,
    read: Callable[[str], Awaitable[T]] | Callable[[str], T],
    tries: int = TRIES,
    *,
    open_ended: bool = False,
) -> T:
    """`read` raises `InputError` on a reply that will not do. After the last try, so does this.

    If what is wanted is `open_ended`, `read` cannot tell that its end is missing, so a cut-off reply is refused here.
    """
    asked, problem = request, InputError()
    for _ in range(tries):
        reply = await model.reply(asked)
        try:
            if open_ended and not reply.finished:
                raise InputError("It was cut off at the length limit. Write much less.")
            result = read(reply.text)
            return await result if inspect.isawaitable(result) else result
        except InputError as error:
            problem = error
        asked = request.continued(reply.text, f"That cannot be used. {problem}\nReply again, in full.")
    raise problem


def field_in(reply: str, label: str) -> str:
    """From the last line `Label: text`. The text may start below its label, unless another label stands there."""
    below = r"(?:\s*\n(?![^\w\n]*\w+[*_ ]*:[*_ ]*\w))?"
    lines = re.findall(rf"^[^\w>\n]*{label}[*_ ]*:[*_ ]*{below}(.*)$", reply, re.IGNORECASE | re.MULTILINE)
    if not lines or not (text := one_line(lines[-1]).strip("`* ")) or re.fullmatch(r"<.*>", text):
        raise InputError(f'It needs a line that starts with "{label}:".')
    return text


def object_in(reply: str, label: str) -> dict[str, Any]:
    """The JSON object after `Label:`, which may take several lines or stand in a code block."""
    start = re.search(rf"^[^\w>\n]*{label}[*_ ]*:[\s*_`]*(?:json\s*)?(?=\{{)", reply, re.IGNORECASE | re.MULTILINE)
    if start is None:
        raise InputError(f'It needs a line that starts with "{label}:", and a JSON object after that.')
    try:
        return dict(json.JSONDecoder().raw_decode(reply, start.end())[0])
    except (ValueError, RecursionError) as error:
        raise InputError(f"What follows {label} is not valid JSON.") from error


async def judged(model: ChatModel, request: Request) -> Verdict:
    """A judge that gives no verdict has not confirmed a success, and nothing is stored on its word."""
    word, critique = await concluded(model, request, (await model.reply(request)).text, "success", "failure")
    feedback = critique if word else "The judge gave no verdict."
    return Verdict(success=word == "success", feedback=feedback, judge=model.name)
