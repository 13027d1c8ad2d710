"""Finds the solved tasks most like a text, by its meaning and its rare words."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

from expel.core.protocols import Embedder, Ranking, Vectors
from expel.messages.shared_text import shared_sentences, without
from expel.stores import forking, words
from expel.stores.chroma import ChromaCache
from expel.stores.vectors import SqlVectors

log = logging.getLogger(__name__)

_FROM_CACHE = 64
_ASKED_AT_ONCE = 32
_EMBEDDED_PER_COMMIT = 512
_REMEMBERED = 4096
_SMALL_POOL = 256
"""Up to this size every new task leads to a search for shared text, and after it only a doubling of the pool."""


@dataclass(frozen=True)
class EmbedderChoice:
    load: Callable[[str], Embedder]
    """Turns a name into the model. It is not called while the pool has no success."""
    wanted: str | None
    default: str
    """For a store that has no embedder yet, if none is wanted."""


class TaskIndex:
    def __init__(self, vectors: SqlVectors, cache: ChromaCache, embedder: EmbedderChoice) -> None:
        self._vectors, self._cache, self.choice = vectors, cache, embedder
        self._lock = threading.RLock()
        self._hinted = False
        self._vector_of = lru_cache(_REMEMBERED)(lambda name, text: embedder.load(name)([text])[0])
        forking.watched.add(self)

    def before_fork(self) -> None:
        """The parent goes on with its index."""

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = threading.RLock()
            self._cache.forget()

    def nearest(self, text: str) -> Iterator[str]:
        for _, keys in self.nearest_to_each([text]):
            yield from keys

    def nearest_to_each(self, texts: Sequence[str]) -> Iterator[Ranking]:
        """Chroma gives the first few. Exact search gives the rest, or all if Chroma cannot."""
        if not self.catch_up():
            yield from ((False, iter(())) for _ in texts)
            return
        shared = self._vectors.shared
        for start in range(0, len(texts), _ASKED_AT_ONCE):
            self._hint(texts[start])
            asked = [without(text, shared) for text in texts[start : start + _ASKED_AT_ONCE]]
            queries = self.embed(asked)
            with self._lock:
                firsts = self._cache.nearest(queries, _FROM_CACHE)
            yield from map(self._continued, firsts, asked, queries)

    @property
    def embed(self) -> Embedder:
        return self.choice.load(self.embedder_name)

    def embed_tasks(self, texts: Sequence[str]) -> Vectors:
        """Without the text that most of these tasks share."""
        shared = shared_sentences(texts)
        return self.embed([without(text, shared) for text in texts])

    def closeness(self, text: str, groups: Sequence[Sequence[str]]) -> list[float]:
        """For each group of texts, the cosine of its nearest to this one, plus a bonus for a shared identifier.

        The groups' vectors are remembered.
        """
        name, shared = self.embedder_name, self._vectors.shared
        query = self.embed([without(text, shared)])[0]
        own = [[without(one, shared) for one in group] for group in groups]
        gains = zip(own, words.bonuses_among(own, without(text, shared)), strict=True)
        return [max(float(self._vector_of(name, one) @ query) for one in group) + bonus for group, bonus in gains]

    def adopt_embedder(self) -> None:
        """Has the store remember the wanted embedder. Raises if it holds the vectors of another."""
        if self.choice.wanted:
            self._vectors.adopt(self.choice.wanted)

    def rebuild(self) -> int:
        """Embeds every solved task anew, and returns how many there are."""
        self.embed(["The new embedder must work before the old vectors go."])
        with self._lock:
            self._vectors.reset(self.embedder_name)
            return self.catch_up()

    def discard(self, generation: str) -> None:
        with self._lock:
            self._cache.discard(generation)

    def close(self) -> None:
        with self._lock:
            self._cache.close()

    def _continued(self, first: Sequence[str], text: str, query: Vectors) -> Ranking:
        def rest() -> Iterator[str]:
            yield from (key for key in self._vectors.ranked(query) if key not in first)

        first = first or list(islice(self._vectors.ranked(query), _FROM_CACHE))
        bonuses = words.bonuses(self._vectors.db, text)
        cosines = self._vectors.cosines({*first, *bonuses}, query)
        if bonuses:
            found = (key for key in dict.fromkeys([*first, *bonuses]) if key in cosines)
            first = sorted(found, key=lambda key: -cosines[key] - bonuses.get(key, 0))
        floor = self._vectors.least_related()
        return any(cosine + bonuses.get(key, 0) >= floor for key, cosine in cosines.items()), chain(first, rest())

    def _hint(self, text: str) -> None:
        if self._hinted or text.isascii():
            return
        letters = [character for character in text[:500] if character.isalpha()]
        not_latin = sum(letter > "\u024f" for letter in letters)
        if self.embedder_name == self.choice.default and 2 * not_latin > len(letters):
            self._hinted = True
            log.warning(
                "The default embedder reads English, so it finds poor examples for text in this script. "
                "Run: expel reindex --embedder paraphrase-multilingual-MiniLM-L12-v2"
            )

    def catch_up(self) -> int:
        """Embeds the solved tasks that are new, and returns how many have a vector."""
        if not self._vectors.db.exists():
            return 0
        with self._lock:
            self.adopt_embedder()
            name, missing = self.embedder_name, self._vectors.missing()
            if missing and (
                (count := self._vectors.count()) < _SMALL_POOL
                or count.bit_length() < (count + len(missing)).bit_length()
            ):
                self._vectors.review_shared(name)
                missing = self._vectors.missing()
            for start in range(0, len(missing), _EMBEDDED_PER_COMMIT):
                keys, whole = zip(*missing[start : start + _EMBEDDED_PER_COMMIT], strict=True)
                shared = self._vectors.shared
                texts = [without(text, shared) for text in whole]
                self._vectors.add(name, keys, texts, self.choice.load(name)(texts))
            return self._vectors.count()

    @property
    def embedder_name(self) -> str:
        return self.choice.wanted or self._vectors.embedder or self.choice.default
