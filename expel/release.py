"""`Release`: guidance from one frozen file."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from expel.commands.release import diff
from expel.core.guidance import Guidance
from expel.core.records import Task, Trajectory
from expel.core.releases import Manifest, ReleaseDiff
from expel.factories.releases import open_release
from expel.factories.tasks import read_task
from expel.runners.sync import threaded
from expel.settings import sources, typed


class Release:
    """A file of `Experience.release`, read once into memory. It writes nothing, and many processes can share it.

    `**settings` matter only if its embedder is an endpoint's: they say how to reach that.
    """

    def __init__(self, path: str | PathLike[str], **settings: Unpack[typed.ConnectionOptions]) -> None:
        self.path = Path(path)
        self._settings = sources.load(None, settings)
        self._opened = open_release(self.path, self._settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """It holds no file open, so there is nothing to close."""

    @property
    def manifest(self) -> Manifest:
        """Its insights, skills and settings, and when it was made."""
        return self._opened.manifest

    def examples(self) -> list[Trajectory]:
        """The stored successes that it may show."""
        return list(self._opened.recall.pool.stream())

    def recall(self, task: str | Task | Sequence[Any]) -> Guidance:
        """What the store gave when the release was made. The task may also be the chat messages so far."""
        return self._opened.recall.guidance(read_task(task, self._settings))

    def diff(self, newer: "Release") -> ReleaseDiff:
        """What changed from this release to that one."""
        return diff(self._opened, newer._opened)

    arecall = threaded(recall)
