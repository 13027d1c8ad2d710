"""The words of the solved tasks. An embedding blurs a code such as E4127, and a rare word finds it."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from expel.stores import identifiers
from expel.stores.database import Database

_RARE = 16
"""The most tasks that a word may stand in, if it is to count."""
_RARE_IDENTIFIER = 64
_LOOKED_UP = 48
_CODE = re.compile(r".*(?:[^\W\d]\d|\d[^\W\d]|_).*")
_CODE_WEIGHT, _WORD_WEIGHT = 0.25, 0.03
"""Beside a cosine. Heavier ordinary words made the neighbours worse on the data sets that we tried."""
_IDENTIFIER_WEIGHT = 2
"""More than two cosines can differ by."""
_HOLDERS = "SELECT key FROM words JOIN tasks ON position = task WHERE word IN (?, ?) LIMIT ?"


def add(db: Database, task_key: str, text: str) -> None:
    sql = "INSERT OR IGNORE INTO words SELECT value, position FROM tasks, json_each(words(?)) WHERE tasks.key = ?"
    db.query(sql, text, task_key)


def bonuses(db: Database, text: str) -> dict[str, float]:
    """By a task's key, what it gains for the rare words and the identifiers that it shares with the text."""
    terms: list[str] = json.loads(db.value("SELECT words(?)", text))
    named = [term for term in terms if term[0] in (identifiers.SURE, identifiers.POSSIBLE)]
    words = sorted(dict.fromkeys(terms[: len(terms) - len(named)]), key=lambda one: (not _CODE.match(one), -len(one)))
    found: dict[str, float] = defaultdict(float)

    def share(weight: float, forms: Sequence[str], at_most: int) -> None:
        keys = db.column(_HOLDERS, forms[0], forms[-1], at_most + 1)
        for key in keys if len(keys) <= at_most else ():
            found[key] += weight / len(keys)

    for word in words[:_LOOKED_UP]:
        share(_CODE_WEIGHT if _CODE.match(word) else _WORD_WEIGHT, [word], _RARE)
    for key in named[: 4 * _LOOKED_UP]:
        share(_IDENTIFIER_WEIGHT, identifiers.matching(key), _RARE_IDENTIFIER)
    return dict(sorted(found.items(), key=lambda pair: -pair[1])[: _RARE * _LOOKED_UP])


def bonuses_among(groups: Sequence[Sequence[str]], text: str) -> list[float]:
    """The same for groups of texts that are in no store, for their identifiers alone."""
    found, named = [0.0] * len(groups), identifiers.keys(text)
    held = [set(identifiers.keys("\n".join(group))) for group in groups] if named else []
    for key in named:
        for number in (holders := [n for n, own in enumerate(held) if not own.isdisjoint(identifiers.matching(key))]):
            found[number] += _IDENTIFIER_WEIGHT / len(holders)
    return found
