"""`Experience.skills`: the library, and the three methods that fill it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from expel.commands import explore, library
from expel.commands.evoskill import evoskill
from expel.commands.session import Session
from expel.core.errors import InputError
from expel.core.skills import Skill
from expel.factories.tasks import read_tasks
from expel.io.text import read_text
from expel.runners.sync import blocking
from expel.settings import options, typed
from expel.skills import code, folders
from expel.skills.library import Library
from expel.skills.reports import Added, Evolution, Exploration, Solution
from expel.skills.testing import SkillRun
from expel.tasks.files import TaskSource


@dataclass(frozen=True)
class Skills:
    """Iterate for the newest version of each, the retired too. `**settings` are as for `Experience`'s methods."""

    _library: Library
    _session: Callable[..., AbstractAsyncContextManager[Session]]

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._library.store.current())

    def __len__(self) -> int:
        return len(self._library.store.current())

    def get(self, name: str) -> Skill:
        return self._library.get(name)

    def history(self, name: str) -> list[Skill]:
        """Every version, oldest first."""
        return self._library.store.versions(self.get(name).name)

    def callers(self, name: str) -> list[Skill]:
        return self._library.callers(self.get(name).name)

    def duplicates(self) -> list[tuple[Skill, Skill]]:
        return self._library.duplicates()

    def used(self, *names: str) -> None:
        """Counts a use that we cannot see, such as your own agent following a skill's instructions."""
        self._library.used(names)

    def retire(self, name: str, reason: str = "A person retired it.") -> Skill:
        """It is offered no more. The skills that call it still can."""
        return self._library.retire(name, reason or "A person retired it.")

    def restore(self, name: str) -> Skill:
        return self._library.retire(name, None)

    def export_folders(self, path: str | PathLike[str], *, replace: bool = False) -> list[Path]:
        """One Agent Skills folder for each skill in use, and for any retired one that those call."""
        return folders.write_folders(library.in_use(self._library), Path(path), replace=replace)

    async def aadd(self, path: str | PathLike[str], **settings: Unpack[typed.RunSkillOptions]) -> list[Added]:
        """From a Python file, each function with a docstring; from a folder, its Agent Skills.

        A name that exists gets a new version, and the skills that call it are tested again.
        """
        async with self._session(options.RUN_SKILL, settings) as session:
            return await library.add(_read(Path(path)), session)

    async def arollback(self, name: str, version: int, **settings: Unpack[typed.RunSkillOptions]) -> Added:
        """Stores an old version as the newest."""
        if not 0 <= version < len(versions := self.history(name)):
            raise InputError(f"{name} has the versions 0 to {len(versions) - 1}.")
        async with self._session(options.RUN_SKILL, settings) as session:
            return (await library.add([versions[version].replace(note=f"Back to version {version}.")], session))[0]

    async def amerge(self, *stores: str | PathLike[str]) -> list[Added]:
        """Takes in other stores' skills. Where names or descriptions match, the better EvoSkill run's stays."""
        async with self._session({}, {}) as session:
            return library.merge_stores(list(map(Path, stores)), session)

    async def arun(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        expect: str = "",
        **settings: Unpack[typed.RunSkillOptions],
    ) -> SkillRun:
        """Calls a code skill in a fresh `world`, as a test. With `expect`, the world must also show that text."""
        async with self._session(options.RUN_SKILL, settings) as session:
            return await library.run(self.get(name), arguments or {}, expect, session)

    async def avoyager(self, **settings: Unpack[typed.ExploreOptions]) -> Exploration:
        """Explores a text `world` for `iterations` rounds of writing code."""
        async with self._session(options.VOYAGER, settings) as session:
            return await explore.run_voyager(session)

    async def askillweaver(self, **settings: Unpack[typed.ExploreOptions]) -> Exploration:
        """Practises on the website `world`, for `iterations` tasks. That changes the site."""
        async with self._session(options.SKILLWEAVER, settings) as session:
            return await explore.run_skillweaver(session)

    async def aevoskill(self, tasks: TaskSource, **settings: Unpack[typed.RunOptions]) -> Evolution:
        """Evolves instruction skills for the `agent`, and tests the winner once."""
        async with self._session(options.EVOSKILL, settings, tasks) as session:
            return await evoskill(read_tasks(tasks, session.settings), session)

    async def asolve(self, goal: str, **settings: Unpack[typed.ExploreOptions]) -> Solution:
        """Works towards one goal in the `world`, with the library frozen."""
        async with self._session(options.SOLVE, settings) as session:
            return await explore.solve(goal, session)

    add, rollback, merge, run = blocking(aadd), blocking(arollback), blocking(amerge), blocking(arun)
    voyager, skillweaver, evoskill = blocking(avoyager), blocking(askillweaver), blocking(aevoskill)
    solve = blocking(asolve)


def _read(path: Path) -> Sequence[Skill]:
    if path.is_dir() or path.suffix.lower() == ".md":
        return folders.read_folders(path)
    source = read_text(path)
    try:
        return code.skills_in(source)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
