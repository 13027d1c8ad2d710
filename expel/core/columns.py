"""The names that people and their tools give to the columns of a task file."""

import re

_EXPLICIT = (
    *("expectedoutput", "expectedoutputs", "expectedanswer", "expectedresponse", "groundtruth", "referenceanswer"),
    *("referenceoutput", "referenceoutputs", "correctanswer", "goldanswer", "gold", "ideal"),
)
_LIKELY = ("answers", "answerkey", "targets", "reference", "outputs", "completion", "response")

COLUMNS = {
    "id": ("id", "taskid"),
    "instruction": (
        *("instruction", "question", "input", "prompt", "task", "text"),
        *("inputs", "query", "problem", "userinput", "messages", "conversations", "vars"),
    ),
    "expected": ("expected", *_EXPLICIT, "answer", "output", "target", "label", *_LIKELY, "category"),
    "choices": ("choices",),
    "metadata": ("metadata",),
}
"""By a task's field, the `column_key`s that stand for it, the likeliest first."""

ANSWER_COLUMNS = (*_EXPLICIT, *_LIKELY, "assert")
"""These stay in a task's metadata, where users' evaluators read them. An agent is not given them."""

FOOTER = re.compile(r"```\w*|(?:grand |sub)?(?:totals?|sum):?|", re.IGNORECASE)
"""The first cell of a row that only closes a table."""


def column_key(name: object) -> str:
    """The same for `Expected Output`, `expected_output` and `expectedOutput`."""
    return re.sub(r"[\s_-]+", "", str(name)).lower()
