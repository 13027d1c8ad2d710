"""One record of an agent's log as a trajectory, and back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from expel.core.errors import InputError, UnknownScale
from expel.core.guidance import without_guidance
from expel.core.records import Attempt, Step, Task, Trajectory, Verdict
from expel.core.text import digest
from expel.messages.chat_logs import briefed, task_and_attempt
from expel.messages.coercion import as_attempt, verdict_of
from expel.messages.formats import Event, events, history, text_of, verbatim_events
from expel.messages.scores import by_score
from expel.tasks.log_fields import LogFields
from expel.tasks.log_files import Entry, FromFile

_OURS = ("reflection", "given", "usage", "created", "retired", "unapproved", "decided", "earlier_verdicts")
_SOURCE = "The record has a reward"
_TIME = TypeAdapter(datetime)


class Logged(NamedTuple):
    trajectory: Trajectory
    numbered: bool
    """Whether the record names its trial, which is 0 otherwise."""
    verbatim: Trajectory | None = None
    """As a store up to format 5 holds the same record, if that differs."""


def read_record(record: object, log_fields: LogFields) -> Logged:
    """The trajectory's id comes from its content, so that the same record is stored once."""
    if isinstance(record, Trajectory):
        return Logged(record, numbered=False)
    if isinstance(record, FromFile):
        try:
            return read_record(record.record, log_fields)
        except InputError as error:
            raise InputError(f"{record.path}: {error}") from error
    if "messages" not in (fields := log_fields.of(record)):
        return _logged(fields, log_fields, None)
    if not (listed := history(fields["messages"])):
        raise InputError("messages must be a list of chat messages.")
    logged = _logged(fields, log_fields, said := events(listed, strict=True))
    with suppress(InputError):  # Then no such store holds it.
        if (verbatim := verbatim_events(listed)) != said:
            return logged._replace(verbatim=_logged(fields, log_fields, verbatim).trajectory)
    return logged


def _logged(fields: Mapping[str, Any], log_fields: LogFields, said: Sequence[Event] | None) -> Logged:
    try:
        instruction, attempt = _from_steps(fields) if said is None else _from_messages(said, fields, log_fields)
        expected = fields.get("expected")
        task = Task(
            id=text_of(fields.get("task_id")),
            instruction=instruction,
            expected=expected if isinstance(expected, list) and "expel_id" in fields else text_of(expected) or None,
            choices=fields.get("choices", ()),
            metadata=fields.get("metadata", {}),
        )
        verdict, trial = _verdict(fields, log_fields.pass_score), _trial(fields)
        attempt = briefed(attempt, fields.get("system"), fields.get("tools"))
        attempt = (attempt if verdict else _with_hints(attempt, fields)).replace(state=fields.get("state"))
        more = (
            _exported(fields) if "expel_id" in fields else {"id": _id(task, trial, attempt, verdict), **_when(fields)}
        )
        recorded = fields.get("recorded", True) if "expel_id" in fields else True
        made = Trajectory(task=task, trial=trial or 0, attempt=attempt, verdict=verdict, recorded=recorded, **more)
        return Logged(made, trial is not None)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} cannot be {type(first['input']).__name__}: {first['msg']}.") from error


def record_of(trajectory: Trajectory) -> dict[str, Any]:
    """In the form with steps, and with all else that `read_record` needs to give the same trajectory."""
    data = trajectory.model_dump(mode="json")
    task, attempt = data["task"], data["attempt"]
    return {
        "expel_id": data["id"],
        "task_id": task.pop("id"),
        "task": task.pop("instruction"),
        "trial": data["trial"],
        **task,
        **attempt,
        **(data["verdict"] or {"success": None}),
        **{name: data[name] for name in _OURS if name in data},
        "recorded": trajectory.recorded,
    }


def unjudged_id(trajectory: Trajectory, *, numbered: bool) -> str:
    """The id that the same record had before it got its verdict."""
    return _id(trajectory.task, trajectory.trial if numbered else None, trajectory.attempt, None)


def _id(task: Task, trial: int | None, attempt: Attempt, verdict: Verdict | None) -> str:
    """The user's first turn stands for the task, as in earlier releases, so that their imports are not repeated."""
    steps = list(attempt.steps)
    if steps and steps[0].kind == "chat" and task.instruction == attempt.users_words:
        task = task.replace(instruction=steps.pop(0).observation, id=task.id if task.has_own_id else "")
    judged = verdict and (verdict.success, verdict.score, verdict.feedback)
    return digest("log", task.key, trial, attempt.answer, [step.texts for step in steps], judged)


