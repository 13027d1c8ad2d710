"""doctor: checks a set-up with a few small calls, and stores nothing."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Literal

from pydantic import computed_field

from expel.agents.replies import parse_answer
from expel.agents.tools import by_name
from expel.core.calling import call, in_thread
from expel.core.chat import ask
from expel.core.errors import CutOff, ExpelError, InputError, ModelError, TooLong, Truncated, describe
from expel.core.protocols import ChatModel
from expel.core.records import Attempt, Record, Task, Text, Usage
from expel.core.text import plural, some
from expel.factories import models
from expel.factories.actors import drafter
from expel.factories.evaluators import evaluator, is_free
from expel.factories.factory import Factory
from expel.factories.stores import Store
from expel.journal import scope
from expel.messages.coercion import as_verdict
from expel.pool.labels import label_of
from expel.runners.progress import ProgressTracker
from expel.settings.schema import ACTORS, DEFAULT_EMBEDDER, Part, Settings

_ROLES = {"model": "actor", "reflection_model": "reflector", "insight_model": "writer", "judge_model": "judge"}
_QUICK = {"retries": 0, "max_calls": None, "max_tokens": None, "max_cost": None, "scheduler": None}
_ENDPOINT_LOG = logging.getLogger("expel.models.endpoint")
_SECONDS = 60
_LIMIT = 16
_WINDOW = 10_000
"""In tokens: a prompt with a full list and three long examples."""
_SAMPLE = 3
"""The tasks that an evaluator is tried on if it calls a model or runs code."""


class Finding(Record):
    check: str
    status: Literal["ok", "warning", "failed"]
    message: Text
    """Unless all is well, it says what to change."""


class Checkup(Record):
    findings: tuple[Finding, ...]
    usage: Usage

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        """Whether no check failed. There may be warnings."""
        return all(finding.status != "failed" for finding in self.findings)

    def __str__(self) -> str:
        return "\n".join(f"{finding.status:8}{finding.check}: {finding.message}" for finding in self.findings)


class _Unsuitable(Exception):
    """Something works, but not as well as it could."""


class _NoJournal:
    def find(self, key: str) -> None:
        """Every check asks afresh."""

    def write(self, key: str, author: str, result: Record, usage: Usage) -> None:
        """And keeps nothing."""


async def doctor(read_tasks: Callable[[], Sequence[Task]] | None, settings: Settings, store: Store) -> Checkup:
    progress = ProgressTracker(None)
    quick = settings.model_copy(update=_QUICK | {"timeout": min(settings.timeout, _SECONDS)})
    factory, limited = (
        Factory(chosen, _NoJournal(), models.chat_models(chosen, _NoJournal(), progress.spend), list)
        for chosen in (quick, quick.model_copy(update={"reply_tokens": _LIMIT}))
    )
    chosen = {role: getattr(settings, setting) or settings.model for setting, role in _ROLES.items()}
    roles = {tuple(role for role in chosen if chosen[role] == one): one for one in chosen.values()}
    async with factory.opened, limited.opened:
        _ENDPOINT_LOG.addFilter(_unless_on_purpose)
        factory.opened.callback(_ENDPOINT_LOG.removeFilter, _unless_on_purpose)
        by_model = await asyncio.gather(
            *(_model(one, names, factory, limited, settings) for names, one in roles.items())
        )
        findings = [finding for found in by_model for finding in found]
        findings += [
            await _checked("embedder", partial(in_thread, _embedder, store)),
            await _checked("sandbox", partial(_sandbox, factory), needed=_runs_code(settings)),
            await _checked("store", partial(in_thread, _store, store)),
            *(await _tasks(read_tasks, factory) if read_tasks else ()),
        ]
    return Checkup(findings=tuple(findings), usage=progress.spent)


def _unless_on_purpose(warning: logging.LogRecord) -> bool:
    """The check of the reply limit wants a reply to be cut off, and other warnings would repeat a finding."""
    return not getattr(warning, "probed", False)


async def _checked(name: str, check: Callable[[], Awaitable[str]], *, needed: object = True) -> Finding:
    try:
        with scope.at("doctor"):
            return Finding(check=name, status="ok", message=await check())
    except Exception as error:
        minor = isinstance(error, _Unsuitable)
        message = str(error) if minor else describe(error) + " This set-up does not need it." * (not needed)
        return Finding(check=name, status="failed" if needed and not minor else "warning", message=message)


async def _model(
    model: Part | None, roles: Sequence[str], factory: Factory, limited: Factory, settings: Settings
) -> list[Finding]:
    """The finer checks are for a server, and wait until it has answered at all."""
    name, missing = ", ".join(roles), "No model is named. Give --model, or set it in expel.toml."

    async def answers() -> str:
        reply = await (opened := factory.model(model, missing)).reply(ask("Be brief.", "Say OK.", tokens=_LIMIT))
        if not reply.text:
            raise InputError(f"{opened.name} gives an empty reply. Check the model and its chat template.")
        if settings.max_cost is not None and reply.usage.cost is None:
            raise InputError(f"--max-cost needs the price of {opened.name}. Give it as --price IN/OUT.")
        return f"{opened.name} answers."

    first = await _checked(name, answers, needed=model or ("actor" in roles and settings.agent in ACTORS))
    if first.status != "ok" or not isinstance(model, str) or models.is_local(models.model_name(model, settings)):
        return [first]
    opened = factory.model(model, missing)
    checks = [
        _checked(f"{roles[0]}: constrained replies", partial(_constrained, opened)),
        _checked(f"{roles[0]}: reply limit", partial(_reply_limit, limited.model(model, missing))),
        _checked(f"{roles[0]}: context window", partial(_window, opened)),
    ]
    if "actor" in roles:
        checks.append(_checked("actor: tools", partial(_tools, opened), needed=settings.agent == "tools"))
    return [first, *await asyncio.gather(*checks)]


async def _constrained(model: ChatModel) -> str:
    choices = ("zebra", "quartz")
    reply = await model.reply(ask("Reply in JSON.", "What is the capital of France?").replace(choices=choices))
    if parse_answer(reply.text).argument not in choices:
        raise _Unsuitable(
            "The server does not hold a reply to a JSON schema. A small model will give more unusable replies: "
            "use a server that supports response_format, or a stronger model."
        )
    return "Replies are held to a JSON schema."


async def _reply_limit(model: ChatModel) -> str:
    try:
        reply = await model.reply(ask("Do as you are asked.", "Count from 1 to 60, with commas."))
    except CutOff:
        return "The limit holds. This model thinks first, so set --reply-tokens high, or turn that off in --extra-body."
    if reply.usage.completion_tokens > 2 * _LIMIT:
        raise _Unsuitable(
            f"Asked for at most {_LIMIT} tokens, it wrote {reply.usage.completion_tokens}, so --reply-tokens has no "
            "effect. Set the limit on the server, or give its own field in --extra-body."
        )
    return "The limit holds."


async def _window(model: ChatModel) -> str:
    request = ask("Be brief.", "Skip this: " + "red fox and " * (_WINDOW // 3) + "\nSay OK.")
    try:
        reply = await model.reply(request.replace(may_shorten=False))
    except Truncated as error:
        raise _Unsuitable(f"{error} Until then, a task whose prompt does not fit ends in an error.") from error
    except TooLong:
        return f"The server refuses a prompt of {_WINDOW:,} tokens, so long prompts will be shortened."
    except ModelError as error:
        raise _Unsuitable(f"A prompt of {_WINDOW:,} tokens got no answer. {error}") from error
    if 2 * reply.usage.prompt_tokens < _WINDOW:
        return "The server answers a long prompt, but its count of tokens does not show whether it read all of it."
    return f"The server answers a prompt of {_WINDOW:,} tokens, with no sign of cutting it."


async def _tools(model: ChatModel) -> str:
    def stock(item: str) -> str:
        """Gives the number of an item in stock."""
        return item

    tools = [tool.definition for tool in by_name([stock]).values()]
    reply = await model.reply(ask("Use the tool.", "How many lamps are in stock?").replace(tools=tools))
    if not reply.tool_calls:
        raise InputError("The model made no tool call. Use --agent react, or turn on the server's tool calling.")
    return "The model calls tools."


def _embedder(store: Store) -> str:
    index = store.index
    if store.exists() and store.vectors.count() and store.vectors.embedder != index.embedder_name:
        raise InputError(
            f"The store's vectors come from {store.vectors.embedder}. Run `expel reindex` with this embedder."
        )
    name = index.embedder_name if store.exists() else index.choice.wanted or DEFAULT_EMBEDDER
    return f"{name} gives vectors of {index.choice.load(name)(['A test.']).shape[1]} numbers."


async def _sandbox(factory: Factory) -> str:
    if error := (await factory.sandbox("", None, seconds=10)).error:
        raise InputError(f"Code does not run: {error}")
    return f"Code runs in {factory.settings.sandbox}."


def _runs_code(settings: Settings) -> bool:
    return "tests" in settings.evaluators or settings.writes_programs or settings.method == "self-tests"


def _store(store: Store) -> str:
    folder = next(path for path in (store.folder, *store.folder.parents) if path.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{folder} is no folder that can be written to. Choose another --store.")
    if not store.exists():
        return f"There is none at {store.folder} yet. The first command that writes will create it."
    store.check()
    count = plural(store.pool.counts()["trajectories"], "trajectory", "trajectories")
    return f"{store.folder} is whole, and holds {count}."


async def _tasks(read_tasks: Callable[[], Sequence[Task]], factory: Factory) -> list[Finding]:
    tasks: list[Task] = []

    async def read() -> str:
        tasks.extend(read_tasks())
        return f"The file holds {plural(len(tasks), 'task')}."

    async def agent() -> str:
        drafter(factory, tasks)
        return "It loads, and fits the tasks."

    first = await _checked("tasks", read)
    if not tasks:
        return [first]
    return [first, await _checked("agent", agent), await _checked("grader", partial(_grader, tasks, factory))]


async def _grader(tasks: Sequence[Task], factory: Factory) -> str:
    """Only where texts are compared must a label pass. For another evaluator it may be a query's result or a rubric."""
    settings, grade = factory.settings, evaluator(factory, tasks)
    costly = (
        "judge" in settings.evaluators
        or "tests" in settings.evaluators
        or (settings.world_name and not is_free(settings))
    )
    tried = tasks[:_SAMPLE] if costly else tasks
    labelled = [task for task in tried if task.expected and "tests" not in settings.evaluators and not settings.plays]

    raised: dict[str, str] = {}

    async def passes(task: Task, attempt: Attempt, what: str) -> bool:
        try:
            return as_verdict(await call(grade, task, attempt)).success
        except (ExpelError, NameError, ImportError):
            raise
        except Exception as error:
            raised.setdefault(what, f"Given {what}, it raised {describe(error)}. Such an attempt gets no verdict.")
            return False

    labels = ((task, label_of(task, whole=settings.grades_sets).attempt) for task in labelled)
    failed = [task.id for task, label in labels if not await passes(task, label, "an expected answer")]
    empty = Attempt(answer="", reward=0 if settings.plays else None)
    passed = [task.id for task in tried if await passes(task, empty, "an empty answer")]
    faults = {
        f"It fails the expected answer of {plural(len(failed), 'task')}: {some(failed, 5)}.": (
            failed and is_free(settings)
        ),
        f"It passes an empty answer to {plural(len(passed), 'task')}: {some(passed, 5)}.": passed,
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        raise InputError(" ".join([*found, "Mend the --evaluator, or those tasks' expected answers."]))
    unpassed = (
        f"It was given the bare expected answer as the reply, and did not pass it for {plural(len(failed), 'task')}: "
        f"{some(failed, 5)}. That is right if a reply must have another form, such as a query in a code fence."
    )
    if doubts := [unpassed] * bool(failed) + [*raised.values()]:
        raise _Unsuitable(" ".join(doubts))
    passing = f"It passes {plural(len(labelled), 'expected answer')}"
    return f"{passing}, and fails an empty answer to {plural(len(tried), 'task')}."
