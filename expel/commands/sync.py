"""sync: imports a project's transcripts, learns from them, and keeps the block of its instruction file."""

import logging
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from expel.commands import estimate
from expel.commands.learn import teach, workspace_of
from expel.commands.session import Session
from expel.core.errors import InputError
from expel.core.guidance import left_out_note, within_budget
from expel.core.insights import Operation
from expel.core.records import Record, Trajectory, Usage
from expel.core.reports import Report
from expel.core.text import plural, some
from expel.insights.block import InstructionFile, keep_edits
from expel.insights.curation import Insights
from expel.learners.corrections import signals
from expel.learners.corrections.learner import CALLS, SIGNALS_PER_CALL, UNUSABLE, CorrectionLearner
from expel.learners.corrections.observations import Observation, observe
from expel.learners.corrections.signals import Signal
from expel.pool.reports import ImportReport
from expel.pool.transcripts import import_transcripts
from expel.tasks.transcripts import Transcripts, setting_of

log = logging.getLogger(__name__)

_STAMPS = 200
_OBSERVED = "What the transcripts show. This is an observation, not a test: the work and the model change too."


class SyncReport(Report):
    transcripts: ImportReport
    signals: int
    """The corrections and recurring errors that had not been read."""
    unread: int
    """Those of them that wait for the next sync."""
    operations: tuple[Operation, ...] = ()
    """What the writer proposed, each with the places that it cites, and why it was held or rejected."""
    kept: tuple[str, ...] = ()
    """A person's changes to the block, which are now on the list."""
    diff: str = ""
    left_out: tuple[str, ...] = ()
    observations: tuple[Observation, ...] = ()
    estimate: Usage | None = None
    """In a dry run, the most that the sync would use."""

    def __str__(self) -> str:
        found = f"Found {plural(self.signals, 'new excerpt')} with a possible correction or a recurring error."
        if self.estimate:
            return f"{self.transcripts}\n{found} At most about {self.estimate}. Nothing was run or changed."
        lines = [str(self.transcripts), *[f"Kept your changes to the block: {some(self.kept, 12)}."] * bool(self.kept)]
        lines += [f"{found} {self.usage}.", *[f"{self.unread:,} wait for the next sync."] * bool(self.unread)]
        for one in self.operations:
            fate = f"Held, because {one.held}" if one.held else one.rejected and f"Rejected, because {one.rejected}"
            lines += [f"{fate or one.insight}: {one.described or one}", *(f"    From {at}." for at in one.cites[:1])]
        lines += ["Decide on those held with `expel insights review`."] * any(one.held for one in self.operations)
        lines += [self.diff or "The file is unchanged.", *left_out_note(self.left_out)]
        seen = [
            str(one)
            for one in self.observations
            if one.after.requests and (one.fired, one.after.mistakes) != (None, None)
        ]
        return "\n".join([*lines, *[_OBSERVED] * bool(seen), *seen, *self.troubles()])


class _Ledger(Record):
    """What a store remembers between syncs."""

    roots: tuple[str, ...] = ()
    """The repository that it learns for: its path, and its path from the store, since they may move together."""
    projects: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    """The keys of signals."""
    blocks: dict[str, tuple[int, tuple[str, ...]]] = {}  # noqa: RUF012
    """By a block's stamp, and for the latest by its file's path, the list's version and the ids that it showed."""


