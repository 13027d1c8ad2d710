"""Takes credentials out of text. Whatever a store writes passes through here first."""

import re
from collections.abc import Callable, Iterable
from functools import partial

Redact = Callable[[str], str]

MARK = "[REDACTED]"

_NAME = r"(?:api[ _-]?key|access[_-]?key|private[_-]?key|secret(?:[_-]?key)?|token|password|passwd|passphrase)"
_IS = r"\s{0,3}[:=]\s{0,3}"
_SECRET_FIELD = re.compile(rf"(?:{_NAME}|authorization|cookie)$", re.IGNORECASE)
_BY_SHAPE = re.compile(
    r"""
    (?: (?<![A-Za-z0-9]) | (?<=\\[nrt]) ) (?:                          # also after a line break in JSON text
          sk- (?=[\w-]{0,200}[\dA-Z]) [\w-]{16,}                      # OpenAI, Anthropic and their like
        | [sr]k_(?:live|test)_\w{16,} | whsec_\w{16,}                 # Stripe
        | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
        | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,} | ya29\.[\w.-]{20,}
        | xox[abeprs]-[\w-]{10,} | (?:hf|gsk|npm)_[A-Za-z0-9]{30,} | pypi-[\w-]{40,}
        | (?<![_-]) eyJ[\w-]{8,}+ \. [\w-]{8,}+ \. [\w-]*             # a JSON web token
    )
    | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY[A-Z ]{0,6}----- .*? (?: -----END\ [A-Z ]{0,40}----- | \Z )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_BY_PLACE = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"""(authorization\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?(?:bearer|basic|token) )[\w.~+/=-]{6,}""",
        r"(bearer )(?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{16,}",
        r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)",
        rf"""({_NAME}["']?{_IS}")(?:[^"\\\n]|\\.){{4,400}}+(?=")""",
        rf"""({_NAME}["']?{_IS}')[^'\n]{{4,400}}+(?=')""",
        rf"""({_NAME}(?:\\")?{_IS}\\")(?:[^"\\\n]|\\\\\\?.){{4,400}}+(?=\\")""",
        r"""((?-i:(?:PASSWORD|PASSWD|SECRET|TOKEN|API_KEY|ACCESS_KEY|SECRET_KEY))=)(?![$"'\\])(?:(?!\\n)[^\s"']){4,}""",
        # Otherwise it takes a digit or a symbol to tell a secret from the next word of a sentence, or from code.
        rf"""((?<!max_){_NAME}(?:{_IS}| is ))(?=[^\s"'(\[]{{0,200}}[\d@#$%^*/+])[^\s"'&,;()\[\]\\]{{6,}}+(?![(\[])""",
    )
]


def redactor(own: Iterable[re.Pattern[str] | Redact] = (), secrets: Iterable[str] = ()) -> Redact:
    """Ours, and then the user's `own` patterns and functions. `secrets` are taken out wherever they stand."""
    steps: list[Redact] = [partial(re.compile(re.escape(secret)).sub, MARK) for secret in secrets]
    steps += [_known_kinds]
    steps += [partial(rule.sub, _mark_once) if isinstance(rule, re.Pattern) else rule for rule in own]

    def redact(text: str) -> str:
        for step in steps if text else ():
            text = step(text)
        return text

    return redact


def in_json(value: object, redact: Redact, field: str = "") -> object:
    if isinstance(value, dict):
        return {redact(name): in_json(item, redact, name) for name, item in value.items()}
    if isinstance(value, list):
        return [in_json(item, redact, field) for item in value]
    if field and value is not None and _SECRET_FIELD.search(field):
        return MARK
    return redact(value) if isinstance(value, str) else value


def _known_kinds(text: str) -> str:
    """Most text has none of the cues, which are far quicker to look for than the patterns."""
    lowered = text.lower()
    if any(cue in lowered for cue in ("-", "_", "akia", "asia", "aiza", "ya29", "eyj")):
        text = _BY_SHAPE.sub(MARK, text)
    if any(cue in lowered for cue in ("key", "secret", "token", "pass", "bearer", "authorization", "://")):
        for pattern in _BY_PLACE:
            text = pattern.sub(rf"\1{MARK}", text)
    return text


def _mark_once(match: re.Match[str]) -> str:
    """A pattern may match nothing at all, or a part of a mark that is already there."""
    around = match.string[max(0, match.end() - len(MARK)) : match.start() + len(MARK)]
    return match[0] if not match[0] or (match[0] in MARK and MARK in around) else MARK
