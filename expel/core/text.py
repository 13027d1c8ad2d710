"""Pure functions on text: identity, size and quoting."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_SORTED = json.JSONEncoder(sort_keys=True)
_CUT = " [...]"
_APOSTROPHES = str.maketrans("", "", "'\u2019")
_PUNCTUATION = re.compile(r"""[;:!?"()\[\]\u2013\u2014\u201c\u201d\u3001\u3002]|[.,](?!\d)|-(?! ?\d)""")
"""But for that of figures, such as 1.5 or -2."""


def digest(*parts: object) -> str:
    """A short id that depends only on the JSON values given."""
    return hashlib.sha256(_SORTED.encode(parts).encode()).hexdigest()[:16]


def scope_id(name: str) -> str:
    """A name is data: it may hold slashes or dots, or differ from another only in its case."""
    return hashlib.sha256(name.encode()).hexdigest()[:32]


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


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + _CUT
