"""Spots an insight that gives away one task's answer or one user's words, where it should teach a kind of task."""

import re
from collections.abc import Iterable, Sequence

from expel.core.records import Step, Trajectory
from expel.core.text import one_line
from expel.insights.similarity import content_words

_FIGURE = r"[A-Za-z_]*\d\w*(?:[.,/]\d+)*"
_NAME = r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*"
_PARTICULAR = re.compile(rf"{_FIGURE}|{_NAME}", re.ASCII)
_SERIAL = re.compile(r"(?:\D*\d){4}")
_FULL_NAME = re.compile(r"[A-Z]\w+(?: [A-Z]\w+)+")
_DICTATED_DECIMAL = re.compile(r"\banswer (?:is |with )?[$]?(-?[\d,]*\.\d*[1-9]\d*)", re.IGNORECASE)
_EXAMPLES = re.compile(r" \([^()]*\)(?=, )")
_STREET_KINDS = "street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd|court|place|square|terrace|close|way"
_ADDRESS = re.compile(
    r"(?<=://)[\w.-]*\w|(?i:\b[\w-]+\.(?:com|net|org|info|biz|io|co|ly|me|xyz|example)\b|\bwww\.[\w.-]*\w)"
    rf"|\b\d{{1,5}}[A-Za-z]? (?:[A-Z]\w+ ){{1,3}}(?i:{_STREET_KINDS})\b"
)
"""On the web or in a street."""
_LITERAL = re.compile(r"`([^`]+)`|((?<!\S)--\w\S*|[^\s`'\"(]*\w(?:/|://|\.(?=[a-z]{2}))[^\s`'\")]+)")
_WIDE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_QUOTED_LETTERS = 40
"""About nine words. A character of Chinese, Japanese or Korean counts as three letters."""


def leaked_task(text: str, trajectories: Iterable[Trajectory]) -> str | None:
    """The id of the first task whose answer the text copies, or whose user it quotes."""
    leaked = (t for t in trajectories if _quotes_user(text, t) or any(_copies(text, t, one) for one in _answers(t)))
    return next((trajectory.task.id for trajectory in leaked), None)


def quotes_output(text: str, told: str, steps: Sequence[Step], spoken_of: str = "") -> bool:
    """Whether it has a command, an address or a sentence that came from a tool's output, and that no user `told`.

    A command is the agent's own if it stands in an action before any output. A name in `spoken_of` is no quotation.
    """
    calls = ((step.action, step.observation) for step in steps if step.kind != "chat")
    heard = [(is_output, one_line(part).casefold()) for call in calls for is_output, part in enumerate(call)]
    told = one_line(told).casefold()
    for item in {one_line(span or word).casefold().rstrip(".,;:") for span, word in _LITERAL.findall(text)}:
        if item and item not in told and (" " in item or _ADDRESS.search(item) or item not in spoken_of.casefold()):
            first = next((is_output for is_output, part in heard if _mentions(part, item)), _ADDRESS.search(item))
            if first:
                return True
    lines = [line for is_output, part in heard if is_output for line in re.findall(".{1,200}", part)]
    known = plain_words(told) | plain_words(" ".join(step.action for step in steps if step.outcome))
    for words in map(plain_words, re.split(r"[.;!]\s", text)):
        if len(own := words - known) > 1:
            pattern, enough = re.compile(rf"\b(?:{'|'.join(map(re.escape, own))})"), max(2, min(5, len(words) / 2))
            if any(len({*pattern.findall(line)}) >= enough for line in lines):
                return True
    return False


def plain_words(text: str) -> set[str]:
    return {word for word in content_words(re.sub(r"[^\w\s]", " ", text[:20_000])) if len(word) > 2}


def without_copied_examples(text: str, trajectories: Sequence[Trajectory]) -> str:
    """Drops the examples in brackets that end a rule's condition, if only they tie it to one task."""
    general = _EXAMPLES.sub("", text, count=1)
    return general if leaked_task(text, trajectories) and not leaked_task(general, trajectories) else text


def labels_of(trajectories: Iterable[Trajectory]) -> list[str]:
    return list({label: None for t in trajectories for label in (*t.task.choices, *_answers(t))})


def particulars(text: str) -> list[str]:
    """Figures, codes and names: what ties a text to one task."""
    return list(dict.fromkeys(_PARTICULAR.findall(text)))


def _answers(trajectory: Trajectory) -> set[str]:
    answers = (*trajectory.task.answers, trajectory.answer if trajectory.success else None)
    return {bare for answer in answers if answer and (bare := answer.strip(" .$\n"))}


def _copies(text: str, trajectory: Trajectory, answer: str) -> bool:
    """A fixed choice is the answer to many tasks, so it takes more to tie it to this one."""
    task = trajectory.task
    if not _mentions(text, answer):
        return False
    named = [item for item in particulars(task.instruction) if _mentions(text, item) and not _mentions(answer, item)]
    if task.choices or answer.lower() in ("yes", "no"):
        named = [item for item in named if item in text or not item.isalpha()]  # Contracts capitalise common words.
        return len(named) > 1 or any(map(_SERIAL.match, named))
    asked = content_words(task.instruction)
    repeated = len(asked & content_words(text)) >= max(4, 0.6 * len(asked))
    dictated = answer in _DICTATED_DECIMAL.findall(text)
    return bool(named or repeated or dictated or _SERIAL.match(answer) or _FULL_NAME.fullmatch(answer))


def _quotes_user(text: str, trajectory: Trajectory) -> bool:
    """An insight reaches every caller. It takes no address from a user, and nothing from an unapproved conversation."""
    if not trajectory.recorded:
        return False
    request = trajectory.request
    if not trajectory.unapproved:
        return any(_mentions(request, address) for address in _ADDRESS.findall(text))
    heard = "\n".join([request, *(step.observation for step in trajectory.steps)])
    names = [*_ADDRESS.findall(text), *filter(_FULL_NAME.fullmatch, particulars(text))]
    said = (item for item in particulars(f"so {request}") if _FULL_NAME.fullmatch(item) or _SERIAL.match(item))
    return (
        any(_mentions(heard, name) for name in names)
        or any(_mentions(text, item) for item in said)
        or _shares_a_passage(text, request, trajectory.attempt.system)
    )


def _shares_a_passage(text: str, request: str, system: str) -> bool:
    """What the system prompt says too is the operator's, whoever repeats it."""
    text, request, system = (
        _WIDE.sub(r"\g<0>..", re.sub(r"\W", "", one.casefold())) for one in (text, request, system)
    )
    passages = (text[start : start + _QUOTED_LETTERS] for start in range(len(text) - _QUOTED_LETTERS + 1))
    return any(passage in request and passage not in system for passage in passages)


def _mentions(text: str, item: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(item)}(?!\w|[.,]\d)", text, re.IGNORECASE | re.ASCII))
