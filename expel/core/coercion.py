"""Turns whatever a user's agent or evaluator returns into our records."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from pydantic import BaseModel, ValidationError

from expel.core.errors import InputError
from expel.core.records import Attempt, Step, Verdict


def as_verdict(result: Any) -> Verdict:
    if isinstance(result, Verdict):
        return result
    if hasattr(result, "item"):  # A numpy scalar.
        result = result.item()
    if isinstance(result, Real):
        return Verdict(success=float(result) >= 1, score=float(result))
    raise InputError(f"An evaluator must return a bool, a score or a Verdict, not {type(result).__name__}.")


def verdict_of(success: bool, score: float | None, feedback: str | None) -> Verdict:
    try:
        return Verdict(success=success, feedback=feedback or "", **({} if score is None else {"score": score}))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} cannot be {first['input']!r:.40}. {first['msg']}.") from error


def as_attempt(result: Any) -> Attempt:
    if isinstance(result, Attempt):
        return result
    if isinstance(result, str | Real):
        return Attempt(answer=str(result))
    listed = result if isinstance(result, list | tuple) else [result]
    items: list[Any] = [item.model_dump() if isinstance(item, BaseModel) else item for item in listed]
    if items and all(isinstance(item, Mapping) for item in items):
        if all("role" in item for item in items):
            return _from_messages(items)
        if all(item.keys() & Step.model_fields.keys() for item in items):
            return _from_steps(items)
    raise InputError(f"An attempt must be text, chat messages, steps or an Attempt, not {result!r:.80}.")


def _from_steps(items: Sequence[Mapping[str, Any]]) -> Attempt:
    steps = tuple(Step(**{name: _text(item.get(name)) for name in Step.model_fields}) for item in items)
    last = steps[-1]
    return Attempt(answer=last.action[len("Finish[") :].removesuffix("]") if last.finishes else None, steps=steps)


def _from_messages(messages: Sequence[Mapping[str, Any]]) -> Attempt:
    """What precedes the assistant's first turn is the prompt, guidance included, and is no part of the work."""
    steps: list[dict[str, str]] = []
    by_call: dict[object, dict[str, str]] = {}
    answer = None
    for message in messages:
        text = _text(message.get("content"))
        if message["role"] == "assistant":
            calls = message.get("tool_calls") or []
            answer = None if calls else text
            steps += [] if calls else [{"action": text}]
            for number, call in enumerate(calls):
                function = call.get("function", {})
                action = f"{function.get('name')}[{_text(function.get('arguments'))}]"
                steps.append({"thought": "" if number else text, "action": action})
                by_call[call.get("id")] = steps[-1]
        elif steps and message["role"] not in ("system", "developer"):
            step = by_call.get(message.get("tool_call_id", ""), steps[-1])
            step["observation"] = f"{step.get('observation', '')}\n{text}".strip()
    if not steps:
        raise InputError("The chat messages hold no turn with the role 'assistant'.")
    if answer is not None and "observation" not in steps[-1]:
        steps.pop()
    return Attempt(answer=answer, steps=tuple(Step(**step) for step in steps))


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(_text(part.get("text") if isinstance(part, Mapping) else part) for part in content)
    return "" if content is None else str(content)
