"""Trajectories as the reflector, the insight writer, the judge and the agent read them, within a budget of tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from expel.core.records import USER, Line, Step, Trajectory, labelled
from expel.core.text import estimate_tokens, plural
from expel.messages.excerpts import FEWEST_TOKENS, has_error, said_once, shape, shares, shorten, shorten_all

READ_TOKENS = 12_000
"""For the tasks and the work in one prompt. Beside long tasks, the work still gets a third as much."""
BRIEFING_TOKENS, FEEDBACK_TOKENS = 8000, 2000

_ASKED = (USER, "Task")
_LONG_PASSAGE, _PASSAGE = 500, 40
"""In tokens. A long one is said once even where there is room for two."""


@dataclass(frozen=True)
class Reading:
    transcripts: Sequence[str]
    """Each with the agent's system prompt and tools, unless an earlier one had the same."""
    trajectories: Sequence[Trajectory]
    """With their feedback shortened, if it is long."""
    cut: bool
    """Whether anything is missing that is not there elsewhere."""


def reading(trajectories: Sequence[Trajectory], tokens: int = READ_TOKENS, *, drafts: bool = False) -> Reading:
    """Repeats go first, then the middle of long texts. The user's words are cut only if they alone are too long."""

    def lines_of(shown: Sequence[Trajectory]) -> list[list[Line]]:
        whole = [[*one.opening(drafts=drafts), *one.attempt.lines()] for one in shown]
        if (fits := _size(whole) <= tokens) and len(shown) == 1:
            return whole
        once = said_once(_LONG_PASSAGE if fits else _PASSAGE)
        return [[(label, once(text, label == "Observation")) for label, text in lines] for lines in whole]

    shown = whole = lines_of(trajectories)
    if _size(whole) > tokens:
        room = max(tokens - _size([[line for line in lines if line[0] in _ASKED] for lines in whole]), tokens // 3)
        own = shares([_size([[line for line in lines if line[0] not in _ASKED]]) for lines in whole], room)
        shown = lines_of([_thinned(one, share, shape) for one, share in zip(trajectories, own, strict=True)])
        shown = _narrowed(shown, lambda label: label in _ASKED, tokens)
        shown = _narrowed(shown, lambda label: label not in _ASKED, room)
    told = [(("System prompt", one.attempt.system), ("Tools", one.attempt.tools)) for one in trajectories]
    new = [[line for line in own if line[1] and not any(line in e for e in told[:n])] for n, own in enumerate(told)]
    briefed = _narrowed(new, lambda label: True, BRIEFING_TOKENS)
    judged = [_with_short_feedback(one, max(500, FEEDBACK_TOKENS // len(trajectories))) for one in trajectories]
    transcripts = [labelled([*briefing, *lines]).rstrip("\n") for briefing, lines in zip(briefed, shown, strict=True)]
    return Reading(transcripts, judged, cut=(shown, briefed, judged) != (whole, new, list(trajectories)))


def as_an_example(example: Trajectory, tokens: int) -> Trajectory | None:
    """Without repeated steps, and with thoughts and results cut. The task, the calls and the answer stay whole.

    In a chat the user's words stay, and the agent's are cut. As a last resort, steps that differ only in their numbers
    count as repeats. None if that is not enough.
    """
    if estimate_tokens(example.transcript()) <= tokens:
        return example
    tries = (_fitted(_thinned(example, tokens, form, only_repeats=True), tokens) for form in (str, shape))
    return next(filter(None, tries), None)


def _fitted(short: Trajectory, tokens: int) -> Trajectory | None:
    if estimate_tokens(short.transcript()) <= tokens:
        return short
    fields = [("thought", "action" if step.kind == "chat" else "observation") for step in short.steps]
    texts = [getattr(step, name) for step, names in zip(short.steps, fields, strict=True) for name in names]
    room = tokens - estimate_tokens(_with_texts(short, fields, ["." * bool(text) for text in texts]).transcript())
    if room < sum(min(FEWEST_TOKENS, estimate_tokens(text)) for text in texts) * 2 // 3 or room < 0:
        return None
    once = said_once(_PASSAGE)
    return _with_texts(short, fields, shorten_all([once(text, True) for text in texts], room))


def _with_texts(trajectory: Trajectory, fields: Sequence[Sequence[str]], texts: Sequence[str]) -> Trajectory:
    rest, named = iter(texts), zip(trajectory.steps, fields, strict=True)
    return _with_steps(trajectory, [step.replace(**{name: next(rest) for name in names}) for step, names in named])


def _with_steps(trajectory: Trajectory, steps: Sequence[Step]) -> Trajectory:
    return trajectory.replace(attempt=trajectory.attempt.replace(steps=steps))


def _with_short_feedback(trajectory: Trajectory, tokens: int) -> Trajectory:
    if not (verdict := trajectory.verdict) or estimate_tokens(verdict.feedback) <= tokens:
        return trajectory
    return trajectory.replace(verdict=verdict.replace(feedback=shorten(verdict.feedback, tokens)))


def _size(transcripts: Sequence[Sequence[Line]]) -> int:
    return sum(estimate_tokens(labelled(lines)) for lines in transcripts)


def _narrowed(transcripts: list[list[Line]], chosen: Callable[[str], bool], tokens: int) -> list[list[Line]]:
    """The lines with the chosen labels share the tokens."""
    own = [[line for line in lines if chosen(line[0])] for lines in transcripts]
    if _size(own) <= tokens:
        return transcripts
    narrowed = []
    for lines, long, share in zip(transcripts, own, shares([_size([one]) for one in own], tokens), strict=True):
        labels = _size([[(label, "") for label, _ in long]])
        short = iter(shorten_all([text for _, text in long], share - labels))
        kept = [(label, next(short) if chosen(label) else text) for label, text in lines]
        narrowed.append([line for line in kept if line[1]])
    return narrowed


def _thinned(
    trajectory: Trajectory, tokens: int, form: Callable[[str], str], *, only_repeats: bool = False
) -> Trajectory:
    """Of steps with the same `form`, the first and the last stay. Turns of a chat always do.

    If there are still too many to show a little of each, more go from the middle, those with errors last.
    """
    steps = trajectory.steps
    forms = [(form(step.action), form(step.observation)) for step in steps]
    first, last = {f: n for n, f in reversed(list(enumerate(forms)))}, {f: n for n, f in enumerate(forms)}
    sizes = [[estimate_tokens(text) for text in step.texts if text] for step in steps]
    whole = [sum(size + 3 for size in own) for own in sizes]
    least = [sum(min(size, FEWEST_TOKENS) + 3 for size in own) + 3 for own in sizes]
    inner = [n for n, step in islice(enumerate(steps[:-1]), 1, None) if step.kind != "chat"]
    inner.sort(key=lambda n: -min(n, len(steps) - n))
    repeats = [n for n in inner if n not in (first[forms[n]], last[forms[n]])]
    gone = set(repeats) if only_repeats or sum(whole) > tokens else set()
    over = sum(size for n, size in enumerate(least) if n not in gone) - tokens * 3 // 4
    crowded = over > 0 and sum(whole) > tokens and not only_repeats
    for n in sorted(inner, key=lambda n: has_error(steps[n].observation)) if crowded else ():
        if over > 0 and n not in gone:
            gone.add(n)
            over -= least[n]
    kept, skipped = [], 0
    for n, step in enumerate(steps):
        if n not in gone:
            note = f"[Left out: {plural(skipped, 'step')}.] {step.thought}".strip()
            kept.append(step.replace(thought=note) if skipped else step)
        skipped = skipped + 1 if n in gone else 0
    return _with_steps(trajectory, kept) if gone else trajectory
