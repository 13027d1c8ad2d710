"""Reflexion's reflector: a short diagnosis and plan, in the first person."""

from collections.abc import Sequence
from dataclasses import dataclass

from expel.core.chat import ask
from expel.core.guidance import Guidance
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Trajectory
from expel.core.transcripts import for_a_reader

_TRANSCRIPT_TOKENS = 12_000
_REFLECTION_TOKENS = 40


@dataclass(frozen=True)
class Reflexion:
    model: ChatModel
    prompts: Prompts
    examples: Sequence[Trajectory] = ()
    """Failures on other tasks, each with a reflection."""

    async def __call__(self, failure: Trajectory, guidance: Guidance) -> str:
        shown = [text for example in self.examples for text in (self._case(example, Guidance()), example.reflection)]
        system = self.prompts("reflect_system", failure=failure)
        request = ask(system, *map(str, shown), self._case(failure, guidance), tokens=_REFLECTION_TOKENS)
        return (await self.model.reply(request)).text

    def _case(self, failure: Trajectory, guidance: Guidance) -> str:
        transcript = for_a_reader(failure, _TRANSCRIPT_TOKENS, drafts=True)
        return self.prompts("reflect", failure=failure, transcript=transcript, guidance=guidance)
