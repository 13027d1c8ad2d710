"""Trajectories as the reflector, the insight writer and the judge read them, within a budget of tokens."""

from collections.abc import Sequence

from expel.core.records import USER, Line, Trajectory, labelled
from expel.core.text import cut, estimate_tokens, shorten

_SHORTEST = 80
_KEPT_WHOLE = (USER, "Task")


def briefings(trajectories: Sequence[Trajectory], tokens: int) -> list[str]:
    """For each, the agent's system prompt and tools, unless an earlier one had the same. They share the budget."""
    told = [(("System prompt", one.attempt.system), ("Tools", one.attempt.tools)) for one in trajectories]
    new = [[line for line in own if line[1] and not any(line in e for e in told[:n])] for n, own in enumerate(told)]
    share = tokens // max(1, sum(map(len, new)))
    return ["".join(f"{label}: {shorten(text, share)}\n" for label, text in lines) for lines in new]


def for_a_reader(trajectory: Trajectory, tokens: int, *, drafts: bool = False) -> str:
    """With its briefing, which may take as many tokens again."""
    return briefings([trajectory], tokens)[0] + shortened(trajectory, tokens, drafts=drafts)


def shortened(trajectory: Trajectory, tokens: int, *, drafts: bool = False) -> str:
    """Of steps, what the tools returned is cut first, then the agent's words, and then turns from the middle.

    The user's words are cut only if they alone are too long.
    """
    lines = [*trajectory.opening(drafts=drafts), *trajectory.attempt.lines()]
    if any(step.kind for step in trajectory.steps):
        lines = _narrowed(lines, {"Observation"}, tokens)
        lines = _narrowed(lines, {label for label, _ in lines}.difference(_KEPT_WHOLE), tokens)
        lines = _without_the_middle(lines, tokens)
    return shorten(labelled(lines).rstrip("\n"), tokens)


def _fits(lines: Sequence[Line], tokens: int) -> bool:
    return estimate_tokens(labelled(lines)) <= tokens


def _narrowed(lines: list[Line], labels: set[str], tokens: int) -> list[Line]:
    short, width = lines, 4 * tokens
    while not _fits(short, tokens) and width > _SHORTEST:
        width = max(_SHORTEST, width * 3 // 4)
        short = [(label, cut(text, width) if label in labels else text) for label, text in lines]
    return short


def _without_the_middle(lines: list[Line], tokens: int) -> list[Line]:
    short, ends = lines, len(lines) // 2
    while not _fits(short, tokens) and ends:
        ends, short = ends * 3 // 4, []
        for number, line in enumerate(lines):
            kept = line[0] in _KEPT_WHOLE or not ends <= number < len(lines) - ends
            shown = line if kept else ("Left out", "some of the agent's steps.")
            short += [shown] if kept or short[-1:] != [shown] else []
    return short