def _when(fields: Mapping[str, Any]) -> dict[str, datetime]:
    """A time without a zone is UTC. Without one that can be read, the record dates from its import."""
    with suppress(ValidationError):
        time = _TIME.validate_python(fields.get("created"))
        return {"created": time.replace(tzinfo=time.tzinfo or UTC)}
    return {}


def _instruction(fields: Mapping[str, Any]) -> str:
    return without_guidance(given).strip() if isinstance(given := fields.get("task"), str) else ""


def _from_messages(said: Sequence[Event], fields: Mapping[str, Any], log_fields: LogFields) -> tuple[str, Attempt]:
    """The task is what the user asks, unless its field was named. A given id pairs conversations in any words."""
    named = "task" in log_fields.named
    asked, attempt = task_and_attempt(said, whole=named or "task_id" in fields)
    if not (instruction := _instruction(fields) if named or not asked else asked):
        raise InputError("No message is the user's, so there is no task.")
    return instruction, attempt


def _from_steps(fields: Mapping[str, Any]) -> tuple[str, Attempt]:
    if not (instruction := _instruction(fields)):
        raise InputError("A record needs messages, or a question or task as text. Name them with --messages-field.")
    steps, answer = fields.get("steps"), fields.get("answer")
    if not steps and answer is None and "expel_id" not in fields:
        raise InputError("A record with a question needs steps, or an answer.")
    try:
        attempt = as_attempt(steps if isinstance(steps, list) else None) if steps else Attempt()
    except InputError as error:
        raise InputError("steps must be a list of {thought, action, observation}.") from error
    answer = attempt.answer if answer is None else text_of(answer)
    ours = {name: fields[name] for name in ("reward", "drafts") if name in fields and "expel_id" in fields}
    return instruction, attempt.replace(answer=answer, unparsable=fields.get("unparsable", 0), **ours)


def check_scale(entries: Iterable[Entry], log_fields: LogFields) -> None:
    """Raises `UnknownScale` for the whole log, since its first 1 may be one star of five."""
    for line, record in entries if log_fields.pass_score is None else ():
        try:
            _verdict(log_fields.of(record.record if isinstance(record, FromFile) else record), None)
        except UnknownScale as error:
            raise UnknownScale(f"Line {line}: {error} Nothing was imported.") from error
        except InputError:
            continue  # The import rejects this record.


def _verdict(fields: Mapping[str, Any], pass_score: float | None) -> Verdict | None:
    """Without `success`, a reward decides; a score does only with a pass score. `done` alone is no win."""
    success, reward = fields.get("success"), fields.get("reward")
    if type(success) in (int, float):
        success, reward = (
            by_score(fields["success"], pass_score, _SOURCE).success,
            success if reward is None else reward,
        )
    mark = fields.get("score") if reward is None and pass_score else reward
    if success is None and isinstance(mark, int | float) and "expel_id" not in fields:
        success = by_score(mark, pass_score, _SOURCE).success
    if success is None and fields.get("done") is not True:
        return None
    verdict = verdict_of(
        success if success is not None else False, fields.get("score", reward), text_of(fields.get("feedback"))
    )
    return verdict.replace(judge=fields.get("judge")) if verdict and "expel_id" in fields else verdict


def _with_hints(attempt: Attempt, fields: Mapping[str, Any]) -> Attempt:
    """Feedback or a score without a verdict is kept for whoever gives one."""
    hints = [f"{name.capitalize()}: {text}" for name in ("feedback", "score") if (text := text_of(fields.get(name)))]
    return attempt.replace(steps=[*attempt.steps, Step(observation="\n".join(hints))]) if hints else attempt


def _trial(fields: Mapping[str, Any]) -> int | None:
    if "trial" in fields and not re.fullmatch(r"[0-9]{1,6}(\.0+)?", str(fields["trial"])):
        raise InputError("trial must be a whole number from 0.")
    return int(float(fields["trial"])) if "trial" in fields else None


def _exported(fields: Mapping[str, Any]) -> dict[str, Any]:
    if not re.fullmatch(r"[0-9a-f]{16}", str(fields["expel_id"])):
        raise InputError("expel_id is not one of ours.")
    return {"id": fields["expel_id"], **{name: fields[name] for name in _OURS if name in fields}}
