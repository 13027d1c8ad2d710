"""Guidance for Pydantic AI."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ModelMessage, ModelRequest, RunContext, ToolReturnPart, UserPromptPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext

from expel.core.guidance import Guidance, with_note
from expel.messages.steps import notes_in


@dataclass
class GuidanceCapability(AbstractCapability[Any]):
    """Adds the guidance to each model request: `Agent(..., capabilities=[GuidanceCapability(guidance)])`."""

    guidance: Guidance

    def get_instructions(self) -> str | None:
        return str(self.guidance) or None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = request_context.messages
        notes = notes_in(messages, self.guidance)
        return replace(request_context, messages=[_extended(one, notes.get(n)) for n, one in enumerate(messages)])


def _extended(message: ModelMessage, note: str | None) -> ModelMessage:
    if not (note and isinstance(message, ModelRequest)):
        return message
    last: Any = message.parts[-1]
    if type(last) in (ToolReturnPart, UserPromptPart) and isinstance(last.content, str):
        return replace(message, parts=[*message.parts[:-1], replace(last, content=with_note(last.content, note))])
    return replace(message, parts=[*message.parts, UserPromptPart(note)])
