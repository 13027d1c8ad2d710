"""Reflexion's reflector: a short diagnosis and plan, in the first person."""

from collections.abc import Sequence
from dataclasses import dataclass

from expel.core.chat import ask
from expel.core.guidance import Guidance
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Trajectory
from expel.messages.transcripts import reading

_REFLECTION_TOKENS = 40


@dataclass(frozen=True)
class Reflexion:
    model: ChatModel
    prompts: Prompts
    examples: Sequence[Trajectory] = ()
    """Failures on other tasks, each with a reflection."""

    async def __call__(self, failure: Trajectory, guidance: Guidance) -> str:
        shown = [text for one in self.examples for text in (self._case(one, Guidance())[0], one.reflection)]
        system = self.prompts("reflect_system", failure=failure)
        case, cut = self._case(failure, guidance)
        request = ask(system, *map(str, shown), case, tokens=_REFLECTION_TOKENS).replace(cut=cut)
        return (await self.model.reply(request)).text

    def _case(self, failure: Trajectory, guidance: Guidance) -> tuple[str, bool]:
        read = reading([failure], drafts=True)
        [shown], [transcript] = read.trajectories, read.transcripts
        return self.prompts("reflect", failure=shown, transcript=transcript, guidance=guidance), read.cut
