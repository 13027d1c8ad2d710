"""Guidance for a LangGraph node that calls a model."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage, SystemMessage

from expel.core.guidance import Guidance, with_note
from expel.messages.steps import notes_in


def with_guidance(messages: Sequence[AnyMessage], guidance: Guidance) -> list[AnyMessage]:
    """Return the messages to send: `model.invoke(with_guidance(state["messages"], guidance))`.

    The opening guidance joins the system message, and each step's follows its result. The state is left as it is.
    """
    sent = list(messages)
    for number, note in notes_in(sent, guidance).items():
        sent[number] = _extended(sent[number], note)
    if not (opening := str(guidance)):
        return sent
    if sent and isinstance(sent[0], SystemMessage):
        return sent if opening in sent[0].text else [_extended(sent[0], opening), *sent[1:]]
    return [SystemMessage(opening), *sent]


def _extended(message: AnyMessage, note: str) -> AnyMessage:
    old = message.content
    new = with_note(old, note) if isinstance(old, str) else [*old, {"type": "text", "text": note}]
    return message.model_copy(update={"content": new})
