"""A text as phrases see it: with single spaces, and with the strings of JSON or Python's repr as they read."""

import json
import re
import unicodedata
from collections.abc import Iterable

_STRING = re.compile(r"""(?<![\w\\])(?:"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?)""")
_ESCAPES = re.compile(r"""(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+|\\'""")
_IN_DATA = re.compile(r"""(?:["'][:,]|[\[{])\s?$""")
_SURE_ESCAPE = re.compile(r'\\[\\"u]')
_PATH = re.compile(r"(?:^\\n|(?:^|[ }]|\.{3})\\[bfrt])[a-z]")
r"""Read as an escape, the start of \temp would leave a phrase that ordinary words hold."""


class Passage:
    """`lines` and `flat` differ only in their line breaks."""

    def __init__(self, text: str) -> None:
        text = unicodedata.normalize("NFC", _STRING.sub(_as_it_reads, text) if "\\" in text else text)
        self.lines = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
        self.flat = self.lines.replace("\n", " ")
        self.folded = self.flat.casefold()


def spellings(phrases: Iterable[str]) -> list[str]:
    """Each as it is written, and as it reads if it may have been copied from JSON with its escapes."""
    written = [*phrases]
    return written + [_unescaped(one) for one in written if "\\" in one and not _PATH.search(one)]


def _as_it_reads(string: re.Match[str]) -> str:
    r"""A quoted "C:\new\table" has only valid escapes too, so it takes a further sign that they are meant."""
    if "\\" not in (text := string[0]) or "\\" in _ESCAPES.sub("", text):
        return text
    is_data = _IN_DATA.search(string.string, max(0, string.start() - 3), string.start())
    return _unescaped(text) if is_data or _SURE_ESCAPE.search(text) else text


def _unescaped(text: str) -> str:
    """It stays one line, as it was written."""
    read = _ESCAPES.sub(lambda found: "'" if found[0] == "\\'" else json.loads(f'"{found[0]}"'), text)
    return " ".join(read.splitlines())
