"""A model's review of a piece of work, which ends in a verdict: Self-Refine's, CRITIC's, and the skill methods'."""

import re

from expel.core.chat import CHOICE_FIELD, Request
from expel.core.protocols import ChatModel
from expel.core.records import Attempt
from expel.messages.replies import verdict_in


def shown(attempt: Attempt) -> str:
    """A bare answer goes without a label, which a reviewer would take for a part of the work."""
    return attempt.answer if attempt.answer and not attempt.steps else attempt.work()


async def concluded(model: ChatModel, request: Request, review: str, *words: str) -> tuple[str | None, str]:
    """The review's verdict, and its text without that line. If it has none, the model is asked once to choose one.

    Otherwise a review that praises the work and forgets its verdict would have the work rewritten.
    """
    word, text = verdict_in(review, *words)
    if word is None:
        asked = request.continued(review, f"Now give your verdict alone: {' or '.join(words)}.")
        said = (await model.reply(asked.replace(choices=words, enough_tokens=16))).text
        alone = re.sub(rf"\W|{CHOICE_FIELD}", "", said.lower())
        word = alone if alone in words else verdict_in(said, *words)[0]
    return word, text
