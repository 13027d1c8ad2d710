"""`Release`: guidance from one frozen file."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from expel.commands.release import ReleaseDiff, diff
from expel.core.guidance import Guidance
from expel.core.records import Task, Trajectory
from expel.core.releases import Manifest
from expel.factories.releases import open_release
from expel.factories.tasks import read_task
from expel.guidance.recall import Recall
from expel.guidance.retrievers import Retriever
from expel.runners.sync import threaded
from expel.settings import sources, typed


class Release:
    """Serve guidance from a release file, without a store.

    ```python
    guidance = Release("v1.release").recall("My card has not arrived")
    ```

    The file is read into memory once and nothing is written, so many processes can share it.

    Args:
        path: A file written by `Experience.release` or `expel release`.
        retriever: Your own retriever, if the release was made with one. `recall` raises `InputError` without it.
        **settings: How to reach the embedding server, such as `base_url`. You need them only if the release was made
            with an embedder that runs on a server.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        retriever: str | Retriever | None = None,
        **settings: Unpack[typed.ConnectionOptions],
    ) -> None:
        self.path = Path(path)
        self._settings = sources.load(None, {**settings, "retriever": retriever})
        self._opened = open_release(self.path, self._settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """It holds no file open, so there is nothing to close."""

    @property
    def manifest(self) -> Manifest:
        """The release's insights, skills and settings, and the time at which it was made."""
        return self._opened.manifest

    def examples(self) -> list[Trajectory]:
        """Return the successful trajectories that the release can show as examples."""
        return list(self._opened.recall.pool.stream())

    def recall(self, task: str | Task | Sequence[Any]) -> Guidance:
        """Return the guidance that the store would have given for `task` when the release was made.

        In a conversation, pass the chat messages so far as `task`.
        """
        return self._recall.guidance(read_task(task, self._settings))

    def diff(self, newer: "Release") -> ReleaseDiff:
        """Return what changed between this release and a newer one."""
        return diff(self._opened, newer._opened)

    @cached_property
    def _recall(self) -> Recall:
        return self._opened.serving(self._settings.retriever, alone=True)

    arecall = threaded(recall)
