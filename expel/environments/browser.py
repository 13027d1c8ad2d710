"""A website in Chromium, which can reach no origin but those that it is given."""

import asyncio
import base64
import re
import shutil
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin, urlsplit

from playwright import async_api as playwright

from expel.core.environments import Observation
from expel.core.errors import ExpelError, InputError, Stop
from expel.core.records import Task
from expel.core.text import cut

_SELECTORS = {"get_by_role", "get_by_label", "get_by_text", "get_by_placeholder", "locator", "filter", "nth"}
_ON_ELEMENTS = {"click", "fill", "check", "uncheck", "select_option", "press", "hover"}
_READING = {"inner_text", "all_inner_texts", "input_value", "get_attribute", "is_visible", "is_checked", "count"}
_ON_THE_PAGE = {"go_back", "title"}
_TREE_CHARACTERS = 14_000
_ACTION_MILLISECONDS, _LOADING_MILLISECONDS = 5_000, 30_000
_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_CONTROL = re.compile(r'^( *- (textbox|searchbox|spinbutton|combobox|checkbox|radio|button))\b( ")?', re.MULTILINE)
_NEVER_FOUND = re.compile(r"Timeout \d+ms exceeded\.\s*Call log:\s*- waiting for ((?:get_by|locator).*)\s*\Z")
_LOOK_AGAIN = "Use a role and a name exactly as the tree shows them."
_OUTAGES = ("net::ERR_CONNECTION_", "net::ERR_EMPTY_RESPONSE", "net::ERR_NAME_NOT_RESOLVED")
_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nThis origin is not allowed."


