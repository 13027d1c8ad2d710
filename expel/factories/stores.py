"""The store that the settings name."""

import os
import re
from functools import cache, partial

from expel.core.text import scope_id as scope_id
from expel.factories import models
from expel.factories.providers import keys_of
from expel.redaction.redactor import redactor
from expel.settings.schema import DEFAULT_EMBEDDER, Settings
from expel.stores.database import Database, MemoryDatabase
from expel.stores.index import EmbedderChoice
from expel.stores.scopes import ScopeFolders
from expel.stores.store import Store as Store

_FILE = "expel.db"
_NO_STORE = (
    "Only a release is being served, so nothing can be stored. To record or change anything, give a --store too."
)


def store_of(settings: Settings) -> Store:
    folders, scope, redact = scope_folders(settings), settings.scope, redactor(settings.redact, _secrets(settings))
    if records_nothing(settings):
        return Store(MemoryDatabase(folders.root / _FILE, refusal=_NO_STORE), embedder_of(settings), None, exact=True)
    folder, create = (folders.folder(scope), partial(folders.create, scope)) if scope else (folders.root, None)
    db = Database(folder / _FILE, redact=redact, create=create)
    return Store(db, embedder_of(settings), settings.chroma_url, exact=bool(scope))


def records_nothing(settings: Settings) -> bool:
    """A release is served from anywhere, also from a read-only folder, unless a store is named or is there."""
    return bool(settings.release) and not settings.store and not settings.store_folder.exists()


def scope_folders(settings: Settings) -> ScopeFolders:
    return ScopeFolders(settings.store_folder.expanduser().absolute())


def embedder_of(settings: Settings) -> EmbedderChoice:
    """The child of a fork makes its own, since it cannot share threads or connections with its parent."""
    load = cache(lambda name, process: models.embedder(name, settings))
    return EmbedderChoice(lambda name: load(name, os.getpid()), models.embedder_name(settings), DEFAULT_EMBEDDER)


def _secrets(settings: Settings) -> set[str]:
    """Our keys, and those of this process's variables. A short value, a plain word or a path could be ordinary text."""
    values = [value for name, value in os.environ.items() if re.search(r"(API_?KEY|_KEY|TOKEN|SECRET|PASSWORD)$", name)]
    values += keys_of(settings)
    return {
        value.strip()
        for value in values
        if len(value.strip()) >= 12 and not re.fullmatch(r"[A-Za-z]+|(https?:/|~)?/.*", value.strip())
    }
