"""Exact match, as HotpotQA scores it, but for Chinese and Japanese punctuation, which goes too."""

import re
import string

from expel.core.errors import InputError
from expel.core.records import Attempt, Task, Verdict
from expel.core.text import one_line

_PUNCTUATION = str.maketrans(
    "", "", string.punctuation + "\u3001\u3002\u300a\u300b\u300c\u300d\uff01\uff0c\uff1a\uff1b\uff1f"
)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def normalise(answer: str) -> str:
    return one_line(_ARTICLES.sub(" ", answer.lower().translate(_PUNCTUATION)))


def matches(answer: str, expected: str) -> bool:
    """Equality, never containment."""
    if not normalise(expected):  # Otherwise an empty reply would be right wherever the answer is "A" or "+".
        return answer.strip(" .()\n").lower() == expected.strip(" .()\n").lower()
    return normalise(answer) == normalise(expected)


def hinges_on_punctuation(expected: str) -> bool:
    """Whether normalising makes another answer of it, as of -5, 1.5 or C++."""
    return re.search(r"^-\d|\d[./]\d|\w[+#]+$", expected) is not None


def exact_match(task: Task, attempt: Attempt) -> Verdict:
    if task.expected is None:
        raise InputError(f"Task {task.id} has no expected answer to match.")
    if attempt.answer is None:
        return Verdict(success=False, feedback="The attempt ended without an answer.")
    if attempt.answer in task.choices and task.expected in task.choices:  # "C" and "C++" normalise alike.
        success = attempt.answer == task.expected
    else:
        success = matches(attempt.answer, task.expected)
    return Verdict(success=success, feedback="" if success else "The answer is wrong.")
