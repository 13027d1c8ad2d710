"""MiniWoB++: small web tasks that score themselves, served from the package miniwob on 127.0.0.1."""

import re
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from expel.core.environments import Observation
from expel.core.errors import InputError
from expel.core.records import Task
from expel.environments.browser import Browser, BrowserTab
from expel.io.extras import require_extra

_START = """seed => {
    Math.seedrandom(seed); core.EPISODE_MAX_TIME = 1e7; core.startEpisodeReal();
    const told = core.getUtterance();
    return told.utterance ?? told;  // Its other fields give the answer away.
}"""
_RESULT = "[window.WOB_DONE_GLOBAL ?? true, window.WOB_RAW_REWARD_GLOBAL ?? 0]"


class MiniWob:
    """A task's fields `page` and `seed` choose its episode. Without them it is `page` here, seeded by the task's id."""

    rewards = True

    def __init__(self, page: str, *, screenshots: bool) -> None:
        require_extra("web", "MiniWoB++", "miniwob")
        package = find_spec("miniwob")
        self._folder, self._page = Path(str(package and package.origin)).parent / "html", page
        if page:
            self._path_of(page)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=str(self._folder)))
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self._browser = Browser(f"http://127.0.0.1:{self._server.server_port}", (), screenshots=screenshots)

    @property
    def latest_image(self) -> str:
        return self._browser.latest_image

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator["_Episode"]:
        async with self._browser.open(task, self._path_of(str(task.metadata.get("page", self._page)))) as tab:
            yield _Episode(tab, await tab.page.evaluate(_START, str(task.metadata.get("seed", task.id))))

    async def close(self) -> None:
        await self._browser.close()
        self._server.shutdown()
        self._server.server_close()

    def _path_of(self, page: str) -> str:
        if not (re.fullmatch(r"[\w-]+", page) and (self._folder / "miniwob" / f"{page}.html").is_file()):
            raise InputError(f"MiniWoB++ has no page {page!r}. Name one as miniwob:login-user, or in a task's page.")
        return f"/miniwob/{page}.html"


@dataclass(frozen=True)
class _Episode:
    tab: BrowserTab
    instruction: str

    async def look(self) -> Observation:
        """Leaving the page ends the episode. A wrong answer scores -1 there, and 0 here."""
        done, reward = await self.tab.page.evaluate(_RESULT)
        if done:
            return Observation("The page has ended the task.", max(0.0, reward), done=True)
        seen = await self.tab.look("#area")
        return replace(seen, text=f"Wanted: {self.instruction}\n{seen.text.partition(chr(10))[2]}", reward=0.0)

    async def perform(self, chain: Sequence[Any], action: str, arguments: Sequence[Any]) -> Any:
        if action in ("goto", "go_back"):
            raise ValueError(f"The task has this one page, which is open. Leave out {action}.")
        if (await self.tab.page.evaluate(_RESULT))[0]:
            raise ValueError("The page has ended the task, and there is only one try.")
        return await self.tab.perform(chain, action, arguments)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        pass
