"""Tasks, and what happens when an agent tries one."""

import json
import operator
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    PlainSerializer,
    SerializationInfo,
    model_validator,
)

from expel.core.columns import ANSWER_COLUMNS, column_key
from expel.core.text import digest, plural, well_formed, wording

Redact = Callable[[Any], Any]
"""Takes the credentials out of a text, or out of all the texts in a JSON value."""


def _redacted(value: Any, dump: SerializationInfo[Redact | None]) -> Any:
    return dump.context(value) if dump.context else value


Text = Annotated[str, AfterValidator(well_formed), PlainSerializer(_redacted)]
"""From a person, an agent or a model. Unlike our own ids, it is redacted when it is stored."""
Data = Annotated[dict[str, JsonValue], PlainSerializer(_redacted)]


def only_if_given(default: Any) -> Any:
    """A field that is left out of a dump while it is empty."""
    return Field(default, exclude_if=operator.not_)


class Record(BaseModel):
    """Immutable, and strict about field names."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | changes)

    def redacted(self, redact: Redact) -> Self:
        return self.model_validate(self.model_dump(context=redact))


_key = lru_cache(maxsize=1024)(digest)


def now() -> datetime:
    return datetime.now(UTC)


class Task(Record):
    """Something to be done. Without an `id`, one is derived from the instruction."""

    id: Text = ""
    instruction: Text
    expected: Text | tuple[Text, ...] | None = None
    """The answer, or several. For the evaluator alone: agents and reflectors get the task without it."""
    choices: tuple[Text, ...] = ()
    """The only answers allowed, if the task has a fixed set."""
    metadata: Data = {}
    """For your own agent and evaluator. It never enters a prompt of ours."""
    attempt_id: str = only_if_given("")
    """Given to the agent and the evaluator. It is new for every attempt, so it can name a file or a database."""

    @model_validator(mode="before")
    @classmethod
    def _derive_id(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("id") in (None, ""):
            return {**fields, "id": digest(str(fields.get("instruction")))[:10]}
        return fields

    @property
    def key(self) -> str:
        """The task's identity in a store. An id is not enough: two files may both number from 1."""
        return _key(self.id, self.instruction, self.expected)

    @property
    def has_own_id(self) -> bool:
        return self.id != digest(self.instruction)[:10]

    @property
    def answers(self) -> tuple[str, ...]:
        """Each expected answer."""
        return (self.expected,) if isinstance(self.expected, str) else self.expected or ()

    @property
    def expected_text(self) -> str | None:
        """For a reader. Several answers are a JSON list."""
        return json.dumps(self.expected, ensure_ascii=False) if isinstance(self.expected, tuple) else self.expected

    def blind(self) -> "Task":
        """Without the expected answer, which a column of the task file may also have left in the metadata."""
        hidden = ANSWER_COLUMNS if self.expected else ()
        return self.replace(
            expected=None,
            metadata={name: value for name, value in self.metadata.items() if column_key(name) not in hidden},
        )

    @property
    def substance(self) -> str:
        """The same for copies of a task under other ids, which are one piece of evidence."""
        return digest(wording(self.instruction), self.expected, self.choices, self.metadata)

    def in_group_of(self, other: "Task", field: str | None) -> bool:
        """Whether they agree in this field of their metadata. A task without it belongs to every group."""
        values = {str(task.metadata[field]) for task in (self, other) if field and field in task.metadata}
        return len(values) < 2


Outcome = Literal["error", "rejected", "interrupted"]


class Step(Record):
    """One turn: what the agent thought, what it did, and what came back. Steps are equal if these three are."""

    thought: Text = ""
    action: Text = ""
    observation: Text = ""
    kind: Literal["chat", "call"] | None = only_if_given(None)
    """In a `chat` step the action is said to the user, and the observation is the user's. A `call` is to a tool."""
    part: Text = only_if_given("")
    """The stage of a pipeline that took it."""
    parallel: bool = only_if_given(False)
    """Whether it was called in the same reply as the step before, so that nothing could be said between them."""
    outcome: Outcome | None = only_if_given(None)
    """From a coding agent's transcript: whether the call failed, or the user stopped it."""

    @property
    def finishes(self) -> bool:
        return not self.kind and self.action.lower().startswith("finish[")

    @property
    def texts(self) -> tuple[str, str, str]:
        return self.thought, self.action, self.observation

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self.texts == other.texts

    def __hash__(self) -> int:
        return hash(self.texts)


