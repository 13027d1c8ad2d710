"""GET requests to a site that an environment rests on."""

import asyncio
from collections.abc import Mapping

import httpx2

from expel.core.errors import ExpelError, Stop
from expel.io.http import refused_certificate, user_agent

_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 600
_AT_ONCE = 4


class Site:
    """A failure that may pass is tried again, but not for ever. It never reaches the actor as an observation."""

    def __init__(self, url: str, *, timeout: float, retries: int, contact: str = "") -> None:
        self.url, self._retries = url.rstrip("/"), retries
        self._client = httpx2.AsyncClient(headers=user_agent(contact), timeout=timeout, follow_redirects=True)
        self._semaphore = asyncio.Semaphore(_AT_ONCE)

    async def get(self, path: str = "", query: Mapping[str, str | int] | None = None) -> httpx2.Response:
        host = httpx2.URL(self.url).netloc.decode()
        for failures in range(self._retries + 1):
            wait, error = min(0.5 * 2**failures, _LONGEST_BACKOFF), ExpelError()
            try:
                async with self._semaphore:
                    response = await self._client.get(self.url + path, params=query)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as failure:
                if refused := refused_certificate(failure, host):
                    raise Stop(refused) from failure
                error = Stop(f"Could not connect to {host}. Is it running, and is the address right?")
            except httpx2.HTTPError as broken:
                error = ExpelError(f"{host} gave no whole reply ({type(broken).__name__}).")
            else:
                if response.is_success:
                    return response
                error = ExpelError(f"{host} answered HTTP {response.status_code}.")
                if response.status_code != 429 and response.status_code < 500:
                    break
                asked = response.headers.get("retry-after", "")
                wait = int(asked) if asked.isdecimal() else wait
                if wait > _LONGEST_WAIT:
                    raise Stop(f"{host} asks for a wait of {wait} s. Wikipedia throttles less if you give --contact.")
            await asyncio.sleep(wait if failures < self._retries else 0)
        raise error

    async def close(self) -> None:
        await self._client.aclose()
