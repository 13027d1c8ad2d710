"""Tasks with a fixed set of answers."""

import re
from collections.abc import Sequence

from expel.core.text import canonical


def find_choice(answer: str | None, choices: Sequence[str]) -> str | None:
    """The one choice that an answer names, give or take case, quotes and separators."""
    if answer is None or answer in choices:
        return answer
    named = [choice for choice in choices if _loosely(choice) == _loosely(answer)]
    return named[0] if len(named) == 1 else None


def _loosely(text: str) -> str:
    return canonical(re.sub(r"[_*`'\"()]", " ", text))
