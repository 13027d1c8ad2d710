"""Downloads a benchmark's official files."""

import hashlib
import logging
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import httpx2

from expel.core.errors import ExpelError, InputError
from expel.io import limits
from expel.io.http import user_agent
from expel.tasks.benchmarks.catalogue import BENCHMARKS, benchmark_rows, found

log = logging.getLogger(__name__)


def fetch(name: str, data: Path, mirror: str | None, timeout: float) -> list[Path]:
    """Gives the files that it wrote. None is replaced, and none is kept unless all can be read.

    A `mirror` has the official files as `NAME/FILE`.
    """
    benchmark, folder = BENCHMARKS[name], data / name
    try:
        data.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=data, prefix=".fetching-") as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            for url in benchmark.urls:
                file = url.rpartition("/")[2]
                unpacked = file.endswith(".zip") and all(found(name, p, data) for p in benchmark.splits.values())
                if unpacked or (folder / file).exists():
                    continue
                if mirror:
                    _download(f"{mirror.rstrip('/')}/{name}/{file}", draft / file, timeout)
                else:
                    _from_either(url, benchmark.second_source, draft / file, timeout)
            _check(name, Path(scratch))
            return list(_move_new(draft, folder))
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def _from_either(url: str, second_source: tuple[str, str] | None, path: Path, timeout: float) -> None:
    try:
        _download(url, path, timeout)
    except ExpelError as error:
        if not second_source:
            raise
        copy, checksum = second_source
        log.warning("The authors' address failed, so a copy is taken from %s.", copy)
        _download(copy, path, timeout)
        if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise ExpelError(f"{error} The copy at {copy} differs from the original, so it was not kept.") from error


def _download(url: str, path: Path, timeout: float) -> None:
    try:
        with httpx2.stream("GET", url, headers=user_agent(), timeout=timeout, follow_redirects=True) as response:
            if not response.is_success:
                raise ExpelError(f"{url} answered HTTP {response.status_code}. If it has moved, use --mirror.")
            with path.open("wb") as file:
                for piece in response.iter_bytes():
                    file.write(piece)
                    limits.check_size(file.tell(), limits.FILE_BYTES, url)
        if path.suffix == ".zip":
            _unpack_games(path)
    except (httpx2.HTTPError, httpx2.InvalidURL, zipfile.BadZipFile, zlib.error) as error:
        raise ExpelError(
            f"Could not get {url}: {error or type(error).__name__}. Try again, or use --mirror."
        ) from error


def _unpack_games(archive: Path) -> None:
    """`extract` keeps every name inside the folder."""
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            if PurePosixPath(entry.filename).name == "game.tw-pddl":
                limits.check_size(entry.file_size, limits.RECORD_BYTES, entry.filename)
                zipped.extract(entry, archive.parent)
    archive.unlink()


def _check(name: str, data: Path) -> None:
    """An error page can come with HTTP 200."""
    for path in filter(None, (found(name, pattern, data) for pattern in BENCHMARKS[name].splits.values())):
        try:
            problem = None if benchmark_rows(name, path, data) else "It is empty."
        except InputError as error:
            problem = str(error).replace(str(path), path.name)
        if problem:
            raise ExpelError(f"What came is not {name}, so nothing was kept. {problem}")


def _move_new(draft: Path, folder: Path) -> Iterator[Path]:
    """A whole folder moves at once, so that an interrupted fetch leaves no part of a split."""
    folder.mkdir(exist_ok=True)
    for path in sorted(draft.iterdir()):
        if not (folder / path.name).exists():
            yield path.rename(folder / path.name)
        elif path.is_dir() and path.name.startswith("json_"):
            yield from _move_new(path, folder / path.name)
