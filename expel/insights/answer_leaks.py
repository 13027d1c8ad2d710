"""Spots an insight that gives away one task's answer, where it should teach a kind of task."""

import re
from collections.abc import Iterable, Sequence

from expel.core.records import Trajectory
from expel.insights.similarity import content_words

_FIGURE = r"[A-Za-z_]*\d\w*(?:[.,/]\d+)*"
_NAME = r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*"
_PARTICULAR = re.compile(rf"{_FIGURE}|{_NAME}", re.ASCII)
_SERIAL = re.compile(r"(?:\D*\d){4}")
_FULL_NAME = re.compile(r"[A-Z]\w+(?: [A-Z]\w+)+")
_DICTATED_DECIMAL = re.compile(r"\banswer (?:is |with )?[$]?(-?[\d,]*\.\d*[1-9]\d*)", re.IGNORECASE)
_EXAMPLES = re.compile(r" \([^()]*\)(?=, )")


def leaked_task(text: str, trajectories: Iterable[Trajectory]) -> str | None:
    """The id of the first task whose answer the text copies, or whose caller it names."""
    leaked = (t for t in trajectories if _names_caller(text, t) or any(_copies(text, t, one) for one in _answers(t)))
    return next((trajectory.task.id for trajectory in leaked), None)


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
        return len(named) > 1 or any(map(_SERIAL.match, named))
    asked = content_words(task.instruction)
    repeated = len(asked & content_words(text)) >= max(4, 0.6 * len(asked))
    dictated = answer in _DICTATED_DECIMAL.findall(text)
    return bool(named or repeated or dictated or _SERIAL.match(answer) or _FULL_NAME.fullmatch(answer))


def _names_caller(text: str, trajectory: Trajectory) -> bool:
    """An insight reaches every caller, so it takes nothing from one whose conversation nobody has approved."""
    said = particulars(f"so {trajectory.request}") if trajectory.unapproved else []
    return any((_FULL_NAME.fullmatch(item) or _SERIAL.match(item)) and _mentions(text, item) for item in said)


def _mentions(text: str, item: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(item)}(?!\w|[.,]\d)", text, re.IGNORECASE | re.ASCII))
