"""What the server needs of an `Experience`, beyond its public methods."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expel.commands.diagnose import propose
from expel.commands.release import ReleaseDiff, diff, reopened
from expel.core.errors import ExpelError, InputError, NotFound
from expel.core.insights import Insight, Revision, Trigger
from expel.core.records import Trajectory
from expel.core.releases import Made
from expel.core.reports import Run
from expel.core.standing import example_among
from expel.factories.providers import endpoint_of
from expel.factories.stores import Store, scope_id
from expel.guidance.conversations import Conversations
from expel.insights.contrast import without_and_with
from expel.insights.firing import Firing, firing
from expel.insights.log import InsightLog
from expel.insights.state import State
from expel.learners.diagnosis import Diagnosis
from expel.messages import search
from expel.redaction.masking import masked_example
from expel.settings.schema import Settings
from expel.triggers.phrases import Phrase

_PREVIEWED = 100
_ROUND = 500
"""No round of the verified learner logs more revisions."""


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

    def state(self) -> State:
        return self._log.state()

    def newest(self, offset: int, size: int, counted: int = 0, **filters: Any) -> tuple[list[Trajectory], int]:
        """A page of the trajectories that pass the filters of `select`, and their number, up to `counted`."""
        return self._store.pool.newest(offset, size, counted, **filters)

    def count(self, at_most: int = -1, **filters: Any) -> int:
        return self.newest(0, 0, at_most, **filters)[1]

    def examples(self, offset: int, tasks: int) -> tuple[list[Trajectory], bool]:
        """The examples of so many solved tasks, as they would be shown, and whether more tasks follow."""
        keys = self._store.pool.with_a_success(offset, tasks + 1)
        found = filter(None, (example_among(self._store.pool.contenders(key)) for key in keys[:tasks]))
        return list({one.id: masked_example(one) for one in found}.values()), len(keys) > tasks

    def is_stored(self, trajectory_id: str) -> bool:
        return self._store.pool.has(trajectory_id)

    def in_shared_texts(self, query: str) -> bool:
        return any(map(self._store.pool.shared_texts_holding, search.terms(query)))

    def preview(self, trigger: Trigger, part: str) -> Firing:
        """On the newest trajectories that hold the words of a phrase that it needs, so that a large store is quick."""
        needed = trigger.result or trigger.action or trigger.after or trigger.task or ("",)
        queries = [" ".join(Phrase(phrase).words).replace('"', " ") for phrase in needed]
        each = max(1, _PREVIEWED // len(queries))
        found = (one for words in queries for one in self.newest(0, each, containing=words, in_shared_texts=False)[0])
        return firing(trigger, part, {one.id: one for one in found}.values())

    def nearest_insights(self, texts: Sequence[str]) -> dict[str, Insight]:
        """For each text, the insight that is nearest in meaning. Nothing if the embedder cannot be used."""
        with suppress(ExpelError):
            if texts and (listed := self._log.current()):
                vectors = self._store.index.embed([*texts, *(insight.text for insight in listed)])
                cosines = vectors[: len(texts)] @ vectors[len(texts) :].T
                return {text: listed[row.argmax()] for text, row in zip(texts, cosines, strict=True)}
        return {}

    def contrast(self, version: int, first: Trajectory, *, fixed: bool) -> tuple[Trajectory, Trajectory] | None:
        """The attempts at the task of `first`, without and with the change that was tested for this version."""
        revisions, runs = self._log.stored.revisions(max(0, version - _ROUND), min(version, _ROUND)), self._store.runs
        ids = [run] if (run := revisions[-1].run) else [one.id for one in runs.select(command="verify")]
        tried = (one.trajectory for run in ids for one in runs.attempts(run, first.task.id))
        own = [one for one in tried if one.task.instruction == first.task.instruction]
        return without_and_with([first, *own], revisions, fixed=fixed)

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

    def located(self, made: Made) -> Made | None:
        """With the path that it has now: its own, the served one's, or another release's that it was moved over."""

        def paths() -> Iterator[str]:
            yield made.path
            yield from [str(self.release)] if self.release else []
            yield from (other.path for other in self.releases() if other.created < made.created)

        for path in paths():
            with suppress(InputError):
                reopened(moved := made.replace(path=path), self._settings)
                return moved
        return None

    def compare(self, old: Made, new: Made) -> ReleaseDiff:
        return diff(reopened(old, self._settings), reopened(new, self._settings))
