"""Takes credentials out of text. Whatever a store writes passes through here first."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from expel.core.records import Redact
from expel.redaction import credentials

_Step = Callable[[str], str]

MARK = "[REDACTED]"


def redactor(own: Iterable[re.Pattern[str] | _Step] = (), secrets: Iterable[str] = ()) -> Redact:
    """Ours, and then the user's `own` patterns and functions. `secrets` are taken out wherever they stand."""
    steps: list[_Step] = [partial(re.compile(re.escape(secret)).sub, MARK) for secret in secrets]
    steps += [_known_kinds]
    steps += [partial(rule.sub, _mark_once) if isinstance(rule, re.Pattern) else rule for rule in own]

    def redact(text: str) -> str:
        for step in steps if text else ():
            text = step(text)
        return text

    return partial(_in_json, redact=redact)


def _in_json(value: object, redact: _Step, field: str = "") -> object:
    if isinstance(value, dict):
        return {redact(name): _in_json(item, redact, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_in_json(item, redact, field) for item in value]
    if field and credentials.is_credential(field, value):
        return MARK
    return redact(value) if isinstance(value, str) else value


def _known_kinds(text: str) -> str:
    kept, end = [], 0
    for start, stop in sorted(credentials.find(text)):
        kept += [text[end:start], MARK] if start >= end else []
        end = max(end, stop)
    return "".join(kept) + text[end:]


def _mark_once(match: re.Match[str]) -> str:
    """A pattern may match nothing at all, or a part of a mark that is already there."""
    around = match.string[max(0, match.end() - len(MARK)) : match.start() + len(MARK)]
    return match[0] if not match[0] or (match[0] in MARK and MARK in around) else MARK
