"""Judges an attempt by how it went, with no expected answer."""

from expel.core.environments import longest_repeat
from expel.core.errors import InputError
from expel.core.records import Attempt, Task, Verdict
from expel.messages.scores import by_score

_PAPER_REPEATS = 3


def reward(task: Task, attempt: Attempt, *, pass_score: float | None) -> Verdict:
    """The end of an episode is no win: only its reward is."""
    if attempt.reward is None:
        raise InputError("The attempt has no reward. Use an --environment that gives one, or return Attempt(reward=).")
    verdict = by_score(attempt.reward, pass_score, "An attempt got a reward")
    feedback = f"The reward was {attempt.reward:g}, and a success needs {pass_score or 1:g}."
    return verdict if verdict.success else verdict.replace(feedback=feedback)


def heuristics(task: Task, attempt: Attempt, *, max_steps: int, max_repeats: int | None) -> Verdict:
    """Reflexion's signs of being stuck. An attempt without them passes, right or not."""
    repeats, actions = longest_repeat(attempt.steps), sum(bool(step.action) for step in attempt.steps)
    signs = {
        f"One action got the same result {repeats} times in a row.": repeats > (max_repeats or _PAPER_REPEATS),
        f"It took {actions} actions, and {max_steps} are allowed.": actions > max_steps,
        "It stopped before the task was done.": attempt.answer is None and not attempt.reward,
    }
    feedback = " ".join(sign for sign, shows in signs.items() if shows)
    return Verdict(success=not feedback, feedback=feedback)
