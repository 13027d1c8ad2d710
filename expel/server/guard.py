"""Who may reach the server: the Host and Origin checks, the token, and the limit of a request's size."""

import hashlib
import hmac
import ipaddress
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from expel.core.errors import InputError
from expel.io.limits import MEGABYTE, REQUEST_BYTES
from expel.server.proxy import passes_unread
from expel.server.rendering import bare_page, is_for_a_program, refusal
from expel.server.scoping import prefix_of, without_prefix

_TOO_LARGE = f"The request is over the limit of {REQUEST_BYTES // MEGABYTE} MB."
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # The Back button then shows the page as it is now.
}


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = None
    names: Sequence[str] = ()
    require_scope: bool = False

    @classmethod
    def checked(cls, host: str, token: str | None, names: Sequence[str], require_scope: bool = False) -> Self:
        if not (token := (token or "").strip()) and (names or not _is_loopback(host)):
            raise InputError(
                f"Others could reach the store at {names[0] if names else host!r}, so it needs a token. "
                "Set EXPEL_TOKEN to a long random secret."
            )
        return cls(host, token or None, [name.lower() for name in names], require_scope)

    @property
    def cookie(self) -> tuple[str, str]:
        """Its name and value. Cookies know no ports, so the name keeps two servers on one machine apart."""
        proof = hashlib.sha256(f"expel {self.token}".encode()).hexdigest()
        return f"expel_{proof[:4]}", proof

    def objection(self, request: Request) -> str | None:
        """Another site's page must reach nothing here, through a name of its own or through a visitor's browser."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_ours(host):
            return "This server does not go by that name. If it should, start it with --allow-host."
        foreign = origin is not None and origin.lower().partition("://")[2] != host.lower()
        by_others = request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if foreign or (by_others and request.method not in ("GET", "HEAD")):
            return "The request came from another site."
        return None

    def admits(self, request: Request) -> bool:
        name, proof = self.cookie
        return (
            self.token is None
            or _equal(request.cookies.get(name, ""), proof)
            or self.is_token(request.headers.get("x-expel-token", ""))
            or self.is_bearer(request)
            or self.is_token(request.headers.get("x-api-key", ""))
        )

    def is_bearer(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(bearer)

    def is_token(self, text: str) -> bool:
        return self.token is not None and _equal(text.strip(), self.token)

    def _is_ours(self, host: str) -> bool:
        """An address, unlike a name, cannot be pointed here by someone else."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        by_address = self.token is not None and _address(name) is not None
        return "@" not in host and (by_address or _is_loopback(name) or name in (self.host.lower(), *self.names))


@dataclass(frozen=True)
class Guard:
    """Stands before every route."""

    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        scope, received = without_prefix(scope), 0
        limit = math.inf if passes_unread(scope) else REQUEST_BYTES

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Message) -> None:
            for name, value in _HEADERS.items() if message["type"] == "http.response.start" else ():
                MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        return await (self._rejection(Request(scope), limit) or self.app)(scope, counted, with_headers)

    def _rejection(self, request: Request, limit: float) -> Response | None:
        path = request.scope["path"]
        if objection := self.access.objection(request):
            return refusal(request, 403, objection)
        if request.headers.get("upgrade", "").lower() == "websocket":  # On this status Codex turns to HTTP at once.
            return refusal(request, 426, "This server has no WebSocket. Use HTTP.")
        if int(request.headers.get("content-length") or 0) > limit:
            return refusal(request, 413, _TOO_LARGE)
        if path == "/login" or path.startswith("/static/") or self.access.admits(request):
            return None
        response = (
            refusal(request, 401, "Send this server's token, as the bearer token or in X-Expel-Token.")
            if is_for_a_program(request)
            else bare_page(
                "login", 401, back=prefix_of(request) + path if request.method == "GET" else "/", wrong=False
            )
        )
        response.headers["WWW-Authenticate"] = "Bearer"
        return response


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
