"""Writes a file whole or not at all: a full disk or Ctrl-C must not cost a person the one that they had."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from filelock import FileLock

from expel.core.errors import InputError

_PARTIAL = ".expel-partial-"


@contextmanager
def atomic_write(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """It keeps its permissions, and a link keeps pointing to it. A pipe or a device is written to directly."""
    if path.exists() and not replace:
        raise InputError(f"{path} exists. Use --force to replace it.")
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        with scratch_folder(target.parent) as scratch:
            with (draft := scratch / target.name).open("wb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """It is locked while in use. Any that a killed process left in `parent` is deleted first."""
    sweep(parent)
    with TemporaryDirectory(prefix=_PARTIAL, dir=parent) as name, FileLock(Path(name, "lock")):
        (drafts := Path(name, "drafts")).mkdir()
        yield drafts


def sweep(parent: Path) -> None:
    """Deletes the scratch folders that no process holds any more."""
    for drafts in parent.glob(f"{_PARTIAL}*/drafts"):
        with suppress(OSError), FileLock(drafts.with_name("lock"), blocking=False):  # A timeout is an OSError.
            shutil.rmtree(drafts.parent, ignore_errors=True)
