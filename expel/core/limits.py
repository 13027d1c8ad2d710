"""How large and how deep our input may be. All are far above real use, and are checked before the work starts."""

import json
import re
from itertools import accumulate
from typing import Any

from expel.core.errors import InputError

MEGABYTE = 2**20
FILE_BYTES = 256 * MEGABYTE
"""For a file that is read whole. A log in JSON Lines is streamed, and may have any size."""
RECORD_BYTES = 16 * MEGABYTE
REQUEST_BYTES = 32 * MEGABYTE
DEPTH = 100

_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]+', re.DOTALL)


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(f"{what} is over the limit of {limit // MEGABYTE} MB.")


def check_depth(text: str, what: str) -> None:
    """Reads JSON's brackets alone, so that no parser has to recurse into it."""
    if text.count("[") + text.count("{") > DEPTH:
        depths = accumulate(1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
        if any(depth > DEPTH for depth in depths):
            raise InputError(f"{what} is nested too deeply: the limit is {DEPTH} levels.")


def load_json(text: str, what: str) -> Any:
    check_depth(text, what)
    try:
        return json.loads(text)
    except ValueError as error:
        reason = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else "a huge number"
        raise InputError(f"{what} is not valid JSON ({reason}).") from error
