"""A user's function as a chat model."""

from collections.abc import Callable
from typing import Any

from expel.core.calling import call
from expel.core.chat import Reply, Request, estimate_usage
from expel.core.errors import ModelError


async def function_reply(name: str, function: Callable[..., Any], request: Request) -> Reply:
    """The function, sync or async, takes a list of `{role, content}` and returns text."""
    text = await call(function, [message.as_sent() for message in request.messages])
    if not isinstance(text, str):
        raise ModelError(f"The model {name} must return text, not {type(text).__name__}.")
    return Reply(text=text, usage=estimate_usage(request, text))
