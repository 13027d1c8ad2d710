"""Where letter case or a trailing zero carries meaning. The task's words settle what the answer alone cannot."""

import re
from collections.abc import Callable

_VERSION = re.compile(r"(?i)versi[oó]n|versão|верси|版本|バージョン|\b(?:which|what|latest|next) (?:\w+ )?release\b")
_QUANTITY = re.compile(
    r"(?i)[$\u20ac\u00a3\u00a5%]|\d ?[+*/\u00d7\u00f7] ?\d|\d - \d|\b(?:how (?:much|many|long|far|old|tall|fast)"
    r"|calculat|comput(?:e\b|ed)|solve|convert|round|decimal|price|cost|amount|total|sum\b|average|mean\b|ratio|rate\b"
    r"|percent|probabilit|divide|dollar|euro|weigh|length|height|distance)"
)
_DOTTED = re.compile(r"(\d{1,2})\.([1-9]\d*)")

_CASE_IS_ASKED_FOR: tuple[tuple[re.Pattern[str], Callable[[str], bool]], ...] = (
    (re.compile(r"(?i)\blower[ -]?case"), str.islower),
    (re.compile(r"(?i)\bupper[ -]?case|\bcapital letters|\ball caps"), str.isupper),
    (re.compile(r"(?i)\b(?:camel|pascal|title|snake)[ _-]?case|case.sensitive|base64|chemical (?:sym|form)"), bool),
)
"""Each with a test of whether the expected answer itself does as it is asked."""
_CODE = re.compile(
    r"""\b [a-z]{2,} [A-Z] [a-z]                                                    # getUser, but not iPhone or macOS
      | (?<!\S) - [A-Za-z]{1,3} (?!\S)                                              # a command's option
      | \b (?=\w*[a-z][A-Z]) (?=\w*[A-Za-z]\d) (?!\w*[a-z]{4}) \w+                  # a key, such as dQw4w9
    """,
    re.VERBOSE,
)
_MILLI_OR_MEGA = re.compile(r"[mM](?:Wh?|V|J|Hz|Pa|eV|Sv|\u03a9)")
_RIVALS = [
    *({"mA", "MA"}, {"mN", "MN"}, {"mg", "Mg"}, {"mm", "mM", "Mm"}, {"nm", "nM", "Nm"}, {"ms", "mS"}),
    *({f"{size}b{rate}", f"{size}B{rate}"} for size in "kKMGTP" for rate in ("", "ps")),
]
_WORD = re.compile(r"(\d ?)?([^\W\d_]+)")


def zero_matters(given: str, expected: str, asked: str) -> bool:
    """Of two spellings of one number: whether they may be two versions or sections, as 3.1 and 3.10 are."""
    one, other = _DOTTED.fullmatch(given), _DOTTED.fullmatch(expected)
    if not (one and other) or given == expected:
        return False
    if _VERSION.search(asked):
        return True
    longer = max(one[2], other[2], key=len)
    return len(longer) == 2 and longer != "50" and not _QUANTITY.search(asked)  # A half is nearly always a quantity.


def case_matters(given: str, expected: str, asked: str) -> bool:
    """Of two texts that differ at most in letter case: whether they may mean two things, as mW and MW do."""
    words, wanted = _WORD.findall(given), _WORD.findall(expected)
    if [word for _, word in words] == [word for _, word in wanted]:
        return False
    if any(asks.search(asked) and obeys(expected) for asks, obeys in _CASE_IS_ASKED_FOR):
        return True
    if {given, expected} == {"CO", "Co"} or not {*_CODE.findall(expected)} <= {*_CODE.findall(given)}:
        return True
    return any(_other_unit(word, one, bool(number)) for (_, word), (number, one) in zip(words, wanted, strict=False))


def _other_unit(given: str, expected: str, after_a_number: bool) -> bool:
    if _MILLI_OR_MEGA.fullmatch(expected) or (after_a_number and expected in ("m", "M")):
        return given[0] != expected[0]
    return given != expected and any({given, expected} <= rivals for rivals in _RIVALS)
