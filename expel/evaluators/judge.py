"""A model as the evaluator."""

from dataclasses import dataclass

from expel.core.chat import ask
from expel.core.errors import ModelError, Undecided
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Task, Trajectory, Verdict
from expel.core.text import verdict_in
from expel.core.transcripts import for_a_reader

_TRANSCRIPT_TOKENS = 12_000
_TRIES = 2


@dataclass(frozen=True)
class Judge:
    """Its reason becomes the feedback, unless it was shown the expected answer, which the reason might give away."""

    model: ChatModel
    prompts: Prompts
    rubric: str
    for_a_person: bool = False
    """Then it always gives its reason."""

    async def __call__(self, task: Task, attempt: Attempt) -> Verdict:
        transcript = for_a_reader(Trajectory(id="", task=task, attempt=attempt, verdict=None), _TRANSCRIPT_TOKENS)
        system = self.prompts("judge_system", rubric=self.rubric)
        request = ask(system, self.prompts("judge", transcript=transcript, expected=task.expected_text), tokens=200)
        for _ in range(_TRIES):
            reply = await self.model.reply(request)
            word, reason = verdict_in(reply.text, "success", "failure", "unclear")
            if word:
                if word == "unclear":
                    raise Undecided(f"{self.model.name} could not tell whether it succeeded. Give it a --rubric.")
                feedback = reason if task.expected is None or self.for_a_person else ""
                return Verdict(success=word == "success", feedback=feedback, judge=self.model.name)
        raise ModelError(f"{self.model.name} gave no verdict line. Use a stronger --judge-model, or a new --seed.")
