"""The verified learner's writer: one operation for a group of like failures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from expel.core.chat import ask, dialogue
from expel.core.choices import find_choice
from expel.core.insights import Insight
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Trajectory
from expel.core.text import cut, shorten
from expel.core.transcripts import briefings, shortened
from expel.insights.proposals import WRITES, Proposal, declines, operation_schema, parse
from expel.insights.similarity import Relation

_PROMPT_TOKENS = 8000
_RULE_TOKENS = 150
Judgement = Literal[Relation, "different"]
_JUDGEMENTS: tuple[Judgement, ...] = ("duplicate", "conflict", "different")


@dataclass(frozen=True)
class RuleWriter:
    model: ChatModel
    prompts: Prompts
    solutions: Mapping[str, Trajectory]
    """By a task's key, a success on it: its label, or what a retry found."""

    async def propose(
        self,
        failures: Sequence[Trajectory],
        listed: Sequence[Insight],
        rejected: Sequence[tuple[str, str]] = (),
        broken: Sequence[Trajectory] = (),
    ) -> list[Proposal] | None:
        """None if the reply is unusable.

        `rejected` has earlier texts, each with the reason. `broken` has the tasks that the last of them broke.
        """
        tokens = _PROMPT_TOKENS // (len(failures) + len(broken))
        shown = [*failures, *broken]
        cases = [told + self._case(t, tokens) for told, t in zip(briefings(shown, _PROMPT_TOKENS), shown, strict=True)]
        request = ask(
            self.prompts("rule_system", insights=listed, choosing=bool(failures[0].task.choices)),
            self.prompts("rule", rejected=rejected, failures=cases[: len(failures)], broken=cases[len(failures) :]),
            tokens=_RULE_TOKENS,
        )
        choices = {self._right_choice(failure) for failure in failures}
        then = [] if None in choices else [f"answer {choice}" for choice in sorted(map(str, choices))]
        reply = await self.model.reply(request.replace(reply_schema=operation_schema(WRITES, len(listed), then)))
        proposals = parse(reply.text)
        usable = reply.finished and (proposals or declines(reply.text))
        return [proposal for proposal in proposals if proposal.verb != "UPVOTE"] if usable else None

    async def relation(self, one: str, other: str) -> Judgement | None:
        """A model can tell a paraphrase from a contradiction, and embeddings cannot. None if its reply is unclear."""
        request = dialogue(self.prompts("relation", one=one, other=other)).replace(choices=list(_JUDGEMENTS))
        reply = (await self.model.reply(request)).text.lower()
        named = [word for word in _JUDGEMENTS if word in reply]
        return named[0] if len(named) == 1 and len(reply) < 40 else None

    def _right_choice(self, failure: Trajectory) -> str | None:
        solution = self.solutions.get(failure.task.key)
        return find_choice(solution.answer, failure.task.choices) if solution else None

    def _case(self, failure: Trajectory, tokens: int) -> str:
        solution, feedback = self.solutions.get(failure.task.key), failure.verdict and failure.verdict.feedback
        lines = [shortened(failure, tokens * 2 // 3).replace("\nAnswer: ", "\nWrong answer: ")]
        lines += [f"Feedback: {cut(feedback, tokens)}"] if feedback else []
        if solution and any(step.observation for step in solution.steps):
            work = shortened(solution.replace(task=solution.task.replace(instruction="")), tokens // 3)
            lines += ["An attempt that succeeded:", work]
        elif solution:
            lines += [f"Right answer: {shorten(str(solution.attempt), tokens // 3)}"]
        return "\n".join(lines)
