"""A proxy for OpenAI's and Anthropic's APIs. It adds guidance, records the conversation, and changes nothing else."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from urllib.parse import quote

import httpx2
from fastapi import APIRouter, Depends, HTTPException, Request
from starlette.responses import Response, StreamingResponse

from expel.core import limits
from expel.core.calling import in_thread
from expel.core.chat_logs import tools_of
from expel.core.errors import InputError, describe
from expel.core.message_formats import events
from expel.experience import Experience
from expel.learning.conversations import Conversations, Exchange
from expel.server import dialects, upstream
from expel.server.dialects import Body, Dialect
from expel.server.scoping import Scoped, for_a_program

log = logging.getLogger(__name__)

router = APIRouter(prefix="/v1", dependencies=[Depends(for_a_program)])

_RECALL_SECONDS = 20


@router.post("/chat/completions")
async def chat(request: Request, experience: Scoped) -> Response:
    """Forwards to the upstream with the guidance added. `X-Expel-Trajectory` in the reply is the id for feedback."""
    return await _guided_call(request, experience, dialects.CHAT)


@router.post("/responses")
async def responses(request: Request, experience: Scoped) -> Response:
    """The same for OpenAI's Responses API."""
    return await _guided_call(request, experience, dialects.RESPONSES)


@router.post("/messages")
async def messages(request: Request, experience: Scoped) -> Response:
    """The same for Anthropic's Messages API."""
    return await _guided_call(request, experience, dialects.MESSAGES)


@router.get("/models")
@router.post("/embeddings")
@router.post("/conversations")
@router.post("/messages/count_tokens")
async def untouched(request: Request) -> Response:
    """Forwarded untouched."""
    path = request.scope["path"].removeprefix("/v1/")
    return await upstream.whole(await upstream.forward(request, path, await request.body()))


@router.get("/models/{name:path}")
async def model(request: Request, name: str) -> Response:
    """Forwarded untouched."""
    if not name.strip("."):
        raise HTTPException(404)
    return await upstream.whole(await upstream.forward(request, f"models/{quote(name, safe='')}", b""))


@dataclass(frozen=True)
class _Recorder:
    """No fault of ours keeps a reply from the caller, who has paid for it."""

    conversations: Conversations
    exchange: Exchange
    dialect: Dialect
    request: Body

    async def finish(self, read: Callable[[], Body]) -> bool:
        """Whether the conversation is stored."""

        def store() -> None:
            said = events(self.dialect.reply(reply := read()))
            self.conversations.finish(self.exchange, said, dialects.names(self.request, reply))

        return self.conversations.records and await _quietly(store)

    async def abandon(self) -> None:
        await _quietly(lambda: self.conversations.abandon(self.exchange))


async def _guided_call(request: Request, experience: Experience, dialect: Dialect) -> Response:
    upstream.check(request)
    conversations, raw = experience._serving.conversations, await request.body()
    body = limits.load_json(raw.decode(errors="replace"), "The request")
    if not isinstance(body, dict):
        raise InputError("The request must be a JSON object.")
    exchange = await _open(conversations, dialect, body, request.headers.get("x-expel-trajectory", ""))
    if exchange is None:
        return await upstream.whole(await upstream.forward(request, dialect.path, raw))
    if guidance := str(exchange.guidance):
        raw = json.dumps(dialect.guided(body, guidance)).encode()

    recorder = _Recorder(conversations, exchange, dialect, body)
    response: Response | None = None
    try:
        reply = await upstream.while_wanted(request, upstream.forward(request, dialect.path, raw))
        if reply.is_success and "text/event-stream" in reply.headers.get("content-type", ""):
            response = StreamingResponse(_relay(reply, recorder), headers=upstream.returned(reply))
        else:
            whole = await upstream.while_wanted(request, upstream.whole(reply))
            if not (reply.is_success and await recorder.finish(lambda: json.loads(bytes(whole.body)))):
                return whole
            response = whole
        if conversations.records:
            response.headers["X-Expel-Trajectory"] = exchange.trajectory
        return response
    finally:
        if response is None:
            await recorder.abandon()


async def _open(conversations: Conversations, dialect: Dialect, body: Body, hint: str) -> Exchange | None:
    """None if the messages are for the upstream to refuse. No fault of ours keeps a request from going through."""
    listed = dialect.messages(body)
    if not (isinstance(listed, list) and listed and all(isinstance(message, dict) for message in listed)):
        return None
    exchange = Exchange(())
    try:
        user = body.get("user") or body.get("safety_identifier") or body.get("metadata")
        exchange = Exchange(events(listed), tools_of(body.get("tools")), user, dialects.follows(body))
        async with asyncio.timeout(_RECALL_SECONDS):
            return await in_thread(conversations.guide, exchange, hint)
    except Exception as error:
        log.warning("Recall failed, so a request went through without guidance. %s", describe(error))
        return exchange


async def _relay(reply: httpx2.Response, recorder: _Recorder) -> AsyncIterator[bytes]:
    """The reply is stored before its last chunk is passed on, so that feedback can follow at once."""
    streamed = recorder.dialect.stream()

    async def close() -> None:
        if not streamed.finished:
            await recorder.abandon()
        await reply.aclose()

    try:
        async for chunk in reply.aiter_bytes():
            if not streamed.finished:
                streamed.feed(chunk)
                if streamed.finished:
                    await recorder.finish(streamed.whole)
            yield chunk
    finally:
        await asyncio.shield(close())


async def _quietly(function: Callable[[], object]) -> bool:
    try:
        await in_thread(function)
    except Exception as error:
        log.warning("A conversation was not recorded. %s", describe(error))
        return False
    return True
