"""Passes a request on to the model's server, and its reply back, changing no more than a proxy must."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TypeVar
from uuid import uuid4

import httpx2
from fastapi import FastAPI, HTTPException, Request
from starlette.responses import Response, StreamingResponse

from expel.commands.serving import Serving
from expel.io.http import refused_certificate

T = TypeVar("T")

_VIA = f"1.1 expel-{uuid4().hex[:8]}"
_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length", "expect"}
_NOT_FORWARDED = _ONE_HOP | {
    "host",
    "cookie",
    "origin",
    "accept-encoding",
    "proxy-authorization",
    "x-expel-token",
    "x-expel-scope",
    "x-expel-trajectory",
}
_NOT_RETURNED = _ONE_HOP | {"content-encoding", "date", "set-cookie"}


@asynccontextmanager
async def connected(app: FastAPI) -> AsyncIterator[None]:
    """How long to wait is the client's business. No cookie is kept, since callers share the connection pool."""
    async with httpx2.AsyncClient(
        timeout=httpx2.Timeout(None, connect=10),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    ) as app.state.upstream:
        yield


def check(request: Request) -> Serving:
    serving: Serving = request.app.state.experience._serving
    if not serving.upstream:
        raise HTTPException(400, "This server has no upstream. Start it with --base-url.")
    if _VIA in request.headers.get("via", ""):
        raise HTTPException(400, "The upstream is this very server. Start it with the provider's --base-url.")
    return serving


async def forward(
    request: Request, path: str, body: bytes | AsyncIterator[bytes], *more: tuple[str, str]
) -> httpx2.Response:
    """With `more` headers. The caller's key goes along. A caller who gave our token instead gets the server's key."""
    serving, client, headers = check(request), request.app.state.upstream, dict[str, str]()
    for name, value in (*request.headers.items(), ("via", _VIA), *more):
        if name not in _NOT_FORWARDED or (name == "content-length" and not isinstance(body, bytes)):
            headers[name] = f"{headers[name]},{value}" if name in headers else value
    if request.app.state.access.is_bearer(request):
        del headers["authorization"]
        headers |= {"authorization": f"Bearer {serving.api_key.strip()}"} if serving.api_key else {}
    if request.app.state.access.is_token(headers.get("x-api-key", "")):  # As Anthropic's clients send it.
        del headers["x-api-key"]
        headers |= {"x-api-key": serving.api_key.strip()} if serving.api_key else {}
    address, _, own_query = str(serving.upstream).partition("?")
    query = "&".join(filter(None, [own_query, request.scope["query_string"].decode("latin-1")]))
    url = f"{address.rstrip('/')}/{path}{'?' * bool(query)}{query}"
    raw_headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]
    try:
        response: httpx2.Response = await client.send(
            client.build_request(request.method, url, headers=raw_headers, content=body), stream=True
        )
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        unreachable = f"The upstream could not be reached ({type(error).__name__})."
        raise HTTPException(502, refused_certificate(error, "the upstream") or unreachable) from error
    return response


async def while_wanted(request: Request, work: Awaitable[T]) -> T:
    """Gives up when the client does, so that its retry finds the conversation as it left it."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(499, "The client has left.")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def read(upstream: httpx2.Response) -> bytes:
    try:
        return await upstream.aread()
    except httpx2.HTTPError as error:
        raise HTTPException(502, "The upstream's reply broke off.") from error
    finally:
        await upstream.aclose()


def relayed(upstream: httpx2.Response) -> Response:
    """Piece by piece, since it may be a stream of events or a large file."""

    async def pieces() -> AsyncIterator[bytes]:
        try:
            async for piece in upstream.aiter_bytes():
                yield piece
        finally:
            await asyncio.shield(upstream.aclose())

    headers = dict(returned(upstream))
    if "content-length" in upstream.headers and "content-encoding" not in upstream.headers:
        headers["content-length"] = upstream.headers["content-length"]
    return StreamingResponse(pieces(), upstream.status_code, headers)


def returned(upstream: httpx2.Response) -> Mapping[str, str]:
    pairs = ((name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in upstream.headers.raw)
    return {name: value for name, value in pairs if name not in _NOT_RETURNED}
