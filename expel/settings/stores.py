"""The store that the settings name."""

from functools import cache, partial

from expel.settings import models
from expel.settings.values import DEFAULT_EMBEDDER, Settings
from expel.stores.index import EmbedderChoice
from expel.stores.store import Store as Store

STORE_SETTINGS = {"store", "embedder", "chroma_url"}


def store_of(settings: Settings) -> Store:
    embedder = EmbedderChoice(cache(partial(models.embedder, settings=settings)), settings.embedder, DEFAULT_EMBEDDER)
    return Store(settings.store.expanduser().absolute(), embedder, settings.chroma_url)
