"""One exchange through the proxy's own steps, without HTTP."""

from expel.server.dialects import CHAT


def converse(experience, question, answer):
    """Gives the id of the recorded conversation."""
    conversations = experience._serving.conversations
    exchange = CHAT.exchange({"messages": [{"role": "user", "content": question}]})
    exchange = conversations.note(conversations.guide(conversations.resume(exchange)))
    reply = CHAT.reply({"choices": [{"message": {"role": "assistant", "content": answer}}]})
    assert conversations.finish(exchange, reply)
    return exchange.trajectory
