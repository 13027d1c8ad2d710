"""A model as the evaluator."""

from dataclasses import dataclass

from expel.core.chat import ask
from expel.core.errors import ModelError, Undecided
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Task, Trajectory, Verdict
from expel.messages.replies import verdict_in
from expel.messages.transcripts import reading

TRIES = 2


@dataclass(frozen=True)
class Judge:
    """Its reason becomes the feedback, unless it was shown the expected answer, which the reason might give away."""

    model: ChatModel
    prompts: Prompts
    rubric: str
    for_a_person: bool = False
    """Then it always gives its reason."""

    async def __call__(self, task: Task, attempt: Attempt) -> Verdict:
        read = reading([Trajectory(id="", task=task, attempt=attempt, verdict=None)])
        system = self.prompts("judge_system", rubric=self.rubric)
        user = self.prompts("judge", transcript=read.transcripts[0], expected=task.expected_text)
        request = ask(system, user, tokens=200).replace(cut=read.cut)
        for _ in range(TRIES):
            reply = await self.model.reply(request)
            word, reason = verdict_in(reply.text, "success", "failure", "unclear")
            if word:
                if word == "unclear":
                    raise Undecided(f"{self.model.name} could not tell whether it succeeded. Give it a --rubric.")
                feedback = reason if task.expected is None or self.for_a_person else ""
                return Verdict(success=word == "success", feedback=feedback, judge=self.model.name)
        raise ModelError(f"{self.model.name} gave no verdict line. Use a stronger --judge-model, or a new --seed.")
