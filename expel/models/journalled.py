"""Every call to a chat model goes through here, so that none is paid for twice, and none exceeds the budget."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from expel.core.chat import Reply, Request
from expel.core.errors import CutOff, TooLong, Truncated
from expel.core.protocols import Journal
from expel.journal import scope
from expel.messages.replies import without_reasoning
from expel.models.budget import Budget
from expel.models.prices import Price
from expel.models.shortening import shortened
from expel.redaction.redactor import MARK

log = logging.getLogger(__name__)

_SHORTENINGS = 8
_CUT = (
    "Some tasks or attempts were too long to show whole to the model that reviews them, so parts were cut. "
    "Errors and endings were kept first. The stored records are whole."
)
_SHORTENED = "Some prompts were too long for {}, and were shortened: first by their examples, then by cutting text."


@dataclass
class Journalled:
    """Replies come back without reasoning blocks, cut at the request's stop strings. The journal has them whole."""

    name: str
    ask: Callable[[Request], Awaitable[Reply]]
    journal: Journal
    budget: Budget
    price: Price | None
    sampling: Mapping[str, object]
    """The settings, besides the request, that shape a reply."""
    notes: dict[str, None]
    """For the command's report."""

    async def reply(self, request: Request) -> Reply:
        here = scope.current()
        key = here.key(self.name, self.sampling, request.model_dump())
        saved = self.journal.find(key)
        reply = Reply.model_validate_json(saved) if saved else None
        if reply is None or _was_redacted(reply):
            reply = await self._call(key, request)
        here.usage += reply.usage
        for note in (*[_CUT] * request.cut, *[_SHORTENED.format(self.name)] * reply.shortened):
            if note not in self.notes:
                self.notes[note] = None
                log.warning(note)
        text = without_reasoning(reply.text)
        for stop in request.stop:
            text = text.partition(stop)[0]
        return reply.replace(text=text.strip())

    async def _call(self, key: str, request: Request) -> Reply:
        """A void reply counts as spent, but is filed where it will not be found, so that a rerun asks again."""
        with self.budget.call():
            reply = await self._fitted(request)
            cost = self.price(reply.usage, reply.cache_write_tokens) if self.price else None
            reply = reply.replace(usage=reply.usage.replace(cost=cost))
            void = not reply.finished and not without_reasoning(reply.text)
            self.journal.write(f"void {key}" if void else key, self.name, reply, reply.usage)
            self.budget.spend(reply.usage)
        if void:
            raise CutOff(f"{self.name} was cut off before it answered. Raise --reply-tokens, or the server's limit.")
        return reply

    async def _fitted(self, request: Request, left: int = _SHORTENINGS) -> Reply:
        """A server that cuts in silence has its window set too small. No verdict may rest on text cut to fit that."""
        try:
            return await self.ask(request)
        except TooLong as error:
            shorter = shortened(request, cutting=not isinstance(error, Truncated))
            if not (left and request.may_shorten and shorter):
                raise
        return (await self._fitted(shorter, left - 1)).replace(shortened=True)


def _was_redacted(reply: Reply) -> bool:
    """Then it is not what the model said, and would lead to another action or verdict."""
    return MARK in without_reasoning(reply.text) or any(MARK in call.function.arguments for call in reply.tool_calls)
