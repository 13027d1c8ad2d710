"""Reflexion's reflector: a short diagnosis and plan, in the first person."""

from dataclasses import dataclass

from expel.core.chat import Message, Request
from expel.core.guidance import Guidance
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Trajectory
from expel.core.text import shorten

_TRANSCRIPT_TOKENS = 12_000
_REFLECTION_TOKENS = 40


@dataclass(frozen=True)
class Reflexion:
    model: ChatModel
    prompts: Prompts

    async def __call__(self, failure: Trajectory, guidance: Guidance) -> str:
        transcript = shorten(failure.transcript(), _TRANSCRIPT_TOKENS)
        system = self.prompts("reflect_system", failure=failure)
        user = self.prompts("reflect", failure=failure, transcript=transcript, guidance=guidance)
        messages = (Message(role="system", content=system), Message(role="user", content=user))
        return (await self.model.reply(Request(messages=messages, enough_tokens=_REFLECTION_TOKENS))).text
