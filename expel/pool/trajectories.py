"""The pool, as a person reads and changes it."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from expel.core.errors import InputError, StaleError
from expel.core.protocols import Index, Pool, SkillStore
from expel.core.records import Trajectory
from expel.insights.log import InsightLog
from expel.io.writing import atomic_write
from expel.pool import recording, withdrawing
from expel.pool.reports import Deletion, ImportReport
from expel.pool.transcripts import import_transcripts
from expel.tasks.log_fields import LogFields
from expel.tasks.log_files import read_log
from expel.tasks.logs import check_scale, read_record, record_of
from expel.tasks.transcripts import Transcripts


@dataclass(frozen=True)
class Trajectories:
    """Iterate for all of them, in task and then trial order."""

    _pool: Pool
    _index: Index
    _log: InsightLog
    _skills: SkillStore
    _erase: Callable[[Sequence[str]], None]
    _releases_holding: Callable[[Sequence[Trajectory]], list[str]]
    _exists: Callable[[], bool]
    _examples: Callable[[], Iterable[tuple[str, Trajectory]]]

    def __iter__(self) -> Iterator[Trajectory]:
        return iter(self.select())

    def get(self, trajectory_id: str) -> Trajectory:
        """The start of an id is enough, if no other shares it."""
        return self._pool.get(trajectory_id)

    def find(self, trajectory_id: str) -> Trajectory | None:
        """By its whole id. None if it was deleted."""
        return self._pool.find(trajectory_id)

    def select(
        self,
        *,
        success: bool | None = None,
        task_id: str | None = None,
        containing: str | None = None,
        waiting: bool = False,
        excluded: bool = False,
        unapproved: bool = False,
        before: datetime | date | str | None = None,
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Trajectory]:
        """Each word of `containing`, or "quoted phrase", must stand somewhere in one. `waiting` means no verdict.

        `unapproved` means the proxy's successes that wait for `approve`. `before` is a date or a time,
        in UTC unless it names a zone.
        """
        return self._pool.select(
            success=success,
            task_id=task_id,
            containing=containing,
            waiting=waiting,
            excluded=excluded,
            unapproved=unapproved,
            before=None if before is None else _moment(before),
            newest_first=newest_first,
            offset=offset,
            limit=limit,
        )

    def trials(self, trajectory_id: str) -> list[Trajectory]:
        """The first fifty trials of this trajectory's task."""
        return self._pool.siblings(self.get(trajectory_id).id)

    def search(self, text: str, *, limit: int = 10) -> list[Trajectory]:
        """Those that hold the text anywhere, then the trials of the solved tasks nearest to it in meaning."""
        literal = self._pool.select(containing=text, limit=limit)
        found = {trajectory.id for trajectory in literal}
        similar = (trial for key in self._index.nearest(text) for trial in self._pool.trials(key))
        return list(islice(chain(literal, (trial for trial in similar if trial.id not in found)), limit))

    def examples(self, *, offset: int = 0, limit: int | None = None) -> list[Trajectory]:
        """The successes that a task may be shown, and that a release would hold, in the order of their tasks."""
        examples = _distinct(example for _, example in self._examples())
        return list(islice(examples, offset, None if limit is None else offset + limit))

    def approve(self, *trajectory_ids: str) -> list[Trajectory]:
        """Lets conversations that the proxy recorded be examples for other callers, with personal data masked."""
        with self._log.stored.transaction():
            found = list(map(self.get, trajectory_ids))
            if unsolved := next((one for one in found if not one.success), None):
                raise InputError(f"Trajectory {unsolved.id[:8]} is no success, so it cannot be an example.")
            return [self._pool.retire(one.replace(unapproved=False)) for one in found]

    def exclude(self, *trajectory_ids: str) -> list[Trajectory]:
        """Keeps their tasks out of examples, new releases and learning: every attempt, those to come too.

        They stay stored. An insight that was learned from nothing else is suspended, and such a skill is retired.
        """
        with self._log.stored.transaction():
            for trajectory in (found := list(map(self.get, trajectory_ids))):
                withdrawing.exclude(trajectory, self._pool, self._log, self._skills)
            return [self.get(trajectory.id) for trajectory in found]

    def include(self, *trajectory_ids: str) -> list[Trajectory]:
        """Takes back `exclude`. Given a deleted trajectory's id, it lets that record and its task come in again."""
        with self._log.stored.transaction():
            for trajectory_id in trajectory_ids:
                withdrawing.include(trajectory_id, self._pool, self._log)
            return [found for name in trajectory_ids for found in self._pool.starting(name)[:1]]

    def releases_holding(self, *trajectory_ids: str) -> list[str]:
        """The paths of the releases made from this store that still show these trajectories' tasks."""
        return self._releases_holding(list(map(self.get, trajectory_ids)))

    def clear_verdict(self, trajectory_id: str) -> Trajectory:
        """Takes a verdict back, so that the trajectory waits for one again. Insights that rest on it are flagged."""
        with self._log.stored.transaction():
            cleared = self.get(trajectory_id).replace(verdict=None, decided=None)
            recording.change_verdict(cleared, self._pool, self._log, f"The verdict on {cleared.id[:8]} was taken back.")
            return self.get(cleared.id)

    def restore_verdict(self, trajectory_id: str) -> Trajectory:
        """Takes a correction back: the verdict before it holds again, with its score and its feedback."""
        with self._log.stored.transaction():
            if not (stored := self.get(trajectory_id)).earlier_verdicts:
                raise InputError(f"Trajectory {stored.id[:8]} has had no other verdict.")
            recording.restore_verdict(stored, self._pool, self._log)
            return self.get(stored.id)

    def add(self, record: Mapping[str, Any]) -> Trajectory:
        """Stores one record of a log. Given the same again, it returns the one that is stored."""
        logged = read_record(record, LogFields())
        trajectory = recording.checked(logged.trajectory)
        with self._log.stored.transaction():
            if recording.was_deleted(logged, self._pool):
                raise StaleError("This very record was deleted from the store, so it is not stored again.")
            if stored := recording.stored_id(logged, self._pool):
                return self.get(stored)
            added = recording.add(trajectory, self._pool, self._log, renumber=not logged.numbered)
            return added or self.get(trajectory.id)

    def import_file(
        self,
        path: str | PathLike[str],
        *,
        fields: Mapping[str, str] | None = None,
        pass_score: float | None = None,
        dry_run: bool = False,
    ) -> ImportReport:
        """Every record ends as imported, a duplicate, or rejected with its line and the reason.

        `fields` gives the dotted path of `messages`, `task`, `task_id`, `success` or `feedback` in an unusual log.
        A log with rewards above 1 needs a `pass_score`, the lowest reward or score that is a success.
        """
        pool, log = self._pool if self._exists() or not dry_run else None, None if dry_run else self._log
        if not fields and (transcripts := Transcripts(Path(path))):
            return import_transcripts(transcripts, pool, log)
        check_scale(read_log(Path(path)), LogFields(fields or {}, pass_score))
        return recording.import_log(read_log(Path(path)), LogFields(fields or {}, pass_score), pool, log)

    def export_file(self, path: str | PathLike[str], *, replace: bool = False) -> int:
        """Writes JSON Lines that `import_file` reads back whole. Returns their number."""
        written = 0
        with atomic_write(Path(path), replace=replace) as file:
            for trajectory in self._pool.stream():
                file.write(json.dumps(record_of(trajectory)).encode() + b"\n")
                written += 1
        return written

    def delete(
        self, *trajectory_ids: str, before: datetime | date | str | None = None, dry_run: bool = False
    ) -> Deletion:
        """For good: from the database, the journal and the index. Returns what is left of them elsewhere.

        The records stay out by every way in until `include`, and so does a task that loses its only answer. `before`
        deletes all that are older. That says nothing against an answer, so it spares the insights.
        """
        if trajectory_ids and before is not None:
            raise InputError("Give ids or a date, not both.")
        chosen = map(self.get, trajectory_ids) if before is None else self.select(before=before)
        found, aged = list({trajectory.id: trajectory for trajectory in chosen}.values()), before is not None
        deletion = withdrawing.what_is_left(found, self._pool, self._log).replace(
            releases=self._releases_holding(found)
        )
        if found and not dry_run:
            withdrawing.bar(found, self._pool, self._log, self._skills, aged=aged)
            self._erase(deletion.deleted)
        return deletion.replace(suspended=[i.id for i in deletion.insights if i.id in self._log.state().suspended])


def _distinct(trajectories: Iterable[Trajectory]) -> Iterator[Trajectory]:
    seen = set()
    for trajectory in trajectories:
        if trajectory.id not in seen:
            seen.add(trajectory.id)
            yield trajectory


def _moment(given: datetime | date | str) -> datetime:
    try:
        moment = datetime.fromisoformat(str(given))
    except ValueError as error:
        raise InputError(f"{given!r:.40} is no date. Write it as 2026-01-31, or as 2026-01-31T18:00.") from error
    return moment.replace(tzinfo=moment.tzinfo or UTC)
