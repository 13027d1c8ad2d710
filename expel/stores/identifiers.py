"""Identifiers in text, such as PAY-2041 or order 88213, in a form that does not depend on how they were written."""

import re
import unicodedata
from collections.abc import Iterator

SURE, POSSIBLE = "#", "~"
"""A key starts with one of these. "pay 17" is only possibly an identifier, so it matches "PAY-17" but not itself."""

_SIGN = r"[^\W_\u0e00-\u0eff\u2e80-\ud7ff]"
"""A letter or a digit, but not of a script that puts no space around an identifier."""
_LETTER = rf"(?:(?!\d){_SIGN})"
_JOINT = r"[-_\u2010-\u2015\u2212]"
_FIGURES = re.compile(
    rf"(?:(?<!{_LETTER})(?P<word>{_LETTER}{{1,20}}+))?(?P<gap>(?:{_JOINT}|[ \t#:./*`'\"($\u00a3\u00a5\u20ac]){{0,4}}+)"
    rf"(?P<figures>\d{_SIGN}*+(?>(?:(?:{_JOINT}|[ /.,:])\d{_SIGN}*+){{0,5}})%?)"
)
_COMPOUND = re.compile(rf"{_SIGN}++(?>(?:{_JOINT}{_SIGN}++)*)")
_PART, _DIGIT = re.compile(rf"{_SIGN}+"), re.compile(r"\d")
_AMOUNT = re.compile(r"\d{1,3}(?:,\d{3})*[.:]\d{1,2}|\d+\.\d+|.*%|\d{1,4}(?:st|nd|rd|th|s|am|pm)")
_YEAR_OR_ROUND = re.compile(r"(?:1\d|20)\d\d|\d{1,2}0{2,}|\d+000")
_SERIAL = re.compile(r"\d{3,}(?<!00)")
_COUNTING = re.compile(
    r"(?i)a|an|the|in|of|on|at|to|by|for|from|and|or|is|was|are|were|ha[sd]|have|with|since|until|before|after|during"
    r"|due|between|than|about|over|fiscal|year|jan(?:uary)?|feb(?:ruary)?|march|april|may|june|july|august"
    r"|(?:septem|octo|novem|decem)ber"
)
"""After one of these, a number of three or four digits is a count or a year."""
_LONGEST = 64
_NAMING = re.compile(
    r"(?i)order|ticket|issue|invoice|case|bug|incident|error|code|id|no|nr|number|ref|reference|account|booking|pr|sku"
)


def keys(text: str) -> list[str]:
    """The sure ones first. Each is an identifier or its number, without case, spaces or punctuation."""
    if not text.isascii():
        text = _DIGIT.sub(lambda digit: str(int(digit[0])), unicodedata.normalize("NFKC", text))
    found: dict[str, bool] = {}
    for key, sure in (*_numbered(text), *_mixed(text)) if _DIGIT.search(text) else ():
        if 2 < len(key) <= _LONGEST:
            found[key.casefold()] = sure or found.get(key.casefold(), False)
    return sorted((SURE if sure else POSSIBLE) + key for key, sure in found.items())


def matching(key: str) -> list[str]:
    """The keys of other texts that stand for the same identifier."""
    return [SURE + key[1:], *[POSSIBLE + key[1:]] * key.startswith(SURE)]


def _numbered(text: str) -> Iterator[tuple[str, bool]]:
    """Numbers, alone and with the word before them."""
    for found in _FIGURES.finditer(text):
        word, gap, figures = found["word"] or "", found["gap"], found["figures"]
        if _AMOUNT.fullmatch(figures) or re.search(r"[$\u00a3\u00a5\u20ac]", gap):
            continue
        parts = _PART.findall(figures)
        joined = bool(word and re.fullmatch(rf"{_JOINT}?", gap))
        capitals = word.isupper() and (joined or len(word) > 1)
        named = (
            "#" in gap
            or capitals
            or bool(_NAMING.fullmatch(word))
            or (joined and parts[0][:3].isdigit() and len(parts[0]) > 2)
        )
        for number in dict.fromkeys([parts[0], "".join(parts)]):
            telling = len(number) > 3 and number.isdigit() and number in parts and not _YEAR_OR_ROUND.fullmatch(number)
            follows_a_name = bool(word and not _COUNTING.fullmatch(word) and _SERIAL.fullmatch(number))
            yield word + number, named or telling or (follows_a_name and number in parts)
            yield number, telling or (named and len(number) > 2)
        for number in parts[1:]:
            yield number, len(number) > 3 and number.isdigit() and not _YEAR_OR_ROUND.fullmatch(number)


def _mixed(text: str) -> Iterator[tuple[str, bool]]:
    """Those in which letters and digits take turns, such as a booking code, a commit or a UUID."""
    for compound in filter(_DIGIT.search, _COMPOUND.findall(text)):
        whole = "".join(_PART.findall(compound))
        if len(runs := re.findall(r"\d+|\D+", whole)) > 2 or (len(runs) == 2 and whole.isupper()):
            yield whole, len(whole) > 4 and (len(runs) > 3 or whole.isupper() or len(_DIGIT.findall(whole)) > 2)