class Arrival(Record):
    """An insight that was given after a step, by the step's index. That is None if the agent did not return it."""

    insight: str
    step: int | None


class Draft(Record):
    """One round of an attempt that revised its own answer, and what it thought of that round."""

    answer: Text | None
    feedback: Text = ""
    score: FiniteFloat = 0
    reflection: Text | None = None


STATE_NOT_KEPT = "[The state was not plain JSON, so it was not kept.]"
USER, ASSISTANT = "User", "Assistant"
Line = tuple[str, str]
"""A part of a transcript: its label and its text."""


def is_plain_json(value: object) -> bool:
    """Whether it would come back from a store as it is."""
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError, RecursionError):
        return False


def _stored_state(state: Any, dump: SerializationInfo[Redact | None]) -> Any:
    return _redacted(state, dump) if is_plain_json(state) else STATE_NOT_KEPT


class Attempt(Record):
    """An agent's work on a task. `answer` is None if it gave none. Attempts are equal if the work is."""

    answer: Text | None = None
    steps: tuple[Step, ...] = ()
    unparsable: int = 0
    """How many of the steps were replies that a built-in actor could not read."""
    reward: FiniteFloat | None = None
    """From the environment, if it gives one."""
    drafts: tuple[Draft, ...] = ()
    """Every round, if it revised its answer. The steps are those of the round that it kept."""
    system: Text = only_if_given("")
    """The agent's system prompt, without our guidance. The reflector, the writer and the judge read it."""
    tools: Text = only_if_given("")
    """The definitions of its tools, one a line. They read these too."""
    arrivals: tuple[Arrival, ...] = only_if_given(())
    state: Annotated[Any, PlainSerializer(_stored_state)] = Field(None, exclude_if=lambda state: state is None)
    """What the agent left behind, for the evaluator. No prompt shows it. It is stored if it is plain JSON."""

    def __str__(self) -> str:
        return self.answer or ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attempt) and self._work == other._work

    def __hash__(self) -> int:
        return hash(self._work)

    @property
    def is_conversation(self) -> bool:
        return any(step.kind == "chat" for step in self.steps)

    @property
    def users_words(self) -> str:
        return "\n".join(step.observation for step in self.steps if step.kind == "chat" and step.observation)

    @property
    def state_is_lost(self) -> bool:
        """Whether the evaluator saw a state that this stored copy lacks."""
        return isinstance(self.state, str) and self.state == STATE_NOT_KEPT

    def lines(self, call: Line = ("Action", "Observation")) -> list[Line]:
        """The steps and the answer, each said once. `call` has the labels for a tool's call and its result."""
        labels, lines = {"chat": (ASSISTANT, USER), "call": call, None: ("Action", "Observation")}, list[Line]()
        for step in self.steps:
            lines.append(("Thought", step.thought))
            lines += [] if step.finishes else zip(labels[step.kind], step.texts[1:], strict=True)
        if not self.is_conversation:
            lines.append(("Answer", self.answer or "(none given)" * (self.reward is None)))
        elif not ((last := self.steps[-1]).kind == "chat" and last.action == self.answer):
            lines.append((ASSISTANT, str(self)))
        return [(label, text) for label, text in lines if text]

    def work(self) -> str:
        """The steps and the answer as text."""
        return labelled(self.lines())

    @property
    def _work(self) -> tuple[object, ...]:
        return self.answer, self.steps, self.unparsable, self.reward, self.drafts


class IdentifiedAttempt(Attempt):
    """On its way from a user's agent to the evaluator, which must get the same `attempt_id`, also after a resume."""

    attempt_id: str = ""


def labelled(lines: Iterable[Line]) -> str:
    return "\n".join(f"{label}: {text}" for label, text in lines)


LABEL = "the expected answer"
"""The `judge` of a success that is no attempt, but a task's label."""


