"""Guidance for LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

from expel.core.guidance import Guidance
from expel.integrations.langgraph import with_guidance

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]


class GuidanceMiddleware(AgentMiddleware[Any, Any]):
    """Adds the guidance to each model request: `create_agent(..., middleware=[GuidanceMiddleware(guidance)])`."""

    def __init__(self, guidance: Guidance) -> None:
        self.guidance = guidance

    def wrap_model_call(self, request: _Request, handler: Callable[[_Request], _Response]) -> _Response:
        return handler(self._guided(request))

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> _Response:
        return await handler(self._guided(request))

    def _guided(self, request: _Request) -> _Request:
        sent = with_guidance([*filter(None, [request.system_message]), *request.messages], self.guidance)
        if sent and isinstance(sent[0], SystemMessage):
            return request.override(system_message=sent[0], messages=sent[1:])
        return request.override(messages=sent)
