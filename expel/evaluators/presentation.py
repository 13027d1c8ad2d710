"""What can differ between two ways of writing one answer: what stands around it, and how it is spelt."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from itertools import product

from expel.evaluators.characters import FULL_STOPS, UNSPACED, in_usual_characters
from expel.evaluators.forms import case_matters, zero_matters

_MARKUP = (
    r"```[\w+-]*[ \t]*\n(.*)```",
    r"\*\*(.+)\*\*",
    r"\$\$?([^$]+)\$\$?",
    r"\\[(\[](.+)\\[)\]]",
    r"\\(?:boxed|fbox)\s*\{(.+)\}",
)
"""Around a whole answer, these never mean anything."""
_WRAPPERS = (
    r"`+([^`]+)`+",
    r"\*([^*]+)\*",
    r"_([^_]+)_",
    r"[\u00ab\u300c\u300e\u201e](.+)[\u00bb\u300d\u300f\"]",
    r"([\"'])(?P<inner>.+)\1",
    r"<(answer|final_answer|b|i|em|strong|code|p)>(?P<inner>.+)</\1>",
    r"(?i:[#* ]*(?:(?:so|thus|therefore),? )?(?:the |my )?(?:final |correct )?answer\**(?: is\b:?|:))"
    r"(?:\*\*(?=\s))?(.+)",
    rf"(.*[^.\s])(?:\.|\s?[{FULL_STOPS[1:]}])",
    r"(?s:(?:(?!```).)*)(```(?:(?!```).)+```)(?:(?!```).)*",
)
"""These may be part of an expected answer, so they are taken off the reply alone, one at a time."""
_AROUND_EITHER, _AROUND_A_REPLY = (
    [re.compile(pattern, re.DOTALL) for pattern in patterns] for patterns in (_MARKUP, _MARKUP + _WRAPPERS)
)
_DEEPEST = 8
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_QUALIFIED = re.compile(
    r"(?:[-\u2212\d]\$?|(?:\bnot|\bor|n't|^\w,) \$?)\\(?:boxed|fbox)"
    r"|\}[$\s,;.]*(?:(?:is|was) (?:wrong|not|incorrect)|or|but)\b"
)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2010\u2011\u2018\u2019\u201c\u201d", "----''\"\"")
_WITHIN = (
    (re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm))\s*\{([^{}]*)\}"), r"\1"),
    (re.compile(r"\\(?:left|right)(?![a-z])|\\[!,;]"), ""),
    (re.compile(r"(?<![\w*)])\*\*(\w[^*]*)\*\*(?![\w*(])"), r"\1"),
    (re.compile(r"\\[dt]frac"), r"\\frac"),
    (re.compile(r"(?<![\w}])\\frac\{(\d+)\}\{(\d+)\}"), r"\1/\2"),
    (re.compile(r"\\([%$])|\{(,)\}"), r"\1\2"),
)
_OPTION = re.compile(r"\(?([A-Za-j])\)")
_THOUSANDS = re.compile(r"(?<![\d.,])(?:[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?!,?\d)")
_TUPLE = re.compile(r"([(\[{][-\d., ]+[)\]}])")
_DECIMAL = re.compile(r"(-?[$\u20ac\u00a3]?)((?:0|[1-9]\d*|)\.\d+|[1-9](?:\.\d+)?e[-+]\d{1,3})(%?)")
_LETTER = rf"[^\W\d{UNSPACED}]"
_IDLE_SPACE = re.compile(rf"(?<={_LETTER}) (?={_LETTER})|(?<=[\d.]) (?=\.?\d)|(?P<idle> )")
"""A space counts between two words and between two numbers."""


def layers(reply: str) -> Iterator[str]:
    """The reply, and then what is left of it as each wrapper comes off."""
    yield from _unwrapped(_plain(reply), _AROUND_A_REPLY)
    if boxed := _boxed(reply):
        yield from _unwrapped(_plain(boxed), _AROUND_A_REPLY)


def without_markup(expected: str) -> str:
    *_, bare = _unwrapped(_plain(expected), _AROUND_EITHER)
    return bare


def alike(given: str, expected: str, asked: str) -> bool:
    """Whether they are two ways to write one answer to the task that was `asked`."""
    return any(
        _folded(one) == _folded(other) and not (zero_matters(one, other, asked) or case_matters(one, other, asked))
        for one, other in product(_spellings(given), _spellings(expected))
    )


def _spellings(text: str) -> set[str]:
    """A comma between digits is read both ways, as in 100,200. In brackets it only separates, as in (1,200)."""
    for pattern, replacement in _WITHIN:
        text = pattern.sub(replacement, text)
    text = re.sub(rf"(?<=[^. ])(?:\.| ?[{FULL_STOPS[1:]}])$", "", " ".join(text.split()))
    text = option[1] if (option := _OPTION.fullmatch(text)) else text
    joined = "".join(
        part if place % 2 else _THOUSANDS.sub(lambda number: re.sub(r"\D", "", number[0]), part)
        for place, part in enumerate(_TUPLE.split(text))
    )
    return {text, joined}


def _folded(text: str) -> str:
    text = text.casefold().replace("i\u0307", "i")  # What the Turkish capital dotted I folds to.
    return _by_value(_IDLE_SPACE.sub(lambda space: "" if space["idle"] else " ", text))


def _plain(text: str) -> str:
    """JSON keeps its characters, since a quote in it matters."""
    text = unicodedata.normalize("NFC", text).strip()
    return text if re.search(r'[\[{]\s*"', text) else in_usual_characters(text).translate(_TYPOGRAPHY).strip()


def _unwrapped(text: str, wrappers: list[re.Pattern[str]]) -> Iterator[str]:
    for _ in range(_DEEPEST):
        yield text
        matches = filter(None, (wrapper.fullmatch(text) for wrapper in wrappers))
        inner = (found[found.re.groupindex.get("inner", 1)].strip() for found in matches)
        if not (text := next((one for one in inner if one != text), "")):
            return


def _boxed(reply: str) -> str | None:
    """The last box, unless another box or the words around it on its line say something else."""
    line = next((line for line in reversed(reply.splitlines()) if _BOX.search(line)), "")
    contents = {_up_to_its_brace(part) for part in _BOX.split(line)[1:]}
    return contents.pop() if len(contents) == 1 and not _QUALIFIED.search(line) else None


def _up_to_its_brace(text: str) -> str | None:
    depth = 1
    for brace in re.finditer(r"(?<!\\)[{}]", text):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return text[: brace.start()]
    return None


def _by_value(text: str) -> str:
    """2.50 is 2.5, but 007 is not 7."""
    number = _DECIMAL.fullmatch(text)
    if not number:
        return text
    return number[1] + re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", f"{Decimal(number[2]):f}") + number[3]
