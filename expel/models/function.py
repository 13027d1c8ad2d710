"""A user's function as a chat model."""

from collections.abc import Callable
from typing import Any

from expel.core.calling import call
from expel.core.chat import Reply, Request, estimate_usage
from expel.core.errors import ModelError


class FunctionModel:
    """The function, sync or async, takes a list of `{role, content}` and returns text."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self._function = function

    async def reply(self, request: Request) -> Reply:
        text = await call(self._function, [message.as_sent() for message in request.messages])
        if not isinstance(text, str):
            raise ModelError(f"The model {self.name} must return text, not {type(text).__name__}.")
        return Reply(text=text, usage=estimate_usage(request, text))

    async def close(self) -> None:
        """The function holds nothing of ours."""