def origin_of(url: str) -> str:
    """With its port, always."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or set(parts.netloc) & set("*;, "):
        raise ValueError(f"{url!r:.80} is no http or https address")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


class Browser:
    """Every other request goes to a proxy of ours that refuses it. That also holds for redirects and sockets."""

    rewards = False

    def __init__(self, home: str, origins: Sequence[str], *, screenshots: bool) -> None:
        try:
            self.origins = {origin_of(url) for url in (home, *origins)}
        except ValueError as error:
            raise InputError(f"{error}.") from error
        self.home, self.screenshots, self.latest_image = home, screenshots, ""
        self._chromium: playwright.Browser | None = None
        self._starting, self._opened = asyncio.Lock(), AsyncExitStack()

    @asynccontextmanager
    async def open(self, task: Task, path: str = "") -> AsyncIterator["BrowserTab"]:
        context = await (await self._started()).new_context(accept_downloads=False)
        try:
            context.set_default_timeout(_ACTION_MILLISECONDS)
            context.set_default_navigation_timeout(_LOADING_MILLISECONDS)
            tab = BrowserTab(await context.new_page(), self)
            tab.page.on("requestfailed", tab.note_failure)
            try:
                await tab.page.goto(self.home + path)
            except playwright.Error as error:
                raise Stop(f"Cannot open {self.home}{path}: {error.message.splitlines()[0]}") from error
            yield tab
        finally:
            with suppress(playwright.Error):
                await context.close()

    async def close(self) -> None:
        await self._opened.aclose()

    async def _started(self) -> playwright.Browser:
        async with self._starting:
            if self._chromium is None:
                proxy = await asyncio.start_server(_refuse, "127.0.0.1", 0)
                self._opened.callback(proxy.close)
                routing = [f"--proxy-server=127.0.0.1:{proxy.sockets[0].getsockname()[1]}"]
                sockets = (origin.replace("http", "ws", 1) for origin in self.origins)
                routing += [f"--proxy-bypass-list={';'.join(['<-loopback>', *self.origins, *sockets])}"]
                driver = await self._opened.enter_async_context(playwright.async_playwright())
                installed = next(
                    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
                )
                try:
                    self._chromium = await driver.chromium.launch(executable_path=installed, args=[*_FLAGS, *routing])
                except playwright.Error as error:
                    raise Stop("Chromium did not start. Install it, or run: playwright install chromium") from error
                self._opened.push_async_callback(self._chromium.close)
            return self._chromium


def _numbered(tree: str) -> str:
    """Shows how to find each control that has no name. Text beside a control looks like its name, but is none."""
    seen = Counter[str]()

    def numbered(control: re.Match[str]) -> str:
        seen[control[2]] += 1
        found = f'get_by_role("{control[2]}").nth({seen[control[2]] - 1})'
        return control[0] if control[3] else f"{control[1]} (no name, so {found})"

    return _CONTROL.sub(numbered, tree)


async def _refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        await reader.read(2**16)
        writer.write(_REFUSAL)
        await writer.drain()
    writer.close()


@dataclass(frozen=True)
class BrowserTab:
    page: playwright.Page
    site: Browser
    outages: list[str] = field(default_factory=list)

    def note_failure(self, request: playwright.Request) -> None:
        """A page of the site that does not answer is the site's fault, and not that of the action that led there."""
        is_page = request.is_navigation_request() and request.frame is self.page.main_frame
        if is_page and (request.failure or "").startswith(_OUTAGES):
            self.outages.append(f"The site did not answer at {request.url}: {request.failure}.")

    @property
    def address(self) -> str:
        """On the site itself only the path, so that a skill outlasts a change of host or port."""
        own = urljoin(self.site.home, "/")
        return self.page.url[len(own) - 1 :] if self.page.url.startswith(own) else self.page.url

    async def look(self, part: str = "body") -> Observation:
        try:
            await self.page.wait_for_load_state(timeout=_LOADING_MILLISECONDS)
            tree = await self.page.locator(part).aria_snapshot() if await self.page.locator(part).count() else ""
            picture = await self.page.screenshot(type="jpeg") if self.site.screenshots else b""
        except playwright.Error as error:
            raise ExpelError(f"The browser failed: {error.message.splitlines()[0]}") from error
        if self.outages:
            raise ExpelError(self.outages[0])
        self.site.latest_image = image = (
            f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}" if picture else ""
        )
        return Observation(f"URL: {self.address}\n{cut(_numbered(tree), _TREE_CHARACTERS)}", image=image)

    async def perform(self, chain: Sequence[Any], action: str, arguments: Sequence[Any]) -> Any:
        try:
            return await self._perform(chain, action, arguments)
        except playwright.Error as error:
            if self.page.is_closed():
                raise ExpelError("The browser has closed.") from error
            if missing := _NEVER_FOUND.search(error.message):  # A model reads a timeout as a reason to wait longer.
                raise ValueError(f"No element matches {missing[1]:.300}. {_LOOK_AGAIN}") from error
            raise ValueError(cut(error.message.strip(), 600)) from error
        except (TypeError, AttributeError, AssertionError) as error:
            raise ValueError(f"{action} cannot take these arguments.") from error

    async def _perform(self, chain: Sequence[Any], action: str, arguments: Sequence[Any]) -> Any:
        if action == "url":
            return self.address
        if action == "goto":
            if origin_of(target := urljoin(self.site.home, *arguments)) not in self.site.origins:
                raise ValueError(f"{target} is outside the site.")
            await self.page.goto(target)
            return None
        if action not in (_ON_ELEMENTS | _READING if chain else _ON_THE_PAGE):
            raise ValueError(f"There is no action {action}.")
        subject: Any = self.page
        for selector, given, named in chain:
            if selector not in _SELECTORS:
                raise ValueError(f"There is no selector {selector}.")
            subject = getattr(subject, selector)(*given, **named)
        if action == "select_option":  # By keyword, a text may be an option's value or its label.
            return await subject.select_option(value=arguments[0])
        result = await getattr(subject, action)(*arguments)
        if action in _ON_ELEMENTS:
            await self.page.wait_for_load_state(timeout=_LOADING_MILLISECONDS)
        return result if action in _READING or action == "title" else None
