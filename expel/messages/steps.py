"""The insights that steps call for: in a running episode, and in a stored trajectory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, islice, pairwise, takewhile
from typing import Any

from expel.core.calling import call
from expel.core.errors import InputError
from expel.core.guidance import Delivery, Guidance, without_guidance
from expel.core.insights import Insight, Trigger
from expel.core.records import Arrival, Attempt, Step, Task, Trajectory
from expel.core.text import digest
from expel.messages.chat_logs import attempt_of
from expel.messages.coercion import as_attempt, is_step
from expel.messages.formats import REPLYING, Event, events, history, plain, text_of
from expel.triggers.matcher import Episode, Matcher, Moment
from expel.triggers.phrases import filled
from expel.triggers.steps import AT_ONE_STEP, step_block

UNHEARD = (
    "Insights with triggers were due, but none was seen to arrive. Unless your agent delivers them in a way of its "
    "own, have it call guidance.for_step after each result."
)


def firings(trigger: Trigger, trajectory: Trajectory, part: str = "") -> list[int]:
    """The indexes of the steps after which it fires. A trigger on the task alone fires at no step."""
    episode, found = Episode(_matcher((trigger,)), trajectory.task.instruction), []
    for number, step in enumerate(trajectory.steps if trigger.at_a_step else ()):
        if _counts(step) and _of_part(step, part) and any(episode.fired(_moment(step))):
            found.append(number)
        episode.add(_moment(step))
    return found


def unheard(attempts: Iterable[tuple[Trajectory, Sequence[Insight]]]) -> bool:
    """Whether some of the insights were due at a step that the agent went on from, and yet none ever arrived."""

    def was_due(trial: Trajectory, insights: Sequence[Insight]) -> bool:
        guidance = Guidance(insights=insights).placed(trial.task.instruction)
        return any(guidance.for_step(trial.steps[:end]) for end in range(1, len(trial.steps) + bool(trial.answer)))

    told = [*attempts]
    arrived = any(trial.attempt.arrivals for trial, _ in told)
    return not arrived and any(was_due(trial, insights) for trial, insights in told if insights)


def notes_in(messages: Sequence[Any], guidance: Guidance) -> dict[int, str]:
    """By the index of the message that it follows, each note that a history calls for.

    They come out the same in every request, so a framework's own history need not hold them.
    """
    replies = [*map(_replies, messages), True] if guidance.triggered else []
    ends = (number for number, (reply, following) in enumerate(pairwise(replies)) if following and not reply)
    return {number: note for number in ends if (note := guidance.for_step(messages[: number + 1]))}


class Follower:
    """Follows a history as it grows. All before the model's latest turn is read once, and then only compared."""

    def __init__(self, guidance: Guidance) -> None:
        self._insights, self._task, self._report = guidance.triggered, guidance.instruction, guidance.on_arrival
        self._matcher = _matcher(tuple(insight.trigger for insight in self._insights))
        self._idle: list[_Read] = []
        """A call takes the last one's work out of here, so that threads never share it."""

    def note(self, given: Any) -> str:
        """Calls that were made together count as one step. What their results already say is not said again.

        An insight that several of them fire is given with each one's values, if no other needs the place.
        """
        if not isinstance(items := given if isinstance(given, list | tuple) else history(given), list | tuple):
            raise InputError(f"for_step needs the chat messages or the steps so far, not {given!r:.60}.")
        start = _latest_turn(items)
        read = self._caught_up([*items[:start]])
        latest, actions = _steps(items[start:]), read.actions
        due: dict[int, dict[str, tuple[Step, int]]] = {}
        said, moments = "\n".join(map(_said, items[start:])), [*map(_moment, latest)]
        for place, step in enumerate(latest):
            actions += bool(step.action)
            fired = read.episode.fired(moments[place], moments[:place]) if _counts(step) else ()
            for number, values in islice((f for f in fired if _of_part(step, self._insights[f[0]].part)), AT_ONE_STEP):
                text = filled(self._insights[number].text, values)
                if not any(line.partition(". ")[2] == text for line in said.splitlines()):
                    due.setdefault(number, {}).setdefault(text, (step, actions))
        self._idle = [read]
        ranked = ((turn, number, text) for number, texts in due.items() for turn, text in enumerate(texts))
        chosen = sorted(ranked)[:AT_ONE_STEP]
        if self._report:
            for _, number, text in chosen:
                step, actions = due[number][text]
                self._report((self._insights[number].id, _result(step), actions))
        return step_block([text for _, _, text in chosen])

    def _caught_up(self, items: list[Any]) -> "_Read":
        try:
            read = self._idle.pop()
        except IndexError:
            read = None
        if not (read and read.items == items[: len(read.items)]):
            read = _Read(Episode(self._matcher, self._task))
        for step in _steps(items[len(read.items) :]):
            read.episode.add(_moment(step))
            read.actions += bool(step.action)
        read.items = items
        return read


