"""What the server needs of an `Experience`, beyond its public methods."""

from dataclasses import dataclass
from pathlib import Path

from expel.commands.release import ReleaseDiff, diff, reopened
from expel.core.insights import Insight
from expel.core.releases import Made
from expel.factories.providers import endpoint_of
from expel.factories.stores import Store, scope_id
from expel.guidance.conversations import Conversations
from expel.insights.log import InsightLog
from expel.settings.schema import Settings


@dataclass(frozen=True)
class Serving:
    conversations: Conversations
    _store: Store
    _log: InsightLog
    _settings: Settings

    @property
    def release(self) -> Path | None:
        return self._settings.release

    @property
    def upstream(self) -> str | None:
        return endpoint_of(self._settings)[0]

    @property
    def api_key(self) -> str | None:
        return endpoint_of(self._settings)[1]

    @property
    def model_options(self) -> list[str]:
        """What makes a command use this server's model. An address that may hold a key is not shown."""
        model, url = self._settings.model, self._settings.base_url
        address = ["--base-url", "URL" if {"@", "?"} & {*url} else url] if url else []
        return ["--model", model if isinstance(model, str) else "MODEL", *address]

    @property
    def store_options(self) -> list[str]:
        """What makes a command use this very store, from any folder."""
        scope = [f"--scope={self._settings.scope}"] if self._settings.scope else []
        return ["--store", str(self._settings.store_folder.expanduser().absolute()), *scope]

    def prefix_of(self, scope: str) -> str:
        """How the addresses of a scope's pages begin."""
        return f"/s/{scope_id(scope)}"

    def list_at(self, version: int) -> list[Insight]:
        return list(self._log.at(version).insights)

    def waiting(self) -> int:
        """How many trajectories have no verdict."""
        return self._store.pool.counts()["waiting"]

    def releases(self) -> list[Made]:
        return self._store.releases.newest_first()

    def compare(self, old: Made, new: Made) -> ReleaseDiff:
        return diff(reopened(old, self._settings), reopened(new, self._settings))
