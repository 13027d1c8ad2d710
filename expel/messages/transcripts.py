"""Trajectories as the reflector, the insight writer, the judge and the agent read them, within a budget of tokens."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise

from expel.core.records import USER, Line, Step, Trajectory, labelled
from expel.core.text import estimate_tokens, plural
from expel.messages.excerpts import FEWEST_TOKENS, has_error, said_once, shape, shares, shorten, shorten_all

READ_TOKENS = 12_000
"""For the tasks and the work in one prompt. Beside long tasks, the work still gets a third as much."""
BRIEFING_TOKENS, FEEDBACK_TOKENS = 8000, 2000

_ASKED = (USER, "Task")
_LONG_PASSAGE, _PASSAGE = 500, 40
"""In tokens. A long one is said once even where there is room for two."""
_RECEIPT = 80
"""A call whose result has at most so many characters was made for its effect, so it may be needed again."""
_LED_NOWHERE = re.compile(
    r"""\W*(?:
        (?:\w*(?:error|exception)|fatal|failed|failure)(?::|\ \d{3}\b|\ (?:to|while|executing|calling)\b|\W*$)
        | traceback\ \( | an\ error\ occurred | (?:you\ )?(?:(?:could|can)\ ?n?[o']t|unable\ to)\b
        | nothing\ (?:happen|changed|found) | no\ (?:more\ )?(?:results?|match(?:es)?|such|effect)\b
        | (?:invalid|unknown)\ (?:action|command|tool|argument|input)
        | (?:\S+\ ){0,4}(?:not\ found|permission\ denied|timed\ out|no\ such\ file)(?:\W*$|:|\ or\ directory)
    ) | \s*(?:\[\]|\{\s*["']\w+["']:\s*\[\]\s*\})\s*$
    | \s*\{[^{\[]*?["'](?:
        error["']:\s*(?:["']\w|\{\s*["']|true) | (?:ok|success)["']:\s*false | status["']:\s*["'](?:error|fail)
        | status(?:_?code)?["']:\s*[45]\d\d\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
"""A result that opens by saying that the action failed or did nothing. One that only mentions an error does not."""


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


def compacted(example: Trajectory, tokens: int) -> Trajectory:
    """Without the actions that led nowhere, and with results and thoughts cut towards `tokens`, but never to nothing.

    The last action stays even if it failed, since the answer rests on it. So does one whose error was a finding.
    Work without actions is left as it is.
    """
    steps = example.steps
    if not (acts := [n for n, step in enumerate(steps) if _acts(step)]):
        return example
    gone = {n for n in acts[:-1] if steps[n].outcome or _LED_NOWHERE.match(steps[n].observation[:500])}
    if gone:
        gone -= _findings(example)
    kept, called = [], set()
    useful = (step for n, step in enumerate(steps) if n not in gone)
    for said, run in groupby(useful, lambda step: step.texts[1:] if _acts(step) else object()):
        step, *again = run
        if said not in called:
            count = f" [Done {len(again) + 1} times.]" * bool(again)
            kept.append(step.replace(observation=step.observation + count))
        if step.kind == "call" and len(step.observation) > _RECEIPT:  # In a world, going back to a place is no repeat.
            called.add(said)
    short = _with_steps(example, kept)
    if estimate_tokens(short.attempt.work()) <= tokens:
        return short
    last = max(n for n, step in enumerate(kept) if _acts(step))
    kept[:last] = [step.replace(action="") if step.kind == "chat" else step for step in kept[:last]]
    short = _with_steps(example, kept)
    fields = [[name for name in _bulk(step) if getattr(step, name) != example.answer] for step in kept]
    texts = [getattr(step, name) for step, names in zip(kept, fields, strict=True) for name in names]
    room = tokens - estimate_tokens(short.attempt.work()) + sum(map(estimate_tokens, texts))
    least = sum(min(estimate_tokens(text), FEWEST_TOKENS * (4 if has_error(text) else 1)) for text in texts)
    return _with_texts(short, fields, shorten_all(texts, max(room, least)))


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
    fields = list(map(_bulk, short.steps))
    texts = [getattr(step, name) for step, names in zip(short.steps, fields, strict=True) for name in names]
    room = tokens - estimate_tokens(_with_texts(short, fields, ["." * bool(text) for text in texts]).transcript())
    if room < sum(min(FEWEST_TOKENS, estimate_tokens(text)) for text in texts) * 2 // 3 or room < 0:
        return None
    once = said_once(_PASSAGE)
    return _with_texts(short, fields, shorten_all([once(text, True) for text in texts], room))


def _findings(example: Trajectory) -> set[int]:
    """Steps whose tool was not called again, and whose result first had a path or a number that the next one took."""
    steps, found = example.steps, set()
    seen, tools = _particulars(example.task.instruction), [re.split(r"\W", step.action)[0] for step in steps]
    last = {tool: number for number, tool in enumerate(tools)}
    for number, (step, following) in enumerate(pairwise(steps)):
        seen |= _particulars(step.action)
        seen |= (new := _particulars(step.observation) - seen)
        if last[tools[number]] == number and _acts(following) and new & _particulars(following.action):
            found.add(number)
    return found


def _particulars(text: str) -> set[str]:
    return {word for word in re.findall(r"[\w/-]{3,}", text) if re.search(r"[\d/]", word)}


def _acts(step: Step) -> bool:
    return bool(step.action) and step.kind != "chat" and not step.finishes


def _bulk(step: Step) -> tuple[str, str]:
    """The fields that may be cut."""
    return "thought", "action" if step.kind == "chat" else "observation"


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
