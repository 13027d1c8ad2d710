"""Tells whether two commands are the same one, so that the second may resume the first."""

from collections.abc import Sequence

from expel.core.records import Task
from expel.core.text import digest
from expel.factories.actors import agent_code
from expel.factories.evaluators import grader
from expel.factories.models import model_name
from expel.factories.providers import address_of
from expel.journal.identity import identity_of, name_of
from expel.settings.options import takes
from expel.settings.schema import Evidence, Guidance, Part, Settings, Tasks

_FREE_TO_CHANGE = {
    *("store", "base_url", "api_key", "chroma_url", "timeout", "retries", "redact", "learn_every", "data"),
    *("evaluator", "concurrency", "scheduler", "max_calls", "max_tokens", "max_cost", "price"),
    *("sandbox", "webshop_url", "iterations", "models", "contact", "scope", "attempt_timeout", "redo", "metric"),
}


def fingerprint(settings: Settings, tasks: Sequence[Task]) -> str:
    """Defaults are left out, so that writing one out changes nothing."""
    given = settings.model_dump(exclude_defaults=True).keys() - _FREE_TO_CHANGE
    given -= {"learner"} if settings.learner == "paper" else set()
    values = {name: _stable(getattr(settings, name)) for name in given}
    templates = sorted(settings.prompts.glob("*.j2")) if settings.prompts else []
    return digest(values, [path.read_bytes().hex() for path in templates], [task.key for task in tasks])


def attempt_identity(settings: Settings) -> str:
    """The same for two commands in which a task, given the same guidance, gets the same requests and verdict."""
    choosing = {name: Settings.model_fields[name].default for name in takes(Tasks, Guidance, Evidence)}
    acting = fingerprint(settings.model_copy(update=choosing), [])
    models = [_model_identity(model, settings) for model in (settings.model, settings.reflection_model) if model]
    return digest(acting, agent_code(settings), models, grader(settings).identity)


def _model_identity(model: Part, settings: Settings) -> object:
    if not isinstance(model, str):
        return identity_of(model)
    return model_name(model, settings), address_of(model, settings), settings.models.get(model, settings).extra_body


def _stable(value: object) -> object:
    if isinstance(value, tuple):
        return [_stable(item) for item in value]
    return name_of(value) if callable(value) or hasattr(value, "learn") else str(value)
