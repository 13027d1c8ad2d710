"""A model as the evaluator."""

import re
from dataclasses import dataclass

from expel.core.chat import Message, Request
from expel.core.errors import ModelError, Undecided
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Task, Trajectory, Verdict
from expel.core.text import shorten

_TRANSCRIPT_TOKENS = 12_000
_TRIES = 2
_VERDICT = re.compile(r"^[\W_]*verdict[\W_]*(success|failure|unclear)[\W_]*$", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Judge:
    """Its reason becomes the feedback, unless it was shown the expected answer, which the reason might give away."""

    model: ChatModel
    prompts: Prompts
    rubric: str

    async def __call__(self, task: Task, attempt: Attempt) -> Verdict:
        transcript = shorten(
            Trajectory(id="", task=task, attempt=attempt, verdict=None).transcript(), _TRANSCRIPT_TOKENS
        )
        messages = (
            Message(role="system", content=self.prompts("judge_system", rubric=self.rubric)),
            Message(role="user", content=self.prompts("judge", transcript=transcript, expected=task.expected)),
        )
        for _ in range(_TRIES):
            reply = await self.model.reply(Request(messages=messages, enough_tokens=200))
            if lines := [line for line in _VERDICT.finditer(reply.text) if not line[0].lstrip().startswith(">")]:
                word, reason = lines[-1][1].lower(), _VERDICT.sub("", reply.text).strip()
                if word == "unclear":
                    raise Undecided(f"{self.model.name} could not tell whether it succeeded. Give it a --rubric.")
                feedback = reason if task.expected is None else ""
                return Verdict(success=word == "success", feedback=feedback, judge=self.model.name)
        raise ModelError(f"{self.model.name} gave no verdict line. Use a stronger --judge-model, or a new --seed.")
