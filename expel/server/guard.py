"""Who may reach the pages: the Host and Origin checks, and the token."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from starlette.requests import Request

from expel.core.errors import InputError


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = None
    names: Sequence[str] = ()

    @classmethod
    def checked(cls, host: str, token: str | None, names: Sequence[str]) -> Self:
        if not (token := (token or "").strip()) and (names or not _is_loopback(host)):
            raise InputError(
                f"Others could reach the store at {names[0] if names else host!r}, so it needs a token. "
                "Set EXPEL_TOKEN to a long random secret."
            )
        return cls(host, token or None, [name.lower() for name in names])

    @property
    def cookie(self) -> tuple[str, str]:
        """Its name and value. Cookies know no ports, so the name keeps two servers on one machine apart."""
        proof = hashlib.sha256(f"expel {self.token}".encode()).hexdigest()
        return f"expel_{proof[:4]}", proof

    def refusal(self, request: Request) -> str | None:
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
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        return (
            self.token is None
            or _equal(request.cookies.get(name, ""), proof)
            or (scheme.lower() == "bearer" and self.is_token(bearer))
        )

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
