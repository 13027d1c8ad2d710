"""Chroma, as a cache of the stored vectors.

Two writers or a `kill -9` damage an embedded Chroma folder, which may then still open and answer wrongly. So one
process holds the folder under a lock, and trusts it only if the last holder left a mark of a clean exit.
"""

import logging
import shutil
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from expel.core.errors import describe
from expel.core.protocols import Vectors
from expel.stores.vectors import SqlVectors

log = logging.getLogger(__name__)

_ADDS_PER_CALL = 5000


class ChromaCache:
    """In `folder`, or on the server at `url`."""

    def __init__(self, vectors: SqlVectors, folder: Path, url: str | None = None) -> None:
        self._vectors, self._folder, self._url = vectors, folder, url
        self._clean_mark = folder.with_suffix(".clean")
        self._collection: Any = None
        self._release: weakref.finalize[Any, Any] | None = None
        self._broken = False

    def nearest(self, query: Vectors, count: int) -> list[str]:
        """Task keys. None at all if the cache cannot give as many as it should."""
        try:
            if self._broken or not self._catch_up():
                return []
            wanted = min(count, self._vectors.count())
            found = self._collection.query(query_embeddings=query[None], n_results=wanted, include=[])["ids"][0]
        except Exception as error:
            log.warning("The index failed, so the stored vectors are searched instead. %s", describe(error))
            self.close()
            self._broken = True
            with suppress(OSError):
                self._clean_mark.unlink()
            return []
        return list(found) if len(found) == wanted else []

    def close(self) -> None:
        if self._release:
            self._release()
        self._collection = None

    def _catch_up(self) -> bool:
        name = f"tasks-{self._vectors.generation}"
        if self._collection is None or self._collection.name != name:
            self.close()
            client = _connect(self._url) if self._url else self._hold_folder(name)
            if client is None:
                return False
            self._collection = client.get_or_create_collection(
                name, embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
            )
        for start in range(self._collection.count(), self._vectors.count(), _ADDS_PER_CALL):
            keys, vectors = self._vectors.read(skip=start, limit=_ADDS_PER_CALL)
            self._collection.add(ids=keys, embeddings=vectors)
        if self._collection.count() > self._vectors.count():
            raise ValueError("it holds more vectors than the store")
        return True

    def _hold_folder(self, name: str) -> Any:
        """A client, or None if the folder is another's."""
        lock = FileLock(self._folder.with_suffix(".lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        import chromadb.config

        clean = self._clean_mark.exists() and self._clean_mark.read_bytes() == name.encode()
        self._clean_mark.unlink(missing_ok=True)
        if not clean and self._folder.exists():
            shutil.rmtree(self._folder)
        client = chromadb.PersistentClient(self._folder, chromadb.config.Settings(anonymized_telemetry=False))
        self._release = weakref.finalize(self, _let_go, client, lock, self._clean_mark, name)
        return client


def _let_go(client: Any, lock: FileLock, clean_mark: Path, name: str) -> None:
    try:
        client.close()
        with suppress(OSError):
            clean_mark.write_bytes(name.encode())
    finally:
        lock.release()


def _connect(url: str) -> Any:
    import chromadb.config

    parts = urlsplit(url)
    secure = parts.scheme == "https"
    settings = chromadb.config.Settings(anonymized_telemetry=False)
    return chromadb.HttpClient(parts.hostname or "", parts.port or (443 if secure else 8000), secure, settings=settings)
