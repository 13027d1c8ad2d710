"""What a command would use if every task took all its trials and steps. Sizes are rough guesses."""

import math
from collections.abc import Sequence

from expel.core.records import Task, Usage
from expel.core.text import estimate_tokens

_TEMPLATE_TOKENS = 300
_REPLY_TOKENS = 100
_OBSERVATION_TOKENS = 150


def attempt(task: Task, steps: int, guidance_tokens: int) -> Usage:
    """Each step reads all those before it."""
    earlier_steps = steps * (steps - 1) // 2 * (_REPLY_TOKENS + _OBSERVATION_TOKENS)
    return _calls(steps, steps * (transcript(task, 0) + guidance_tokens) + earlier_steps)


def reflection(task: Task, steps: int) -> Usage:
    return _calls(1, transcript(task, steps))


def extraction(trials: Sequence[tuple[Task, int]], steps: int, chunk_size: int, list_tokens: int) -> Usage:
    """For tasks that each succeed on the last of so many trials."""
    calls = sum(count - 1 for _, count in trials) + math.ceil(len(trials) / chunk_size)
    shown = sum((2 * count - 1) * transcript(task, steps) for task, count in trials)
    return _calls(calls, shown + calls * list_tokens)


def batch(transcripts: Sequence[str], list_tokens: int) -> Usage:
    return _calls(1, sum(map(estimate_tokens, transcripts)) + list_tokens)


def transcript(task: Task, steps: int) -> int:
    opening = estimate_tokens(" ".join([task.instruction, *task.choices]))
    return opening + steps * _REPLY_TOKENS + max(0, steps - 1) * _OBSERVATION_TOKENS


def _calls(count: int, content_tokens: int) -> Usage:
    return Usage(
        calls=count, prompt_tokens=count * _TEMPLATE_TOKENS + content_tokens, completion_tokens=count * _REPLY_TOKENS
    )
