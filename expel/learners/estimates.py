"""The most tokens that a call can take, given how long a reply and a tool's result may be."""

import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from expel.core.protocols import Pool
from expel.core.records import Task, Trajectory, Usage
from expel.learners.paper.batches import Batches

Share = tuple[str | Callable[..., object] | None, Usage]
"""A model, and what it would use."""
REPLY_TOKENS = 500
"""Where no limit is set."""
RESULT_TOKENS = 500
_TEMPLATE_TOKENS = 500
_TURN_TOKENS = 20
_DENSE = (string.digits + string.punctuation + "\n").encode()


def tokens(*texts: str) -> int:
    """More than the usual tokenizers count: one for each digit and mark, and one for every three other bytes."""
    data = "\n".join(texts).encode(errors="replace")
    plain = len(data.translate(None, _DENSE))
    return len(data) - plain + -(-plain // 3)


def of_budget(budget: int) -> int:
    """Our budgets count four characters as a token, and a tokenizer may count more."""
    return budget * 3 // 2


@dataclass(frozen=True)
class Sizes:
    turns: int
    """The replies in one attempt."""
    results: int
    """The tool results in one attempt."""
    reply: int = REPLY_TOKENS
    result: int = RESULT_TOKENS
    preamble: int = 0
    """What the user's settings add to a prompt."""

    def attempt(self, task: Task, told: int) -> Usage:
        """Each turn reads all those before it."""
        earlier = self.turns * (self.turns - 1) // 2 * (self.reply + _TURN_TOKENS)
        earlier += self.turns * self.results * self.result // 2
        return self.calls(self.turns, _opening(task) + told) + Usage(prompt_tokens=earlier)

    def transcript(self, task: Task) -> int:
        """With the expected answer. An answer can stand twice, as the last action and as the result."""
        work = (self.turns + 1) * (self.reply + _TURN_TOKENS) + self.results * self.result
        return _opening(task) + tokens(task.expected_text or "") + work

    def calls(self, count: int, content: int) -> Usage:
        """So many, each with this content."""
        prompt = _TEMPLATE_TOKENS + self.preamble + content
        return Usage(calls=count, prompt_tokens=count * prompt, completion_tokens=count * self.reply)


def _opening(task: Task) -> int:
    """The choices stand in the prompt and in the schema."""
    return tokens(task.instruction, *task.choices * 2) + _TURN_TOKENS


def size(trajectory: Trajectory) -> int:
    task, attempt, verdict = trajectory.task, trajectory.attempt, trajectory.verdict
    about = (task.expected_text, attempt.system, attempt.tools, trajectory.reflection, verdict and verdict.feedback)
    return tokens(trajectory.transcript(drafts=True), *task.choices, *(text for text in about if text))


@dataclass(frozen=True)
class Planner:
    """What a learner builds its estimate from."""

    gathering: Callable[[int, int], Iterable[Share]]
    """With at most so many trials, of at most so many tasks."""
    attempts: Callable[[int, bool], Iterable[Share]]
    """So many with a full list, with examples or without."""
    writing: Callable[[int, int], Share]
    """So many calls of the insight model, each with so many tokens of records."""
    record: Callable[[Task], int]
    """The most tokens that an attempt at a task takes when it is read."""
    unfinished: Sequence[Task]
    new_examples: Sequence[int]
    """The tokens of each fixed example that is not in the pool yet."""
    max_trials: int
    labels: bool
    stored: tuple[Pool, Batches] | None
