"""How large and how deep our input may be. All are far above real use, and are checked before the work starts."""

import json
import re
from typing import Any

from expel.core.errors import InputError

MEGABYTE = 2**20
FILE_BYTES = 256 * MEGABYTE
"""For a file that is read whole. A log in JSON Lines is streamed, and may have any size."""
RECORD_BYTES = 16 * MEGABYTE
REQUEST_BYTES = 32 * MEGABYTE
LINE_BYTES = 4 * RECORD_BYTES
"""For a line that holds one record, which escapes can make longer."""
VALUES = 20_000_000
"""In a file that is read whole. Once parsed, even an empty one takes dozens of bytes."""
DEPTH = 100

_TO_A_BRACKET = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++)*+(?:([\[{])|([\]}])|\Z)', re.DOTALL)


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(f"{what} is over the limit of {limit // MEGABYTE} MB.")


def check_values(count: int, what: str) -> None:
    if count > VALUES:
        raise InputError(f"{what} is over the limit of {VALUES:,} lines and values. Split it.")


def check_depth(text: str, what: str) -> None:
    """Reads JSON's brackets alone, so that no parser has to recurse into it."""
    depth = 0
    for found in _TO_A_BRACKET.finditer(text) if text.count("[") + text.count("{") > DEPTH else ():
        if (depth := depth + (1 if found[1] else -1)) > DEPTH:
            raise InputError(f"{what} is nested too deeply: the limit is {DEPTH} levels.")


def load_json(text: str, what: str) -> Any:
    check_depth(text, what)
    try:
        return json.loads(text)
    except ValueError as error:
        reason = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else "a huge number"
        raise InputError(f"{what} is not valid JSON ({reason}).") from error
