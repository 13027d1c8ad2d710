"""A proxy for OpenAI's and Anthropic's APIs. It adds guidance, records the conversation, and changes nothing else."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import httpx2
from fastapi import APIRouter, Depends, HTTPException, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Scope

from expel.core.calling import in_thread
from expel.core.errors import InputError, describe
from expel.experience import Experience
from expel.guidance.conversations import Conversations
from expel.guidance.exchanges import Exchange
from expel.io import limits
from expel.server import dialects, thinking, upstream
from expel.server.dialects import Body, Dialect
from expel.server.scoping import Scoped, for_a_program

log = logging.getLogger(__name__)

router = APIRouter(prefix="/v1", dependencies=[Depends(for_a_program)])

_RECALL_SECONDS = 20
_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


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
@router.get("/models/{name:path}")
@router.post("/embeddings")
@router.api_route("/{path:path}", methods=_METHODS, include_in_schema=False)
async def untouched(request: Request, experience: Scoped) -> Response:
    """Forwarded untouched, as is every other route below `/v1`."""
    path = _path_of(request.scope)
    if request.method == "POST" and path in dialects.BY_PATH:
        return await _guided_call(request, experience, dialects.BY_PATH[path])
    if any(part and not part.strip(".") for part in re.split(r"[/\\]", path)):  # It would leave the upstream's base.
        raise HTTPException(404)
    if path in thinking.PATHS:
        return upstream.relayed(await thinking.forward(request, path, await request.body()))
    as_written = request.scope["raw_path"].decode("latin-1").partition("/v1/")[2]
    has_body = not {"content-length", "transfer-encoding"}.isdisjoint(request.headers)
    return upstream.relayed(await upstream.forward(request, as_written, request.stream() if has_body else b""))


def passes_unread(scope: Scope) -> bool:
    """Whether a request's body is passed on piece by piece, so that it may have any size."""
    return scope["path"].startswith("/v1/") and _path_of(scope) not in (*dialects.BY_PATH, *thinking.PATHS)


def _path_of(scope: Scope) -> str:
    return str(scope["path"]).removeprefix("/v1/").rstrip("/")


@dataclass
class _Recorder:
    """No fault of ours keeps a reply from the caller, who has paid for it."""

    conversations: Conversations
    exchange: Exchange
    dialect: Dialect
    request: Body
    done: bool = False

    async def finish(self, read: Callable[[], Body]) -> bool:
        """Whether the conversation is stored."""

        def store() -> bool:
            reply = self.dialect.reply(body := read())
            self.done = True
            return self.conversations.finish(self.exchange, reply, dialects.names(self.request, body))

        return await _quietly(store)

    async def close(self, part: Callable[[], Body] | None = None) -> None:
        """`part` gives what came of a reply that broke off."""

        def abandon() -> None:
            body = part() if part else {}
            reply = self.dialect.reply(body) if body else []
            self.conversations.abandon(self.exchange, reply, dialects.names({}, body))

        if not self.done:
            await _quietly(abandon)


async def _guided_call(request: Request, experience: Experience, dialect: Dialect) -> Response:
    upstream.check(request)
    conversations, raw = experience._serving.conversations, await request.body()
    body = limits.load_json(raw.decode(errors="replace"), "The request")
    if not isinstance(body, dict):
        raise InputError("The request must be a JSON object.")
    exchange = await _open(conversations, dialect, body, request.headers.get("x-expel-trajectory", ""))
    if exchange is None:
        return upstream.relayed(await upstream.forward(request, dialect.path, raw))
    if additions := exchange.additions():
        raw = json.dumps(dialect.guided(body, additions)).encode()

    recorder, streams = _Recorder(conversations, exchange, dialect, body), False
    try:
        reply = await upstream.while_wanted(request, thinking.forward(request, dialect.path, raw))
        if streams := reply.is_success and "text/event-stream" in reply.headers.get("content-type", ""):
            response: Response = StreamingResponse(_relay(reply, recorder), headers=upstream.returned(reply))
            stored = conversations.records
        else:
            content = await upstream.while_wanted(request, upstream.read(reply))
            response = Response(content, reply.status_code, upstream.returned(reply))
            stored = reply.is_success and await recorder.finish(lambda: json.loads(content))
        if stored:
            response.headers["X-Expel-Trajectory"] = exchange.trajectory
        return response
    finally:
        if not streams:
            await recorder.close()


async def _open(conversations: Conversations, dialect: Dialect, body: Body, hint: str) -> Exchange | None:
    """No fault of ours keeps a request from going through. If recall fails, it still has its earlier guidance."""
    if (exchange := await _tried(lambda: dialect.exchange(body))) is None:
        return None
    if (resumed := await _tried(lambda: conversations.resume(exchange, hint))) is None:
        return exchange
    guided = await _tried(lambda: conversations.guide(resumed)) or resumed
    return await _tried(lambda: conversations.note(guided)) or guided


async def _tried(step: Callable[[], Exchange | None]) -> Exchange | None:
    try:
        async with asyncio.timeout(_RECALL_SECONDS):
            return await in_thread(step)
    except Exception as error:
        log.warning("Recall failed, so a request may have gone through without guidance. %s", describe(error))
        return None


async def _relay(reply: httpx2.Response, recorder: _Recorder) -> AsyncIterator[bytes]:
    """The reply is stored before its last chunk is passed on, so that feedback can follow at once."""
    streamed = recorder.dialect.stream()

    async def close() -> None:
        if not streamed.finished:
            await recorder.close(streamed.whole)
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


async def _quietly(function: Callable[[], bool | None]) -> bool:
    try:
        return bool(await in_thread(function))
    except Exception as error:
        log.warning("A conversation was not recorded. %s", describe(error))
        return False
