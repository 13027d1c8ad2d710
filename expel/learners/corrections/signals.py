"""Finds, with no model, where a user corrected the agent and where it keeps going wrong, and cuts those places out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import SequenceMatcher
from typing import Literal

from expel.core.insights import Citation
from expel.core.protocols import Pool
from expel.core.records import Attempt, Step, Trajectory, Verdict
from expel.core.text import digest, one_line
from expel.messages.excerpts import has_error, shape, shorten
from expel.tasks.transcripts import setting_of
from expel.triggers.steps import SHELL

_STANDING = re.compile(
    r"(?i)(?:^|[.!,:;-] *|\b(?:you|we|should|must|please|and|but) )(?:always|never|remember|do not|don'?t)\b(?! know)"
    r"|\b(?:from now on|in (?:the )?future|next time|going forward|(?:we|i) (?:only )?(?:use|prefer)|convention)\b"
    r"|\bin this (?:repo|project|codebase)|\bthis (?:repo\w*|project|codebase) (?:uses|is|has|needs|requires)\b"
)
_OBJECTING = re.compile(
    r"(?i)^\W*(?:no|nope|nah|not|stop|wait|actually|but|ugh|hmm+|undo|revert|nein|non|nicht|não|нет)\b"
    r"|\b(?:wrong|incorrect|instead|rather than|should(?:n'?t)?|supposed to|i (?:said|told|asked|meant)|told you"
    r"|why (?:did|are|would|do) you|you (?:forgot|missed|broke|did ?n[o']?t|keep|just|must|need to|have to|can'?t)"
    r"|(?:that|this|it)(?:'s| is) not|not what|by hand|generated|stop \w+ing|avoid|prefer)\b|, not \S"
    r"|\b(?:do not|don'?t|never|always)\b|(?:^|[.,:] |please |just |only )use \S"
    r"|不要|不对|别用|应该|違う|ではなく|しないで|아니|하지 ?마"
)
_APPROVED_PLAN = "Implement the following plan:"
"""Claude Code logs a plan that the user approves as a rejection, and then sends this in their name."""
_CODE = re.compile(r'(?s)```.*?(?:```|\Z)|""".*?(?:"""|\Z)')
_SETUP = re.compile(r"^(?:cd \S+ *(?:&&|;) *|\w+=\S* +|sudo +)+")
_LOOKING = {"ls", "cat", "cd", "pwd", "grep", "rg", "find", "head", "tail", "sed", "which", "echo", "nl", "wc", "tree"}
_SAYS_NOTHING = re.compile(r"Exit code|Traceback|.*task failed|\[Tool call |<tool_use_error>(?:Sibling|Cancelled)")
_OPENING, _LOOKAHEAD, _CITED, _HEADLESS = 400, 25, 5, 3
_AROUND, _WORDS_TOKENS, _TEXT_TOKENS = 2, 220, 80
EXCERPT_TOKENS = 1000


@dataclass(frozen=True)
class Signal:
    key: str
    """It is read once. That of an error changes whenever its count has doubled."""
    kind: Literal["correction", "error", "rejection"]
    gist: str
    places: tuple[Citation, ...]
    """The first is the one to show."""
    created: datetime
    headless: bool
    worked: int | None = None
    """The step at which the failed command was made to work."""
    count: int = 1


def find(trajectories: Iterable[Trajectory], read: Iterable[str]) -> list[Signal]:
    """Those not yet `read`: corrections first, the newest first, and only a few from runs that nobody watched."""
    found: dict[str, Signal] = {}
    for trajectory in trajectories:
        for new in {signal.key: signal for signal in _signals(trajectory)}.values():
            old = found.setdefault(new.key, new)
            if new.places[0].trajectory not in (place.trajectory for place in old.places):
                last, best = sorted((old, new), key=lambda one: (one.worked is not None, not one.headless, one.created))
                places, headless = (*best.places, *last.places)[:_CITED], old.headless and new.headless
                found[new.key] = replace(best, places=places, headless=headless, count=old.count + 1)
    counted = [
        replace(one, key=digest(one.key, one.count.bit_length()))
        for one in found.values()
        if one.kind == "correction" or (one.count > 1 and (one.kind == "rejection" or one.worked is not None))
    ]
    counted.sort(key=lambda one: (one.kind == "correction", one.count, one.created), reverse=True)
    unwatched, done = [one for one in counted if one.headless][:_HEADLESS], set(read)
    return [one for one in (*(one for one in counted if not one.headless), *unwatched) if one.key not in done]


def requests_of(signal: Signal, pool: Pool) -> list[Trajectory]:
    """The request that has the signal. If its opening is the correction, the one that it corrects comes first."""
    setting = setting_of(trajectory := pool.get((place := signal.places[0]).trajectory))
    previous = pool.find(setting.previous) if setting and setting.previous and place.step is None else None
    return [previous, trajectory] if previous and not previous.retired else [trajectory]


def excerpt(signal: Signal, requests: Sequence[Trajectory]) -> Trajectory:
    """As a failure for the writer to read. It has no thoughts, and of the tools' output only errors."""
    trajectory, previous = requests[-1], requests[0] if requests[1:] else None
    at, task, own = signal.places[0].step, trajectory.task, trajectory.steps
    if at is None:
        said = Step(action=(previous and previous.answer) or "", observation=task.instruction, kind="chat")
        steps = [*(previous.steps[-_AROUND:] if previous else ()), said, *own[:_AROUND]]
        task = task.replace(instruction=previous.task.instruction) if previous else task
    elif signal.worked is not None:
        steps = [own[at], *own[at + 1 : signal.worked][-_AROUND:], own[signal.worked]]
    else:
        steps = [*own[max(0, at - _AROUND) : at + _AROUND + 1]]
    short = [
        Step(
            action=shorten(step.action, _TEXT_TOKENS),
            observation=shorten(step.observation, _WORDS_TOKENS if step.kind == "chat" else _TEXT_TOKENS)
            * bool(step.outcome or step.kind == "chat"),
            kind=step.kind,
        )
        for step in steps
    ]
    feedback = {
        "correction": "The user may be correcting the agent here.",
        "error": f"The first command failed like this in {signal.count} separate requests. The last one worked.",
        "rejection": f"The user rejected such a command in {signal.count} separate requests.",
    }[signal.kind]
    return trajectory.replace(
        task=task.replace(instruction=shorten(task.instruction, _TEXT_TOKENS if previous else _WORDS_TOKENS)),
        attempt=Attempt(steps=tuple(short), reward=0),
        verdict=Verdict(success=False, feedback=feedback),
    )


def command_of(step: Step) -> list[str]:
    """The words of a shell command, from its program on."""
    is_shell = step.action.startswith(f"{SHELL}[")
    return _SETUP.sub("", step.action[len(SHELL) + 1 : -1][:500]).split() if is_shell else []


def _signals(trajectory: Trajectory) -> Iterator[Signal]:
    if not (setting := setting_of(trajectory)):
        return

    def signal(kind: Literal["correction", "error", "rejection"], key: object, gist: str, step: int | None) -> Signal:
        place = Citation(trajectory=trajectory.id, step=step)
        return Signal(digest(kind, key), kind, one_line(gist)[:120], (place,), trajectory.created, setting.headless)

    asked = trajectory.task.instruction
    prose = _CODE.sub("", asked).replace("\u2019", "'").strip()
    opening = prose[:_OPENING] + prose[_OPENING:][-_OPENING // 2 :]
    follows = setting.previous and (setting.after_a_stop or _OBJECTING.search(opening))
    if (follows or (_STANDING.search(opening) and not setting.headless)) and not asked.startswith(_APPROVED_PLAN):
        yield signal("correction", trajectory.id, asked, None)
    for number, step in reversed([*enumerate(trajectory.steps)]):
        words, later = command_of(step), trajectory.steps[number + 1 : number + _LOOKAHEAD]
        if step.kind == "chat":
            yield signal("correction", [trajectory.id, number], step.observation, number)
        elif step.outcome == "rejected" and words and not (later and later[0].kind == "chat"):
            yield signal("rejection", words[:2], " ".join(words), number)
        elif step.outcome == "error" and words and (line := _error_line(step.observation)):
            key, worked = [words[0], shape(re.sub(r"\S*[/\\]\S*", "", line))], _made_to_work(words, later)
            yield replace(signal("error", key, line, number), worked=None if worked is None else number + 1 + worked)


def _error_line(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if not _SAYS_NOTHING.match(line) and line.strip()]
    telling = (line for line in lines if has_error(line) and len(re.findall(r"[^\W\d_]+", line)) > 2)
    return next(telling, lines[0] if lines else "")[:200]


def _made_to_work(failed: Sequence[str], later: Sequence[Step]) -> int | None:
    """Among the later commands that succeeded and did more than look around, the first that is most like it."""
    commands = {n: command_of(step) for n, step in enumerate(later) if not step.outcome}
    alike = {
        n: SequenceMatcher(None, " ".join(failed)[:200], " ".join(words)[:200]).ratio()
        for n, words in commands.items()
        if words and (words[0] not in _LOOKING or failed[0] in _LOOKING)
    }
    return max(alike, key=alike.__getitem__, default=None)
