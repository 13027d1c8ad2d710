"""Word overlap, as HotpotQA scores it."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from expel.core.records import Attempt, Task, Verdict
from expel.evaluators.characters import UNSPACED
from expel.evaluators.exact import matches, normalise
from expel.messages.scores import reaches

_CLOSED = {"yes", "no", "noanswer", "是", "不是", "否", "はい", "いいえ", "ใช่", "ไม่ใช่"}
_UNSPACED_RUN = re.compile(rf"([\u2018\u201c]?[{UNSPACED}][{UNSPACED} \u2014-\u2026]*)")


def overlap(answer: str, expected: str) -> float:
    """The F1 of their words. A yes or a no gets no partial credit."""
    given, wanted = normalise(answer), normalise(expected)
    if not wanted or _CLOSED & {given, wanted}:
        return float(matches(answer, expected))
    ours, theirs = _words(given), _words(wanted)
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def _words(text: str) -> Counter[str]:
    """Where a script has no spaces, characters stand in for words, and so do their pairs, so that order counts."""
    parts = _UNSPACED_RUN.split(text)
    words = Counter(" ".join(parts[::2]).split())
    for run in parts[1::2]:
        characters = [one for one in run if not unicodedata.category(one).startswith(("P", "Z"))]
        words.update([*characters, *map("".join, pairwise(characters))])
    return words


def f1(task: Task, attempt: Attempt, *, pass_score: float) -> Verdict:
    score = max(overlap(str(attempt), expected) for expected in task.answers)
    if reaches(score, pass_score):
        return Verdict(success=True, score=score)
    return Verdict(success=False, score=score, feedback=f"The answer is {'only partly right' if score else 'wrong'}.")