@dataclass(frozen=True)
class Sync:
    session: Session
    insights: Insights

    async def run(self, path: Path, to: Path, named: Sequence[str], *, dry_run: bool) -> SyncReport:
        session, store, transcripts = self.session, self.session.store, Transcripts(path)
        file = InstructionFile.read(to)
        roots = self._roots(root := _repository(folder := file.path.parent.resolve()) or folder)
        projects = _chosen(transcripts, root, named, self._ledger.projects)
        if dry_run:
            return self._plan(transcripts, projects)
        try:
            session.factory.insight_model()
        except InputError:  # None is needed while there is nothing to learn from.
            if self._plan(transcripts, projects).signals:
                raise
        if not store.exists():  # Transcripts do not belong in a repository.
            store.db.make_folder()
            if session.settings.scope or not any(store.folder.iterdir()):
                (store.folder / ".gitignore").write_text("*\n")
        self._note(roots=roots, projects=sorted(projects))
        imported = import_transcripts(transcripts, store.pool, session.log, projects)
        kept, version = self._keep_edits(file), self.insights.version
        found, report = signals.find(self._stored(projects), self._ledger.read), Report()
        if found:
            learner = CorrectionLearner(found, file.outside, self._mark_read, store.redact)
            report = await teach(learner, workspace_of(learner, (), session), session)
            if report.stopped == UNUSABLE:  # A resumed run would find the same reply again.
                store.runs.supersede(learner.run_name)
        written = [o for r in self.insights.history(after=version) if r.source == "model" for o in r.operations]
        if (latest := InstructionFile.read(file.path)) != file:
            kept += self._keep_edits(latest)
        diff, left_out = self._write(latest)
        return SyncReport(
            usage=report.usage,
            problems=report.problems,
            stopped=report.stopped,
            transcripts=imported,
            signals=len(found),
            unread=len({one.key for one in found}.difference(self._ledger.read)),
            operations=tuple(written),
            kept=tuple(kept),
            diff=diff,
            left_out=left_out,
            observations=tuple(observe(session.log, self._stored(projects))),
        )

    def _roots(self, root: Path) -> list[str]:
        """A store has one list, so it serves one repository."""
        roots = [str(root)]
        with suppress(ValueError):  # On Windows, they may be on two drives.
            roots.append(os.path.relpath(root, self.session.store.folder.resolve()))
        if self._ledger.roots and {*roots}.isdisjoint(self._ledger.roots):
            raise InputError(f"This store learns for {self._ledger.roots[0]}. Give {root} its own --store or --scope.")
        return roots

    def _plan(self, transcripts: Transcripts, projects: set[str]) -> SyncReport:
        pool = store.pool if (store := self.session.store).exists() else None
        imported = import_transcripts(transcripts, pool, None, projects).replace(first=None)
        new = (one for one in transcripts.trajectories(projects) if not (pool and pool.is_barred(one)))
        count = len(signals.find(chain(self._stored(projects) if pool else (), new), self._ledger.read))
        usage = estimate.syncing(min(CALLS, math.ceil(count / SIGNALS_PER_CALL)), count, self.session.settings)
        return SyncReport(transcripts=imported, signals=count, unread=count, estimate=usage)

    def _stored(self, projects: set[str]) -> Iterator[Trajectory]:
        for trajectory in self.session.store.pool.stream():
            if (setting := setting_of(trajectory)) and setting.project in projects and not trajectory.retired:
                yield trajectory

    def _keep_edits(self, file: InstructionFile) -> list[str]:
        with self.session.log.stored.transaction():
            version, ids = known = self._ledger.blocks.get(file.stamp or str(file.path.resolve()), (0, ()))
            written = {one.id: one.text for one in self.session.log.at(version).insights if one.id in ids}
            return keep_edits(file.edits(written), self.insights, foreign=known == (0, ()))

    def _write(self, file: InstructionFile) -> tuple[str, tuple[str, ...]]:
        state = self.session.log.state()
        fitting = within_budget(
            (one for one in state.served() if not one.trigger), self.session.settings.insight_tokens
        )
        if stamp := (new := file.with_lessons(fitting.insights)).stamp:
            shown = dict.fromkeys(
                (stamp, str(file.path.resolve())), (state.version, tuple(one.id for one in fitting.insights))
            )
            older = [entry for entry in self._ledger.blocks.items() if entry[0] not in shown]
            self._note(blocks=dict(older[-_STAMPS:]) | shown)
        if new != file:
            new.save()
        return file.difference(new), tuple(one.id for one in fitting.left_out)

    @property
    def _ledger(self) -> _Ledger:
        return _Ledger.model_validate_json(self.session.store.synced.chosen)

    def _note(self, **changes: object) -> None:
        with self.session.log.stored.transaction():
            self.session.store.synced.save(self._ledger.replace(**changes).model_dump_json())

    def _mark_read(self, read: Iterable[Signal]) -> None:
        self._note(read=[*self._ledger.read, *(signal.key for signal in read)])


def _chosen(transcripts: Transcripts, root: Path, named: Sequence[str], earlier: Sequence[str]) -> set[str]:
    """The folders whose conversations belong to this repository. Transcripts of one unknown folder were moved here."""
    if not (found := transcripts.projects()):
        raise InputError(f"{transcripts.path} holds no transcript of a conversation with Claude Code or Codex.")
    chosen = set(earlier)
    for name in named:
        if not (below := _below(found, name) | _below(found, str(Path(name).expanduser().resolve()))):
            raise InputError(f"No conversation began in {name}. They began in: {_listed(found)}.")
        chosen |= below
    local = {name: Path(name).resolve() for name in found if Path(name).is_absolute()}
    homes = {name: _repository(folder) for name, folder in local.items()}
    chosen |= {name for name, home in homes.items() if (home == root if home else local[name].is_relative_to(root))}
    if not chosen.isdisjoint(found):
        return chosen
    if any(homes.values()) or _below(found, outermost := min(found, key=len)) != found.keys():
        raise InputError(f"No conversation began in {root}. Name its folder with --project, among: {_listed(found)}.")
    log.warning("The conversations began in %s, which is taken to be this project.", outermost or "an unknown folder")
    return chosen | found.keys()


def _below(folders: Iterable[str], top: str) -> set[str]:
    """The names may come from another system."""
    start = top.replace("\\", "/").rstrip("/") + "/"
    return {name for name in folders if name == top or (top and (name.replace("\\", "/") + "/").startswith(start))}


def _listed(projects: Counter[str]) -> str:
    return some([name for name, _ in projects.most_common()], 10)


def _repository(folder: Path) -> Path | None:
    """The root of the Git repository that it is in. A linked worktree counts as its main one."""
    for root in (folder, *folder.parents):
        with suppress(OSError, ValueError):
            if (git := root / ".git").is_file():
                main, linked, _ = git.read_text().removeprefix("gitdir:").strip().partition("/.git/worktrees/")
                return (root / main).resolve() if linked else root
            if git.is_dir():
                return root
    return None
