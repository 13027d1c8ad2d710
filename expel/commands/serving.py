"""What the server needs of an `Experience`, beyond its public methods."""

from dataclasses import dataclass
from pathlib import Path

from expel.commands.diagnose import propose
from expel.commands.release import ReleaseDiff, diff, reopened
from expel.core.errors import NotFound
from expel.core.insights import Insight, Revision
from expel.core.releases import Made
from expel.core.reports import Run
from expel.factories.providers import endpoint_of
from expel.factories.stores import Store, scope_id
from expel.guidance.conversations import Conversations
from expel.insights.log import InsightLog
from expel.learners.diagnosis import Diagnosis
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

    def last_diagnosis(self) -> Run | None:
        """Its `report` is that of a `Diagnosis`."""
        return next((run for run in self._store.runs.select(command="diagnose") if run.report), None)

    def propose(self, run_id: int, cause: int) -> Revision:
        """Sends the fixes of one cause to review. A diagnosis numbers its causes from 1."""
        for run in self._store.runs.select(command="diagnose", run_id=run_id):
            if 0 < cause <= len(causes := Diagnosis.model_validate(run.report or {}).causes):
                return propose(causes[cause - 1], run.origin.model if run.origin else None, self._store.pool, self._log)
        raise NotFound(f"Run {run_id} is no diagnosis with a cause {cause}. Run `expel diagnose` again.")

    def releases(self) -> list[Made]:
        return self._store.releases.newest_first()

    def compare(self, old: Made, new: Made) -> ReleaseDiff:
        return diff(reopened(old, self._settings), reopened(new, self._settings))
