"""Turns whatever a user's agent or evaluator returns into our records."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any, get_args

from pydantic import ValidationError

from expel.core.errors import InputError
from expel.core.guidance import without_guidance
from expel.core.records import Attempt, Outcome, Step, Verdict, is_plain_json
from expel.core.text import one_line
from expel.messages.chat_logs import attempt_of, briefed, opening_of
from expel.messages.formats import Event, as_text, events, history, plain, text_of
from expel.messages.scores import by_score, reaches

_STEP_TEXTS = ("thought", "action", "observation")


def as_verdict(result: Any, pass_score: float | None = None) -> Verdict:
    """A `pass_score` decides wherever there is a score. A bool has none, nor has a Verdict that leaves it out."""
    if isinstance(result, Verdict):
        if pass_score is None or "score" not in result.model_fields_set:
            return result
        return result.replace(success=reaches(result.score, pass_score))
    if hasattr(result, "item"):  # A numpy scalar.
        result = result.item()
    if isinstance(result, bool):
        return Verdict(success=result)
    if isinstance(result, Real):
        return by_score(float(result), pass_score)
    raise InputError(f"An evaluator must return a bool, a score or a Verdict, not {type(result).__name__}.")


def verdict_of(success: bool | None, score: float | None, feedback: str | None) -> Verdict | None:
    if success is None:
        if score is not None or feedback:
            raise InputError("A score or feedback needs success, true or false.")
        return None
    try:
        return Verdict(success=success, feedback=feedback or "", **({} if score is None else {"score": score}))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} cannot be {first['input']!r:.40}. {first['msg']}.") from error


def as_attempt(result: Any, instruction: str = "") -> Attempt:
    """Of chat messages, the user's first turn is kept only if it is something other than the `instruction`."""
    if isinstance(result, Attempt):
        steps = tuple(step.replace(observation=without_guidance(step.observation)) for step in result.steps)
        return result if steps == result.steps else result.replace(steps=steps)
    if isinstance(result, str | Real):
        return Attempt(answer=str(result))
    if (messages := history(result)) is not None:
        attempt, opening = _with_final_output(conversation := events(messages), result), opening_of(conversation)
        repeats = one_line(instruction) in one_line(" ".join(step.observation for step in opening))
        return _with_extras(attempt if repeats else attempt.replace(steps=[*opening, *attempt.steps]), result)
    if isinstance(fields := plain(result), Mapping):
        return _from_object(fields)
    if isinstance(result, list | tuple) and result and all(is_step(plain(item)) for item in result):
        return _from_steps([plain(item) for item in result])
    raise InputError(f"An attempt must be text, chat messages, steps or an Attempt, not {result!r:.80}.")


def _with_extras(attempt: Attempt, result: Any) -> Attempt:
    """The state is copied, since the agent may go on to change it."""
    if not isinstance(fields := plain(result), Mapping):
        return attempt
    attempt, state = briefed(attempt, fields.get("system"), fields.get("tools")), fields.get("state")
    return attempt.replace(state=deepcopy(state) if is_plain_json(state) else state)


def _with_final_output(conversation: Sequence[Event], result: Any) -> Attempt:
    """A framework knows its answer best: that may be a typed object, or a tool's result that ended the run."""
    attempt = attempt_of(conversation)
    if isinstance(result, Mapping):
        direct = conversation[-1].text if conversation[-1].kind == "result" else None
        output = result.get("structured_response", result.get("answer", direct))
    else:
        output = getattr(result, "final_output", None) if hasattr(result, "to_input_list") else None
        output = getattr(result, "output", None) if hasattr(result, "all_messages") else output
    return attempt if output is None else attempt.replace(answer=as_text(output))


def _from_object(fields: Mapping[str, Any]) -> Attempt:
    """An answer with the work behind it; one step; or else data that is itself the answer."""
    if fields.get("answer") is not None or "steps" in fields:
        steps = fields.get("steps") or ([fields] if is_step(fields) else [])
        work = as_attempt(list(steps)) if steps and isinstance(steps, list | tuple) else Attempt()
        answer = work.answer if fields.get("answer") is None else as_text(fields["answer"])
        return _with_extras(work.replace(answer=answer), fields)
    if fields.keys() <= Step.model_fields.keys() and (step := _from_steps([fields])).answer is not None:
        return step
    return Attempt(answer=as_text(fields))


def is_step(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value.keys() & {*_STEP_TEXTS})


def _from_steps(items: Sequence[Mapping[str, Any]]) -> Attempt:
    steps = tuple(
        Step(
            **{name: without_guidance(text_of(item.get(name))) for name in _STEP_TEXTS},
            kind=item["kind"] if item.get("kind") in ("chat", "call") else None,
            part=text_of(item.get("part")),
            parallel=item.get("parallel") is True,
            outcome=item["outcome"] if item.get("outcome") in get_args(Outcome) else None,
        )
        for item in items
    )
    last = steps[-1]
    return Attempt(
        answer=last.action.rstrip()[len("Finish[") :].removesuffix("]") if last.finishes else None, steps=steps
    )
