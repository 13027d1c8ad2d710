"""Attempts and their verdicts on Dask's workers.

Every model call comes back to the caller, which alone has the key, the budget and the store.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from expel.core.calling import in_thread
from expel.core.chat import Reply, Request
from expel.core.errors import InputError, Stop
from expel.core.records import Attempt, Record, Task, Usage, Verdict
from expel.core.skills import Skill
from expel.factories.actors import ExamplesFor, actor_name, drafter
from expel.factories.evaluators import evaluator
from expel.factories.factory import Factory
from expel.factories.methods import agent_of
from expel.factories.models import model_name
from expel.journal.attempts import Try
from expel.retry.trials import judged
from expel.runners.cluster import Cluster
from expel.runners.worker import ask
from expel.settings.schema import Settings

_ROLES = ("model", "reflection_model", "insight_model", "judge_model")
_KEPT_HERE: dict[str, Any] = {
    "api_key": None,
    "base_url": None,
    "chroma_url": None,
    "redact": (),
    "arms": (),
    "retriever": "similar",
    "learner": None,
    "scheduler": None,
    "models": {},
}


@dataclass
class DaskExecutor:
    factory: Factory
    _cluster: Cluster | None = None

    def __call__(self, tasks: Sequence[Task], *, revising: bool, examples_for: ExamplesFor | None = None) -> Try:
        cluster = self._cluster = self._cluster or self._connect(tasks)

        async def answer(question: str, *details: Any) -> object:
            if question == "reply":
                role, request = details
                return await self.factory.model(getattr(self.factory.settings, role), "").reply(request)
            if question == "run":
                await self.factory.count_run()
                return None
            here: Any = examples_for if question == "examples" else getattr(self.factory.journal, question)
            return await in_thread(here, *details)

        return lambda task, guidance: cluster.run((task, guidance, revising, bool(examples_for)), answer)

    def _connect(self, tasks: Sequence[Task]) -> Cluster:
        """A worker knows each model by its role, and sees one task at a time, so the actor is chosen here."""
        settings = self.factory.settings
        names = {role: model_name(model, settings) for role in _ROLES if (model := getattr(settings, role))}
        agent = actor_name(settings, tasks) or settings.agent
        sent = settings.model_copy(update={**_KEPT_HERE, **{role: role for role in names}, "agent": agent})
        cluster = Cluster(
            str(settings.scheduler), partial(Worker, sent, names, self.factory.skills()), settings.timeout
        )
        self.factory.opened.push_async_callback(cluster.close)
        return cluster


@dataclass
class Worker:
    settings: Settings
    names: dict[str, str]
    skills: Sequence[Skill]

    async def __call__(self, *job: Any) -> tuple[Attempt, Verdict]:
        task, guidance, revising, retrieving = job
        try:
            factory, examples_for = self._factory, partial(ask, "examples") if retrieving else None
            agent = agent_of(factory, [task]) if revising else drafter(factory, [task], examples_for)
            judge = evaluator(factory, [task])
        except InputError as error:
            raise Stop(f"On a worker: {error} Workers need your files at the same paths.") from error
        return await judged(agent, judge, task, guidance)

    async def close(self) -> None:
        await self._factory.opened.aclose()

    @cached_property
    def _factory(self) -> Factory:
        models = {role: _CallersModel(name, role) for role, name in self.names.items()}
        journal, count_run = _CallersJournal(), partial(in_thread, ask, "run")
        return Factory(self.settings, journal, lambda role, *_: models[str(role)], lambda: self.skills, count_run)


@dataclass
class _CallersModel:
    name: str
    role: object

    async def reply(self, request: Request) -> Reply:
        reply: Reply = await in_thread(ask, "reply", self.role, request)
        return reply


class _CallersJournal:
    def find(self, key: str) -> str | None:
        found: str | None = ask("find", key)
        return found

    def write(self, key: str, author: str, result: Record, usage: Usage) -> None:
        ask("write", key, author, result, usage)
