"""The short prompts that a small insight model can answer: one operation for a group of like failures."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from expel.core.chat import Reply, Request, ask, dialogue
from expel.core.choices import find_choice
from expel.core.insights import Insight, Trigger
from expel.core.protocols import Prompts
from expel.core.records import Trajectory
from expel.insights.proposals import WRITES, Proposal, declines, operation_schema, parse
from expel.insights.similarity import Relation
from expel.learners.cases import cases
from expel.learners.verified.moments import up_to

_RULE_TOKENS = 150
Judgement = Literal[Relation, "different"]
_JUDGEMENTS: tuple[Judgement, ...] = ("duplicate", "conflict", "different")


@dataclass(frozen=True)
class RuleWriter:
    reply: Callable[[Request], Awaitable[Reply]]
    prompts: Prompts
    solutions: Mapping[str, Trajectory]
    """By a task's key, a success on it: its label, or what a retry found."""
    briefing: str
    """What the agent was told."""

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
        texts, cut = cases([*failures, *broken], self.solutions)
        request = ask(
            self.prompts("rule_system", insights=listed, choosing=bool(failures[0].task.choices)),
            self.prompts("rule", rejected=rejected, failures=texts[: len(failures)], broken=texts[len(failures) :]),
            tokens=_RULE_TOKENS,
        ).replace(cut=cut)
        choices = {self._right_choice(failure) for failure in failures}
        then = [] if None in choices else [f"answer {choice}" for choice in sorted(map(str, choices))]
        return await self._proposals(request.replace(reply_schema=operation_schema(WRITES, len(listed), then)))

    async def next_step(
        self, trigger: Trigger, failures: Sequence[Trajectory], rejected: Sequence[tuple[str, str]]
    ) -> list[Proposal] | None:
        """What the agent must do where the trigger fires. None if the reply is unusable."""
        texts, cut = cases([up_to(trigger, trial) for trial in failures], {})
        request = ask(
            self.prompts("next_step_system", briefing=self.briefing),
            self.prompts("rule", rejected=rejected, failures=texts, broken=()),
            tokens=_RULE_TOKENS,
        ).replace(cut=cut, reply_schema=operation_schema(WRITES, 0))
        return (found := await self._proposals(request)) and [replace(one, trigger=trigger) for one in found]

    async def relation(self, one: str, other: str) -> Judgement | None:
        """A model can tell a paraphrase from a contradiction, and embeddings cannot. None if its reply is unclear."""
        request = dialogue(self.prompts("relation", one=one, other=other)).replace(choices=list(_JUDGEMENTS))
        reply = (await self.reply(request)).text.lower()
        named = [word for word in _JUDGEMENTS if word in reply]
        return named[0] if len(named) == 1 and len(reply) < 40 else None

    async def _proposals(self, request: Request) -> list[Proposal] | None:
        reply = await self.reply(request)
        proposals = parse(reply.text)
        usable = reply.finished and (proposals or declines(reply.text))
        return [proposal for proposal in proposals if proposal.verb != "UPVOTE"] if usable else None

    def _right_choice(self, failure: Trajectory) -> str | None:
        solution = self.solutions.get(failure.task.key)
        return find_choice(solution.answer, failure.task.choices) if solution else None
