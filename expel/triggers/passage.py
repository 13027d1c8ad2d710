"""A text as phrases see it: the same however it was spaced, and however its JSON was written."""

import json
import re
import unicodedata
from collections.abc import Iterable

_DATA = re.compile(r"""(?:^|[{,])\s?(["'])[^"'\\]{1,80}\1\s?:|^\[\s?["']|\\u[0-9a-f]{4}""")
"""A line of JSON, or of Python's repr. In any other, a backslash may well belong to a Windows path."""
_ESCAPES = re.compile(r"""(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+|\\'""")
_KEY_END = re.compile(r'":(?<=\w":)')
_BRACKETS = [(pair, pair.strip()) for space in " \n" for pair in (f"{{{space}", f"[{space}", f"{space}]", f"{space}}}")]


class Passage:
    """`lines` and `flat` differ only in their line breaks."""

    def __init__(self, text: str) -> None:
        if "\\" in text:
            text = "\n".join(_unescaped(line) if _DATA.search(line.lstrip()) else line for line in text.split("\n"))
        self.lines = spaced(text)
        self.flat = self.lines.replace("\n", " ")
        self.folded = self.flat.casefold()


def spellings(phrases: Iterable[str]) -> list[str]:
    """Each as it is written, and as it reads if it was copied from JSON with its escapes."""
    return [*dict.fromkeys(one for phrase in phrases for one in (phrase, _unescaped(phrase)))]


def spaced(text: str) -> str:
    """With single spaces, and those of JSON where `json.dumps` puts them."""
    text = _KEY_END.sub('": ', unicodedata.normalize("NFC", text)).replace(',"', ', "')
    text = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
    for padded, bracket in _BRACKETS:
        text = text.replace(padded, bracket)
    return text


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda found: "'" if found[0] == "\\'" else json.loads(f'"{found[0]}"'), text)
