"""Exact match, as HotpotQA scores it, extended to the punctuation and digits of other scripts."""

import re
import string
import unicodedata

from expel.core.records import Attempt, Task, Verdict
from expel.core.text import one_line
from expel.evaluators.characters import in_usual_characters
from expel.evaluators.match import match

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_BEYOND_LATIN = re.compile(r"[^\w\x00-\u036f\u2000-\u206f]")
"""The published rule keeps the dashes and curly quotes of English text."""
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def normalise(answer: str) -> str:
    text = in_usual_characters(answer).lower().translate(_PUNCTUATION)
    text = _BEYOND_LATIN.sub(lambda sign: "" if unicodedata.category(sign[0])[0] == "P" else sign[0], text)
    return one_line(_ARTICLES.sub(" ", text))


def matches(answer: str, expected: str) -> bool:
    """Equality, never containment."""
    if not normalise(expected):  # Otherwise an empty reply would be right wherever the answer is "A" or "+".
        return answer.strip(" .()\n").lower() == expected.strip(" .()\n").lower()
    return normalise(answer) == normalise(expected)


def hinges_on_punctuation(expected: str) -> bool:
    """Whether normalising makes another answer of it, as of -5, 1.5 or C++."""
    return re.search(r"^-\d|\d[./]\d|\w[+#]+$", expected) is not None


def exact_match(task: Task, attempt: Attempt) -> Verdict:
    return match(task, attempt, same=matches)
