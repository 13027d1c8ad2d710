"""The models, environment and sandbox of one command. Each is made once, when it is first needed."""

import logging
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expel.core.environments import Corpus, Environment, Website
from expel.core.errors import InputError
from expel.core.programs import Interpreter, Sandbox
from expel.core.protocols import Agent, ChatModel, Journal
from expel.core.skills import Skill
from expel.environments import gym
from expel.environments.alfworld import AlfWorld
from expel.environments.corpus import LocalCorpus
from expel.environments.textcraft import TextCraft
from expel.environments.wiki import wiki
from expel.factories import models
from expel.factories.functions import resolve
from expel.factories.guidance import examples_of
from expel.factories.languages import sandbox_of
from expel.factories.prompts import load_prompts
from expel.io.extras import require_extra
from expel.settings.schema import Part, Settings
from expel.skills.acting import browsing
from expel.skills.playing import play
from expel.skills.running import Outcome, SkillRunner
from expel.tasks.benchmarks.catalogue import BENCHMARKS, found
from expel.tasks.examples import Examples

if TYPE_CHECKING:
    from expel.environments.web import Site

log = logging.getLogger(__name__)

ENVIRONMENTS = ("wiki", "alfworld", "webshop", "textcraft", f"{gym.PREFIX}ID", "a URL", "miniwob:PAGE")
_SKILL_SECONDS = 5


async def _uncounted() -> None:
    """For a command that runs no agent."""


class Factory:
    """`skills` gives the library as it is now. `count_run` charges the budget for a run of the user's own agent."""

    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        open_model: Callable[[Part, dict[str, None], AsyncExitStack], ChatModel],
        skills: Callable[[], Sequence[Skill]],
        count_run: Callable[[], Awaitable[None]] = _uncounted,
    ) -> None:
        self.settings, self.journal, self.skills, self._open_model = settings, journal, skills, open_model
        self.count_run = count_run
        self.prompts = load_prompts(settings.prompts, settings.instructions)
        self.notes: dict[str, None] = {}
        """What a reader of the result must know about how it came about."""
        self.outcomes: list[Outcome] = []
        """Of the skill code that this command has run."""
        self.actor: Agent | None = None
        self._models: dict[object, ChatModel] = {}
        self.opened = AsyncExitStack()

    def runner(self) -> SkillRunner:
        return SkillRunner(self.interpreter, {skill.name: skill for skill in self.skills()}, self.outcomes)

    def model(self, model: Part | None, if_missing: str) -> ChatModel:
        if not model:
            raise InputError(if_missing)
        if (key := model if isinstance(model, Hashable) else id(model)) not in self._models:
            self._models[key] = self._open_model(model, self.notes, self.opened)
        return self._models[key]

    def insight_model(self) -> ChatModel:
        name = self.settings.insight_model or self.settings.model
        return self.model(name, "Writing insights needs a model. Give --model or --insight-model.")

    @cached_property
    def examples(self) -> Examples:
        return examples_of(self.settings)

    @cached_property
    def sandbox(self) -> Sandbox:
        return sandbox_of(self.settings)

    @cached_property
    def environment(self) -> Environment | None:
        settings, name = self.settings, self.settings.environment
        if self.site:
            manual = self.prompts("page_api", one_page=self.site.rewards)
            return browsing(self.site, SkillRunner(self.interpreter, {}), manual)
        if name == "wiki":
            return wiki(self.corpus)
        if name == "alfworld":
            engine = AlfWorld(settings.data, settings.concurrency)
            self.opened.push_async_callback(engine.close)
            return engine.environment
        if name == "webshop":
            from expel.environments.webshop import webshop

            return webshop(self._client(settings.webshop_url))
        if isinstance(name, str) and name.startswith(gym.PREFIX):
            return gym.made_by(gym.registered(name.removeprefix(gym.PREFIX)), play)
        return gym.made_by(self._maker(name), play) if name else None

    @cached_property
    def corpus(self) -> Corpus:
        """The network is used only if a setting names it."""
        name, benchmark = self.settings.corpus, self.settings.benchmark
        if name and (name == "wikipedia" or name.startswith(("http://", "https://"))):
            from expel.environments.mediawiki import WIKIPEDIA, MediaWiki

            if name == "wikipedia" and not self.settings.contact:
                log.warning("Wikipedia throttles a client with no contact. Give your email address as --contact.")
            return MediaWiki(self._client(WIKIPEDIA if name == "wikipedia" else name))
        path = Path(name) if name else benchmark and found(benchmark, BENCHMARKS[benchmark].pages, self.settings.data)
        if not path:
            raise InputError("Searching needs pages. Give --corpus: wikipedia, a MediaWiki's api.php, or a file.")
        if not name:
            self.notes[f"Search read {path.name}. The papers search Wikipedia, so scores are not comparable."] = None
        local = LocalCorpus(path.expanduser())
        self.opened.callback(local.close)
        return local

    @cached_property
    def interpreter(self) -> Interpreter:
        require_extra("skills", "Skill code", "pydantic_monty")
        from expel.sandbox.monty import MontyInterpreter

        settings = self.settings
        return MontyInterpreter(settings.code_seconds or _SKILL_SECONDS, settings.code_memory, settings.skill_calls)

    @cached_property
    def text_worlds(self) -> dict[str, Callable[[], Any]]:
        """What makes each, by name: ours, and the one that the settings name."""
        place, name = self.settings.environment, self.settings.world_name
        own = {name: self._maker(place)} if place and name and not self.settings.browses else {}
        return {"textcraft": TextCraft, **own}

    @cached_property
    def site(self) -> Website | None:
        settings, address = self.settings, str(self.settings.environment)
        if not settings.browses:
            return None
        if settings.screenshots and models.is_local(settings.model):
            raise InputError("A local: model takes no images. Leave out --screenshots.")
        require_extra("web", "A website", "playwright")
        from expel.environments.browser import Browser
        from expel.environments.miniwob import MiniWob

        site: Browser | MiniWob
        if "://" in address:
            site = Browser(address, settings.origins, screenshots=settings.screenshots)
        else:
            site = MiniWob(address.partition(":")[2], screenshots=settings.screenshots)
        self.opened.push_async_callback(site.close)
        return site

    def _maker(self, place: Part) -> Callable[..., Any]:
        return TextCraft if place == "textcraft" else resolve(place, "environment", built_in=ENVIRONMENTS)

    def _client(self, url: str) -> "Site":
        from expel.environments.web import Site

        site = Site(url, timeout=self.settings.timeout, retries=self.settings.retries, contact=self.settings.contact)
        self.opened.push_async_callback(site.close)
        return site
