"""Notices a server that cuts a prompt to fit its context window and still answers, as Ollama does.

The only sign is its count of the prompt's tokens. Tokenizers differ, so a low count is just a suspicion. The prompt is
then sent again with words added to its oldest turn, and if the count stays the same, the server did not read that turn.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from itertools import accumulate

from expel.core.chat import Request, ask
from expel.core.errors import TooLong
from expel.core.text import estimate_tokens

Count = Callable[[Request], Awaitable[int]]
"""Sends a request, and gives the server's count of its prompt."""

_SMALLEST_WINDOW = 512
_CHECKED_FROM = 1000
_SLACK = 16
_DENSEST = 4
"""Tokens for one piece."""
_REMEMBERED = 4096
_IDEOGRAPH, _MARK = r"\u2e80-\u9fff\uac00-\ud7af", r"!-/:-@\[-`{-~\u2500-\u25ff"
_PIECE = re.compile(rf"[{_IDEOGRAPH}]{{1,2}}|\d{{1,3}}|[{_MARK}]?[^\s\d{_MARK}{_IDEOGRAPH}]{{1,12}}|[{_MARK}]{{1,32}}")
"""Tokenizers seldom join two of these into one token."""


class Window:
    def __init__(self) -> None:
        self._rate = 1.0
        """The fewest tokens that this server is known to make of a piece."""
        self._read: dict[int, int] = {}
        """The counts of recent prompts, which a conversation's next prompt begins with."""
        self._counts: set[int] = set()
        """The lowest and the highest so far. A server that has only one may be giving a placeholder."""
        self._had_a_short_one = self._has_cut = False
        self._probing = asyncio.Lock()

    async def cut(self, request: Request, read: int, count: Count) -> bool | None:
        """Whether the server, which counted `read` tokens, left a part out. None if its low count proves nothing."""
        self._note(read)
        sizes = [_pieces(message.content) for message in request.messages]
        if sum(sizes) < _CHECKED_FROM and read < _CHECKED_FROM:
            self._had_a_short_one = True
        keys = list(accumulate((hash((m.role, m.content)) for m in request.messages), lambda *both: hash(both)))
        shared = max((length for length, key in enumerate(keys[:-1], 1) if key in self._read), default=0)
        known, added = self._read[keys[shared - 1]] if shared else 0, sum(sizes[shared:])
        if self._suspect(read, known, added):
            async with self._probing:
                if self._suspect(read, known, added):
                    if not await self._counts_in_earnest(read, sizes[-1], count):
                        return None
                    if not await self._reads_the_oldest_turn(request, read, count):
                        self._has_cut = True
                        return True
                    self._rate = min(self._rate, max(self._rate / 2, 0.9 * (read - known) / max(1, added)))
        self._read[keys[-1]] = read
        if len(self._read) > _REMEMBERED:
            del self._read[next(iter(self._read))]
        return False

    def _suspect(self, read: int, known: int, added: int) -> bool:
        """Too few tokens for the text, or just as many as a usual window holds, which no prompt has passed yet.

        Once the server has cut a prompt, any that might be longer than it has ever read is suspect.
        """
        if self._has_cut and known + _DENSEST * added > max(self._counts):
            return True
        window = 1 << (read - 1).bit_length()
        is_full = read >= max(_CHECKED_FROM, window - window // 64) and max(self._counts) <= window
        least = min(1, 2 * self._rate) * known + self._rate * added
        return is_full or (known + added >= _CHECKED_FROM and read + _SLACK < least)

    async def _counts_in_earnest(self, read: int, latest: int, count: Count) -> bool:
        """A server that cuts keeps the latest message, or as much of it as fits."""
        if len(self._counts) == 1 and not self._had_a_short_one and read >= min(_SMALLEST_WINDOW, latest // 2):
            self._note(await count(ask("Be brief.", "Say OK.")))
            self._had_a_short_one = True
        return len(self._counts) > 1

    async def _reads_the_oldest_turn(self, request: Request, read: int, count: Count) -> bool:
        messages = list(request.messages)
        oldest = next((number for number, message in enumerate(messages) if message.role != "system"), 0)
        padding = "and " * (_SLACK + read // 48)
        messages[oldest] = messages[oldest].replace(content=padding + messages[oldest].content)
        try:
            self._note(padded := await count(request.replace(messages=messages)))
        except TooLong:  # A server that refuses what does not fit cuts nothing.
            return True
        return abs(padded - read) > 2  # It falls if the added words are what no longer fits.

    def _note(self, read: int) -> None:
        self._counts = {min([read, *self._counts]), max([read, *self._counts])}


@lru_cache(maxsize=256)
def _pieces(text: str) -> int:
    return min(len(_PIECE.findall(text)), estimate_tokens(text))
