"""Text that many tasks share, such as house rules or a schema. It says nothing about any one of them."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache
from itertools import groupby

from expel.core.text import digest

_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=\n)")
_SHARED_WORDS = 40
"""Less than this is a turn of phrase, and is left alone."""


@lru_cache(maxsize=16)
def sentences(text: str) -> frozenset[str]:
    """As digests, so that a store can keep them without the text."""
    parts = _SENTENCE_END.split(text) if _is_long(text) else []
    return frozenset(digest(part.strip()) for part in parts if part.strip())


def shared_sentences(texts: Iterable[str]) -> set[str]:
    """Those that at least a tenth of the texts hold, and at least three."""
    distinct = set(texts)
    counts = Counter(sentence for text in distinct for sentence in sentences(text))
    shared = {sentence for sentence, count in counts.items() if count >= max(3, len(distinct) / 10)}
    return shared if any(without(text, shared) != text for text in distinct) else set()


def without(text: str, shared: Container[str], mark: str = "") -> str:
    """With `mark` in place of each run of `shared` sentences. It stays whole if they are few, or all that it has."""
    if not (shared and _is_long(text)):
        return text
    parts = _SENTENCE_END.split(text)
    runs = [
        (common, "".join(run))
        for common, run in groupby(parts, lambda part: not part.strip() or digest(part.strip()) in shared)
    ]
    if not _is_long(" ".join(run for common, run in runs if common)) or all(common for common, _ in runs):
        return text
    return "".join(mark if common and run.strip() else run for common, run in runs).strip()


def _is_long(text: str) -> bool:
    return len(text.split(maxsplit=_SHARED_WORDS)) >= _SHARED_WORDS
