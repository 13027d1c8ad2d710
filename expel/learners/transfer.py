"""Transfer: one call rewrites the insights of one domain for another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from expel.core.chat import ask
from expel.core.errors import ModelError
from expel.core.insights import Insight, Revision
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Trajectory
from expel.core.reports import ExtractReport
from expel.core.text import one_line, plural
from expel.insights.log import InsightLog
from expel.insights.proposals import Proposal, declines, is_placeholder, list_items, parse
from expel.insights.similarity import content_words
from expel.insights.votes import DUPLICATE, Voting, judge
from expel.journal import scope
from expel.runners.concurrent import Runner

_TRIES = 3
_SHARED_WORDS = 2
"""With the old insights. That tells a paragraph of new ones from a refusal."""


@dataclass(frozen=True)
class Transfer:
    model: ChatModel
    prompts: Prompts
    log: InsightLog
    voting: Voting

    async def run(
        self, insights: Sequence[Insight], about: str, examples: Sequence[Trajectory], run: Runner
    ) -> ExtractReport:
        """`about` describes the source's tasks. What comes back meets the rules of any ADD, but for their number."""
        logged: list[Revision] = []

        async def rewrite(name: str) -> None:
            texts = await self._rewritten(insights, about, examples)
            additions, voting = [Proposal("ADD", text=t) for t in texts], replace(self.voting, at_most=len(texts))
            revision = self.log.revise(
                lambda state: judge(additions, (), state, voting),
                source="model",
                model=self.model.name,
                note=f"Transferred from {plural(len(insights), 'insight')} of another domain.",
            )
            logged.append(revision)

        outcome = await run(["the transfer"], rewrite)
        report = ExtractReport.of(logged, len(self.log.current()))
        merged = sum(operation.rejected == DUPLICATE for revision in logged for operation in revision.operations)
        return outcome.noted_in(report.replace(failed_batches=len(outcome.errors), merged=merged))

    async def _rewritten(self, insights: Sequence[Insight], about: str, examples: Sequence[Trajectory]) -> list[str]:
        """As ADD lines, as a list, or as one paragraph, which is what the paper got."""
        user = self.prompts("transfer", insights=insights, about=about, examples=examples)
        told = " ".join(insight.text for insight in insights)
        with scope.at("transfer"):
            for _ in range(_TRIES):
                reply = await self.model.reply(ask(self.prompts("transfer_system"), user))
                added = [proposal.text for proposal in parse(reply.text) if proposal.verb == "ADD"]
                if not added and declines(reply.text):
                    return []
                on_topic = len(content_words(reply.text) & content_words(told)) >= _SHARED_WORDS
                texts = list(map(one_line, added or list_items(reply.text) or [reply.text] * on_topic))
                if reply.finished and any(text and not is_placeholder(text) for text in texts):
                    return texts
        raise ModelError(f"No usable reply in {_TRIES} tries. Use a stronger --insight-model, or a new --seed.")
