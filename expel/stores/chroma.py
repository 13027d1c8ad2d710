"""Chroma, as a cache of the stored vectors.

Two writers or a `kill -9` damage an embedded Chroma folder, which may then still open and answer wrongly. So one
process holds the folder under a lock, and trusts it only if the last holder left a mark of a clean exit.
"""

import logging
import os
import shutil
import weakref
from base64 import b64encode
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from filelock import FileLock, Timeout

from expel.core.errors import describe
from expel.core.protocols import Vectors
from expel.io.inherited import never_free
from expel.stores.vectors import SqlVectors

log = logging.getLogger(__name__)

_ADDS_PER_CALL = 5000
_GRAPH = {"space": "cosine", "ef_search": 256}
"""At Chroma's own 100, a pool of 50,000 tasks loses over 2% of the nearest."""
_CLEAN_MARK = "closed-cleanly"


class ChromaCache:
    """In `folder`, or on the server at `url`."""

    _started_in: ClassVar[int | None] = None
    """The process that started embedded Chroma. In its children the threads are missing, and any call would hang."""

    def __init__(self, vectors: SqlVectors, folder: Path, url: str | None = None, *, unused: bool = False) -> None:
        self._vectors, self._folder, self._url = vectors, folder, url
        self._collection: Any = None
        self._release: weakref.finalize[Any, Any] | None = None
        self._copied, self._broken = 0, unused

    def nearest(self, queries: Vectors, count: int) -> list[list[str]]:
        """Task keys for each row. None at all where the cache cannot give as many as it should.

        Embedded Chroma is slow to start, so it first starts when the pool has more tasks than are asked for.
        """
        needless = not self._url and self._vectors.count() <= count and not self._folder.exists()
        try:
            if needless or self._broken or not self._catch_up():
                return [[] for _ in queries]
            wanted = min(count, self._copied)
            found = self._collection.query(query_embeddings=queries, n_results=wanted, include=[])["ids"]
        except Exception as error:
            log.warning("The index failed, so the stored vectors are searched instead. %s", describe(error))
            self.close()
            self._broken = True
            for mark in self._folder.glob(f"*/{_CLEAN_MARK}"):
                mark.unlink(missing_ok=True)
            return [[] for _ in queries]
        return [keys if len(keys) == wanted else [] for keys in found]

    def discard(self, generation: str) -> None:
        """Deletes an outdated copy. If another process holds the folder, that one does so at its next query."""
        self.close()
        try:
            if self._url:
                _connect(self._url).delete_collection(f"tasks-{generation}")
            with suppress(Timeout), FileLock(self._folder.with_suffix(".lock"), blocking=False):
                for copy in self._folder.glob(f"tasks-{generation}-*"):
                    shutil.rmtree(copy)
        except Exception as error:
            log.warning("The old index, which holds vectors but no text, was not deleted. %s", describe(error))

    def close(self) -> None:
        if self._release:
            self._release()
        self._collection, self._copied = None, 0

    def forget(self) -> None:
        """In the child of a fork, which must never close what its parent still holds."""
        if self._release and (held := self._release.detach()):
            never_free((held, self._collection))
        self._collection, self._copied = None, 0

    def _catch_up(self) -> bool:
        name = f"tasks-{self._vectors.generation}"
        if self._collection is None or self._collection.name != name:
            self.close()
            client = _connect(self._url) if self._url else self._hold_folder(name)
            if client is None:
                return False
            self._collection = client.get_or_create_collection(
                name, embedding_function=None, configuration={"hnsw": _GRAPH}
            )
        if self._copied < (stored := self._vectors.count()):
            for start in range(self._collection.count(), stored, _ADDS_PER_CALL):
                keys, vectors = self._vectors.read(skip=start, limit=_ADDS_PER_CALL)
                self._collection.add(ids=keys, embeddings=vectors)
            self._copied = self._collection.count()
            if self._copied > self._vectors.count():
                raise ValueError("it holds more vectors than the store")
        return True

    def _hold_folder(self, name: str) -> Any:
        """A client, or None if the folder is another's."""
        if self._started_in not in (None, os.getpid()):
            return None
        lock = FileLock(self._folder.with_suffix(".lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        import chromadb.config

        with ExitStack() as undo:
            undo.callback(lock.release)
            path, ChromaCache._started_in = self._clean_copy(name), os.getpid()
            client = chromadb.PersistentClient(path, chromadb.config.Settings(anonymized_telemetry=False))
            undo.pop_all()
        self._release = weakref.finalize(self, _close_and_unlock, client, lock, path)
        return client

    def _clean_copy(self, name: str) -> Path:
        """A rebuilt index gets a new folder, because a process never recovers a path that it failed to open."""
        for mark in self._folder.glob(f"{name}-*/{_CLEAN_MARK}"):
            mark.unlink()
            return mark.parent
        for stale in self._folder.glob(f"tasks-{'?' * 16}-{'?' * 8}"):  # Whatever else lies here is not ours.
            shutil.rmtree(stale)
        return self._folder / f"{name}-{uuid4().hex[:8]}"


def _close_and_unlock(client: Any, lock: FileLock, path: Path) -> None:
    try:
        client.close()
        with suppress(OSError):
            (path / _CLEAN_MARK).touch()
    finally:
        lock.release()


def _connect(url: str) -> Any:
    import chromadb.config

    parts = urlsplit(url)
    secure = parts.scheme == "https"
    settings = chromadb.config.Settings(anonymized_telemetry=False)
    login, _, host = parts.netloc.rpartition("@")
    port = parts.port or (443 if secure else 8000)
    address = f"{parts.scheme}://{host if parts.port else f'{host}:{port}'}{parts.path.rstrip('/')}"
    headers = {"Authorization": f"Basic {b64encode(unquote(login).encode()).decode()}"} if login else None
    return chromadb.HttpClient(address, port, secure, headers, settings)
