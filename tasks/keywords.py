"""The evaluator of keywords.toml."""

import re

from expel import Attempt, Task, Verdict


def uses_every_word(task: Task, attempt: Attempt) -> Verdict:
    """The score is the share of the words that are used. A word may have a regular ending."""
    text, words = str(attempt).strip(), task.instruction.split(", ")
    missing = [word for word in words if not re.search(rf"\b{word}(?:s|es|d|ed|ing)?\b", text, re.IGNORECASE)]
    if re.search(r"[.!?]\W*\s\w", text):
        return Verdict(success=False, feedback="It is more than one sentence.")
    feedback = f"It lacks: {', '.join(missing)}." if missing else ""
    return Verdict(success=not missing, score=1 - len(missing) / len(words), feedback=feedback)
