"""A Bloom filter of each trajectory's trigrams, so that a search reads only the texts that may hold its terms.

The filters are stored, so their hash and layout are part of the store's format.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BITS = 7
"""Of each byte, because SQLite can read a byte only as an ASCII character."""
_CHARACTERS_PER_BYTE = 6
_TESTED = 8


def sketch(text: str) -> bytes:
    hashes, size = _hashes(text), len(text) // _CHARACTERS_PER_BYTE + 1
    bits = np.zeros((size, _BITS), np.bool_)
    bits[hashes // _BITS % size, hashes % _BITS] = True
    return np.packbits(bits, axis=1, bitorder="little").tobytes()


def may_hold(term: str) -> str:
    """A condition on the column `bits`, which the sketch of every text with the term meets."""
    places = (divmod(int(one), _BITS) for one in np.unique(_hashes(term))[:_TESTED])
    tests = (f"unicode(substr(bits, {byte} % length(bits) + 1, 1)) & {1 << bit}" for byte, bit in places)
    return " AND ".join(tests) or "1"


def _hashes(text: str) -> NDArray[np.integer[Any]]:
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.uint64)
    return (codes[:-2] << 42 | codes[1:-1] << 21 | codes[2:]) * np.uint64(0x9E3779B97F4A7C15) >> 33
