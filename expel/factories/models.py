"""Turns the names of chat models and embedders into the things themselves."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from expel.core.chat import Reply, Request
from expel.core.errors import ExpelError, InputError, Stop, describe
from expel.core.protocols import ChatModel, Embedder, Journal, Vectors
from expel.core.records import Usage
from expel.factories.providers import address_of, connection_of
from expel.journal.identity import identity_of, name_of
from expel.models.budget import Budget
from expel.models.connection import Connection
from expel.models.function import function_reply
from expel.models.journalled import Journalled
from expel.models.local.model import PREFIX as LOCAL
from expel.models.local.model import LocalModel
from expel.models.prices import Price, flat_price, list_price
from expel.models.replay import PREFIX as REPLAY
from expel.models.replay import ReplayModel
from expel.settings.schema import DEFAULT_EMBEDDER, Part, Settings

_EMBEDDINGS = "openai:"


def is_local(model: Part | None) -> bool:
    return isinstance(model, str) and model.startswith(LOCAL)


@dataclass(frozen=True)
class ChatModels:
    """Opens models that all share one budget."""

    settings: Settings
    journal: Journal
    budget: Budget

    def __call__(self, model: Part, notes: dict[str, None], opened: AsyncExitStack) -> ChatModel:
        settings = self.settings
        name, price = model_name(model, settings), price_of(model, settings)
        if price is None and settings.max_cost is not None:
            raise InputError(
                f"--max-cost needs the price of {name}, which is unknown. "
                "Give it in dollars per million tokens, as --price IN/OUT."
            )
        sampling: dict[str, Any] = {"temperature": settings.temperature, "reply_tokens": settings.reply_tokens}
        ask: Callable[[Request], Awaitable[Reply]]
        if callable(model):
            ask = partial(function_reply, name, model)
            sampling["source"] = identity_of(model)
        elif name.startswith(REPLAY):
            ask = ReplayModel(name).reply
        elif is_local(name):
            ask = (local := LocalModel(name, **sampling)).reply
            opened.push_async_callback(local.close)
        else:
            from expel.models.endpoint import Endpoint

            connection = connection_of(model, settings)
            ask = (endpoint := Endpoint(name, connection, **sampling)).reply
            opened.push_async_callback(endpoint.close)
            sampling["server"] = connection.base_url  # Two servers may use one name for different models.
            sampling |= {"extra_body": connection.extra_body} if connection.extra_body else {}
        return Journalled(name, ask, self.journal, self.budget, price, sampling, notes)


def chat_models(settings: Settings, journal: Journal, on_spend: Callable[[Usage], None]) -> ChatModels:
    return ChatModels(settings, journal, Budget(settings.max_calls, settings.max_tokens, settings.max_cost, on_spend))


def price_of(model: Part, settings: Settings) -> Price | None:
    if is_local(name := model_name(model, settings)) or name.startswith(REPLAY):
        return flat_price(0, 0)
    given = settings.price.get(str(model)) or settings.price.get(name) or settings.price.get("*")
    return flat_price(*given) if given else list_price(name, address_of(str(model), settings))


def embedder_name(settings: Settings) -> str | None:
    """A store remembers the model, and not the name of an entry, which may later stand for another."""
    name = settings.embedder
    return f"{_EMBEDDINGS}{model_name(name, settings)}" if name and name in settings.models else name


def embedder(name: str, settings: Settings) -> Embedder:
    from expel.models import embedders

    try:
        if name == DEFAULT_EMBEDDER:
            embed = embedders.onnx_minilm()
        elif (model := name.removeprefix(_EMBEDDINGS)) != name:
            embed = embedders.endpoint(model, _embeddings_server(model, settings))
        else:
            embed = embedders.sentence_transformer(name)
    except ExpelError:
        raise
    except Exception as error:
        raise InputError(f"Cannot load the embedder {name}. {describe(error)}") from error

    def guarded(texts: Sequence[str]) -> Vectors:
        try:
            return embed(texts)
        except Exception as error:
            raise Stop(f"The embedder {name} failed. {describe(error)}") from error

    return guarded


def model_name(model: Part, settings: Settings) -> str:
    """What its server is told."""
    if not isinstance(model, str):
        return name_of(model)
    return settings.models[model].model or model if model in settings.models else model


def _embeddings_server(model: str, settings: Settings) -> Connection:
    """`--extra-body` is for chat models, so only an entry's own fields are sent."""
    entries = [name for name in (settings.embedder, *settings.models) if name in settings.models]
    entry = next((name for name in entries if model_name(name, settings) == model), None)
    return connection_of(entry, settings) if entry else replace(connection_of(model, settings), extra_body={})
