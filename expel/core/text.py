"""Pure functions on text: identity, size and quoting."""

import ast
import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

_REASONING = re.compile(
    r"<(think|thinking|reasoning)>.*?(?:</\1>|\Z)|(?-i:\[THINK\].*?(?:\[/THINK\]|\Z))", re.DOTALL | re.IGNORECASE
)
_UNOPENED_REASONING = re.compile(r"\A.*(?:</(?:think|thinking|reasoning)>|\[/THINK\])", re.DOTALL | re.IGNORECASE)
_SORTED = json.JSONEncoder(sort_keys=True)
_QUOTED = r"""(?:")(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+(?:')"""
_CUT = " [...]"
_APOSTROPHES = str.maketrans("", "", "'\u2019")
_PUNCTUATION = re.compile(r"""[;:!?"()\[\]\u2013\u2014\u201c\u201d\u3001\u3002]|[.,](?!\d)|-(?! ?\d)""")
"""But for that of figures, such as 1.5 or -2."""


def digest(*parts: object) -> str:
    """A short id that depends only on the JSON values given."""
    return hashlib.sha256(_SORTED.encode(parts).encode()).hexdigest()[:16]


def one_line(text: str) -> str:
    return " ".join(text.split())


def canonical(text: str) -> str:
    """The form in which two insights, or two instructions, count as the same."""
    return one_line(unicodedata.normalize("NFC", text)).casefold().rstrip(".。! ")


@lru_cache(maxsize=8192)
def wording(instruction: str) -> str:
    """The form in which a test task counts as one that was seen: a digest of its words, without their punctuation."""
    text = unicodedata.normalize("NFKC", instruction).casefold().translate(_APOSTROPHES)
    return digest(_PUNCTUATION.sub(" ", text).split())


def well_formed(text: str) -> str:
    """Replaces half characters, which JSON escapes can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def listed_texts(text: str) -> list[str]:
    """The items of a list of texts, as JSON, Python or NumPy writes one. Empty for anything else."""
    if not re.fullmatch(rf"\s*\[(?:\s*(?:{_QUOTED})\s*,?)++\s*\]\s*", text):
        return []
    with suppress(ValueError, SyntaxError):
        return [json.loads(one) if one[0] == '"' else ast.literal_eval(one) for one in re.findall(_QUOTED, text)]
    return []


def estimate_tokens(text: str) -> int:
    """A count that needs no tokenizer: four ASCII characters a token, any other character one."""
    plain = len(text.encode("ascii", "ignore"))
    return math.ceil(plain / 4) + len(text) - plain


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def some(items: Sequence[str], at_most: int) -> str:
    more = f" and {len(items) - at_most:,} more" if len(items) > at_most else ""
    return ", ".join(items[:at_most]) + more


def quote(text: str) -> str:
    """Marks every line as data, so that stored text cannot pose as part of a prompt."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def without_reasoning(reply: str) -> str:
    """Drops `<think>` blocks and Mistral's `[THINK]`, also one never closed and one that the chat template opened."""
    return _UNOPENED_REASONING.sub("", _REASONING.sub("", reply)).strip()


def verdict_in(reply: str, *words: str) -> tuple[str | None, str]:
    """The word of the last `Verdict: word` that ends a line, and the reply without it. Quoted lines have none."""
    line = re.compile(
        rf"(?:^[^\w>\n]*|(?<=[.!] )\**)verdict[\W_]*({'|'.join(words)})[^\w\n]*$", re.IGNORECASE | re.MULTILINE
    )
    own = re.sub(r"(?m)^\s*>.*", "", reply)
    return next(map(str.lower, reversed(line.findall(own))), None), line.sub("", reply).strip()


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + _CUT


def differing(one: str, other: str, characters: int) -> tuple[str, str]:
    """Both cut short, but so that the place where they part is kept."""
    shared = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    start = max(0, shared - characters // 4) if one != other and max(len(one), len(other)) > characters else 0
    opening = "\u2026" * bool(start)
    return cut(opening + one[start:], characters), cut(opening + other[start:], characters)
