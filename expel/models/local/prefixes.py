"""Attention states of recent prompts, so that a shared opening is computed once."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor

States = list[tuple[Tensor, Tensor]]
"""Keys and values, layer by layer, each shaped (rows, heads, tokens, width)."""


class PrefixCache:
    """Keeps the most recently used prompts' states, up to `max_bytes`."""

    def __init__(self, max_bytes: int = 512 * 2**20) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[tuple[int, ...], States] = OrderedDict()

    def longest(self, tokens: Sequence[int]) -> tuple[int, States]:
        """The length and states of the longest known opening of `tokens`."""
        lengths = {known: shared_length(known, tokens) for known in self._entries}
        best = max(lengths, key=lengths.__getitem__, default=None)
        if best is None or not (length := lengths[best]):
            return 0, []
        self._entries.move_to_end(best)
        return length, [(k[:, :, :length], v[:, :, :length]) for k, v in self._entries[best]]

    def keep(self, tokens: Sequence[int], states: States) -> None:
        self._entries[tuple(tokens)] = states
        size = sum(map(_size, self._entries.values()))
        while size > self._max_bytes and len(self._entries) > 1:
            size -= _size(self._entries.popitem(last=False)[1])


def shared_length(*sequences: Sequence[int]) -> int:
    """How many opening tokens all the sequences have in common."""
    first, last = min(map(tuple, sequences), default=()), max(map(tuple, sequences), default=())
    return next((index for index, token in enumerate(first) if token != last[index]), len(first))


def _size(states: States) -> int:
    return 2 * len(states) * states[0][0].nbytes