async def attempted(agent: Callable[..., Any], task: Task, guidance: Guidance, instruction: str = "") -> Attempt:
    """The agent's attempt, with a record of all that `for_step` gave it on the way."""
    seen: list[Delivery] = []
    guidance = guidance.replace(on_arrival=seen.append) if guidance.triggered else guidance
    return with_arrivals(as_attempt(await call(agent, task, guidance), instruction), seen)


def with_arrivals(attempt: Attempt, seen: Sequence[Delivery]) -> Attempt:
    """An agent may return other steps than it showed, so each is found again by its result and its place."""
    if not seen:
        return attempt
    alike: dict[str, list[tuple[int, int]]] = {}
    for index, taken in enumerate(accumulate(bool(step.action) for step in attempt.steps)):
        alike.setdefault(_result(attempt.steps[index]), []).append((taken, index))

    def place(result: str, actions: int) -> int | None:
        distances = ((abs(taken - actions), index) for taken, index in alike.get(result, ()))
        return min(distances, default=(0, None))[1]

    arrivals = (Arrival(insight=name, step=place(result, actions)) for name, result, actions in seen)
    return attempt.replace(arrivals=[*dict.fromkeys([*attempt.arrivals, *arrivals])])


@dataclass
class _Read:
    episode: Episode
    items: list[Any] = field(default_factory=list)
    actions: int = 0


@lru_cache(maxsize=32)
def _matcher(triggers: tuple[Trigger, ...]) -> Matcher:
    return Matcher(map(dict, triggers))


def _counts(step: Step) -> bool:
    """A thought alone calls for nothing, nor does the final answer."""
    return bool(step.observation or (step.action and not step.finishes))


def _of_part(step: Step, part: str) -> bool:
    return not (part and step.part) or part == step.part


def _result(step: Step) -> str:
    return digest(step.observation.strip())


def _events(items: Sequence[Any]) -> list[Event]:
    return [event for item in items for event in ([item] if isinstance(item, Event) else events([item]))]


def _replies(item: Any) -> bool:
    return any(event.kind in REPLYING for event in _events([item]))


def _moment(step: Step) -> Moment:
    return step.action, step.observation


def _as_step(item: Any) -> Step | None:
    if isinstance(item, Step) or not is_step(fields := plain(item)) or fields.keys() & {"role", "type"}:
        return item if isinstance(item, Step) else None
    fields = {"observation": fields.get("result"), **fields}  # A trigger's own word for it.
    return Step(**{name: text_of(fields.get(name)) for name in ("action", "observation", "part")})


def _latest_turn(items: Sequence[Any]) -> int:
    """Where the last step, or the last run of the model's messages, begins."""
    start = 0
    for number in reversed(range(len(items))):
        if _as_step(items[number]):
            return start or number
        if _replies(items[number]):
            start = number
        elif start:
            break
    return start


def _said(item: Any) -> str:
    """The notes of ours that it holds."""
    texts = [step.observation] if (step := _as_step(item)) else [event.text for event in _events([item])]
    return "\n".join(text for text in texts if without_guidance(text) != text)


def _steps(items: Sequence[Any]) -> list[Step]:
    """Without our own text. What the model is told before its first turn is an opening."""
    if all(steps := [*map(_as_step, items)]):
        return [step.replace(observation=without_guidance(step.observation)) for step in steps if step]
    said = _events(items)
    before = [*takewhile(lambda event: event.kind not in REPLYING, said)]
    opening: Iterator[str] = (without_guidance(event.text).strip() for event in before if event.kind != "system")
    later = attempt_of(said).steps if said[len(before) :] else ()
    return [*(Step(observation=text) for text in opening if text), *later]