class Verdict(Record):
    """An evaluator's judgement. The reflector reads `feedback`, so keep the expected answer out of it."""

    success: bool
    score: FiniteFloat = Field(default_factory=lambda fields: float(fields["success"]))
    feedback: Text = ""
    judge: str | None = None
    """The model that gave it, if one did."""

    def __str__(self) -> str:
        reason = f": {self.feedback}" * bool(self.feedback)
        return f"{'solved' if self.success else 'failed'}, score {self.score:g}{reason}"


class Usage(Record):
    """What model calls used. `cost` is in US dollars, and None once a price is unknown."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that a prefix cache served."""
    cost: float | None = 0.0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(**{name: value and -value for name, value in other})

    @property
    def price(self) -> str:
        return "unknown" if self.cost is None else f"${self.cost:,.{4 if 0 < self.cost < 1 else 2}f}"

    def __str__(self) -> str:
        return f"{plural(self.calls, 'call')}, {self.tokens:,} tokens, {'price ' * (self.cost is None)}{self.price}"


class Given(Record):
    """Ids of the guidance that an attempt had. A reflection goes by the id of its trajectory."""

    insights: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    reflections: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()

    def along_with(self, arrivals: Iterable[Arrival]) -> "Given":
        return self.replace(insights=[*dict.fromkeys([*self.insights, *(one.insight for one in arrivals)])])


class Trajectory(Record):
    """One trial of a task. Trials are numbered from 0."""

    id: str
    task: Task
    trial: int = 0
    attempt: Attempt
    verdict: Verdict | None
    """None for recorded work that waits for feedback or a judge. Nothing is learned from it until then."""
    reflection: Text | None = None
    """Written after this trial failed, for the next one."""
    given: Given = Given()
    usage: Usage = Usage()
    created: datetime = Field(default_factory=now)
    retired: Literal["excluded", "redone"] | None = only_if_given(None)
    """Why it is neither an example nor learned from: a person withdrew its task, or `redo` tried the task again."""
    recorded: bool = only_if_given(False)
    """Whether it came from a log, `record` or the proxy. As an example it is shown with personal data masked."""
    unapproved: bool = only_if_given(False)
    """Whether it is one caller's conversation, which is no example for others until a person approves it."""
    decided: datetime | None = only_if_given(None)
    """When a person gave the verdict, if one did. No run changes such a verdict."""
    earlier_verdicts: tuple[Verdict, ...] = only_if_given(())
    """Those that it had before, with their reasons, oldest first."""

    @property
    def success(self) -> bool | None:
        return self.verdict.success if self.verdict else None

    @property
    def score(self) -> float:
        return self.verdict.score if self.verdict else 0.0

    @property
    def outcome(self) -> str:
        return {True: "solved", False: "failed", None: "waiting"}[self.success]

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.attempt.steps

    @property
    def answer(self) -> str | None:
        return self.attempt.answer

    @property
    def request(self) -> str:
        """What it is retrieved by: the task, and all else that the user asked."""
        instruction, asked = self.task.instruction, self.attempt.users_words
        return instruction if asked in instruction else f"{instruction}\n{asked}"

    def summary(self) -> dict[str, object]:
        """One row of a list, as JSON."""
        task = {"task_id": self.task.id, "task": self.task.instruction}
        return {"id": self.id, **task, "trial": self.trial, "success": self.success, "answer": self.answer}

    def opening(self, *, drafts: bool = False) -> list[Line]:
        """What comes before the attempt's lines. A task that is only the user's words is not said twice."""
        lines = [("Task", self.task.instruction)] * (self.task.instruction != self.attempt.users_words)
        for draft in self.attempt.drafts if drafts else ():
            lines += [("Draft", draft.answer or "(none given)"), ("Its own check", draft.feedback)]
        return [(label, text) for label, text in lines if text]

    def transcript(self, *, drafts: bool = False) -> str:
        """The task and the agent's work as text, without the verdict or the expected answer."""
        return labelled([*self.opening(drafts=drafts), *self.attempt.lines()]).rstrip("\n")


def unparsable_share(trials: Iterable[Trajectory]) -> float:
    counts = [(trial.attempt.unparsable, len(trial.steps)) for trial in trials]
    return sum(bad for bad, _ in counts) / max(1, sum(replies for _, replies in counts))
