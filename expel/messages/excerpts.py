"""Cuts text to a budget of tokens. Repeats go first, and errors and endings last."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, groupby

from expel.core.text import estimate_tokens

CUT, AS_ABOVE = "[...]", "[The same text as above.]"
FEWEST_TOKENS = 30
"""With fewer, an excerpt says next to nothing."""

_WIDTH = 120
_ERROR = re.compile(
    r"FAIL|ERROR|ERR!|FATAL|Traceback|(?:Error|Exception)(?::| in )|(?:error|fatal|panic)(?::|\[| TS)|panicked|not ok"
    r"|\nE  |\*\*\* |[\u2715\u2717\u2718\u274c\u25cf]"
)
_TROUBLE = re.compile(r"(?:error|fail(?:s|ed|ure)?|exception|denied|refused|invalid|cannot|not found|timed out)\b")
_FIGURES = re.compile(r"\d+")
_ERROR_PIECES, _ENDING_PIECES = 3, 5
_MARK_SIZE = len(CUT) + 4
"""In quarters of a token, with the space or the line break and quote mark that may follow it."""


def has_error(text: str) -> bool:
    return bool(_ERROR.search(text) or _TROUBLE.search(text[:_WIDTH].lower()))


def shape(text: str) -> str:
    """The same for texts that differ only in their numbers."""
    return _FIGURES.sub("0", text)


@lru_cache(maxsize=128)
def shorten(text: str, tokens: int) -> str:
    """After the errors and the ending, it keeps the two ends of each line, and lines near the two ends of the text."""
    if estimate_tokens(text) <= tokens:
        return text
    pieces = _pieces(text, max(1, min(_WIDTH, tokens * 2 if text.isascii() else tokens // 2)))
    kept, left = {-1, len(pieces)}, 4 * tokens - _MARK_SIZE
    for number in _by_worth(text, pieces):
        marks = 1 - (number - 1 in kept) - (number + 1 in kept)
        if (size := _size(pieces[number]) + marks * _MARK_SIZE) <= left:
            kept.add(number)
            left -= size
    return _joined(pieces, kept) if left >= 0 else ""


def shares(sizes: Sequence[int], tokens: int, weights: Sequence[int] = ()) -> list[int]:
    """Deals out the tokens by weight. What a small size does not need goes to the others."""
    weights = weights or [1] * len(sizes)
    given, weight = list(sizes), sum(weights)
    for number in sorted(range(len(sizes)), key=lambda number: sizes[number] / weights[number]):
        given[number] = max(0, min(sizes[number], tokens * weights[number] // weight))
        tokens, weight = tokens - given[number], weight - weights[number]
    return given


def shorten_all(texts: Sequence[str], tokens: int) -> list[str]:
    """They share the budget. Each gets a few tokens, and most of the rest go to the last ones and those with errors."""
    sizes = list(map(estimate_tokens, texts))
    if sum(sizes) <= tokens:
        return list(texts)
    least = shares([min(size, FEWEST_TOKENS) for size in sizes], tokens)
    weights = [8 if has_error(text) else 1 for text in texts]
    weights[-3:] = [4 * weight for weight in weights[-3:]]
    more = shares([size - own for size, own in zip(sizes, least, strict=True)], tokens - sum(least), weights)
    return [shorten(text, own + extra) for text, own, extra in zip(texts, least, more, strict=True)]


def said_once(at_least: int) -> Callable[[str, bool], str]:
    """Gives a function that takes out of a text each passage of `at_least` tokens that it has had in an earlier one.

    A tool's result keeps its errors and its ending, which tell whether anything has changed.
    """
    seen: set[str] = set()

    def once(text: str, is_result: bool) -> str:
        pieces = _pieces(text, _WIDTH)
        known = [piece in seen and not (is_result and _ERROR.search(piece)) for piece in pieces]
        known[-1:] = [False] if is_result and pieces else known[-1:]
        seen.update(pieces)
        runs = groupby(zip(known, pieces, strict=True), lambda pair: pair[0])
        passages = [(old, "".join(piece for _, piece in run)) for old, run in runs]
        return "".join(
            AS_ABOVE + passage[len(passage.rstrip()) :] if old and estimate_tokens(passage) >= at_least else passage
            for old, passage in passages
        )

    return once


def _pieces(text: str, width: int) -> list[str]:
    """Lines and sentences, also of text within JSON. Long ones are split further, between words if they have any."""
    within = re.compile(rf".{{0,{width - 1}}}\s|.{{1,{width}}}", re.DOTALL)
    parts = re.sub(r"(\n|\\n|[.!?] |\u3002)", "\\1\ud800", text).split("\ud800")
    return [piece for part in parts if part for piece in ([part] if len(part) <= width else within.findall(part))]


def _size(piece: str) -> int:
    return 4 * len(piece) - 3 * len(piece.encode("ascii", "ignore"))


def _by_worth(text: str, pieces: Sequence[str]) -> list[int]:
    """The pieces' numbers, the most telling first."""
    count, starts = len(pieces), [0, *accumulate(map(len, pieces))]
    shapes = list(map(shape, pieces))
    first, last = dict(zip(reversed(shapes), reversed(range(count)), strict=True)), {s: n for n, s in enumerate(shapes)}
    repeats = {number for number, own in enumerate(shapes) if number not in (first[own], last[own])}

    def matches(pattern: re.Pattern[str], searched: str) -> list[int]:
        found = {min(count, bisect_right(starts, match.end() - 1)) - 1 for match in pattern.finditer(searched)}
        return sorted(found - repeats, key=lambda number: min(number, count - number))

    errors = [*matches(_ERROR, text), *matches(_TROUBLE, text.lower())]
    ending = [number for number in range(count - 1, -1, -1)[:_ENDING_PIECES] if number not in repeats]
    told = [n for error in errors for n in range(error + 1, min(count, error + _ERROR_PIECES)) if n not in repeats]
    breaks = [0, *(number + 1 for number, piece in enumerate(pieces[:-1]) if piece.endswith("\n")), count]

    def depth(number: int) -> tuple[bool, int, int]:
        line = bisect_right(breaks, number) - 1
        in_line = min(number - breaks[line], breaks[line + 1] - number)
        return number in repeats, in_line, min(number, count - number)

    most = [*ending[:1], *errors[:1], *ending[1:2], 0, *errors[1:8], *ending[2:], *told[:16], *errors, *told]
    return list(dict.fromkeys([*most, *sorted(range(count), key=depth)]))


def _joined(pieces: Sequence[str], kept: set[int]) -> str:
    """What is kept of a line stays on a line of its own, and stays quoted if it was."""
    parts, line = [], ""
    for is_kept, numbers in groupby(range(len(pieces)), kept.__contains__):
        run = "".join(pieces[number] for number in numbers)
        line = run.rpartition("\n")[2][:1] if "\n" in run else line or run[:1]
        after = "\n" + "> " * (line == ">") if "\n" in run else " "
        parts.append(run if is_kept else CUT + after)
    return "".join(parts).rstrip()
