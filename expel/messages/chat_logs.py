"""A conversation's events as a task and the work on it, and back."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile, islice, pairwise, takewhile
from typing import Any

from expel.core.errors import InputError
from expel.core.guidance import without_guidance
from expel.core.records import Attempt, Step, Trajectory
from expel.messages.formats import Event, as_text, plain, text_of

_STRUCTURED_OUTPUT = "final_result"
"""The tool through which Pydantic AI has a model give a typed answer."""
_FROM_A_TOOL = re.compile(r"(?i)\s*(?:observation:|<returncode>|<tool_res)")
"""Agents without native tool calls put a tool's result in a user's message."""


def asked_in(conversation: Iterable[Event]) -> str:
    """A conversation's task is all that the user says. It is empty if the user says nothing."""
    return "\n".join(filter(None, map(_users_words, conversation)))


def opening_of(conversation: Sequence[Event]) -> list[Step]:
    """The user's turns before the assistant answers one."""
    opening = takewhile(lambda event: event.kind in ("system", "user"), _from_the_user_on(conversation))
    return [Step(observation=words, kind="chat") for words in filter(None, map(_users_words, opening))]


def task_and_attempt(conversation: Sequence[Event], *, whole: bool = False) -> tuple[str, Attempt]:
    """The user's first turn is a step too, if there are further ones or the conversation is wanted `whole`."""
    attempt, opening = attempt_of(_from_the_user_on(conversation)), opening_of(conversation)
    steps = [*opening, *attempt.steps] if whole or opening[1:] or attempt.users_words else attempt.steps
    return asked_in(conversation), attempt.replace(steps=steps, **_briefing(conversation))


def attempt_of(conversation: Sequence[Event]) -> Attempt:
    """What precedes the assistant's first turn is the prompt, guidance included, and is no part of the work."""
    steps: list[dict[str, Any]] = []
    by_call: dict[str, dict[str, Any]] = {}
    waiting: list[tuple[Event, dict[str, Any]]] = []
    thoughts: list[str] = []
    answer, calling = None, False
    spoken = [event for event in conversation if event.kind != "system"]
    for event, following in pairwise([*spoken, Event("system", "")]):
        if event.kind == "thought" or (event.kind == "assistant" and following.kind in ("call", "thought")):
            thoughts.append(event.text)
        elif event.kind in ("assistant", "call"):
            says = event.kind == "assistant" or event.tool == _STRUCTURED_OUTPUT
            answer, action = (event.text, event.text) if says else (None, f"{event.tool}[{event.text}]")
            kind = "chat" if event.kind == "assistant" else None if says else "call"
            steps.append({"thought": "\n".join(filter(None, thoughts)), "action": action, "kind": kind})
            steps[-1]["parallel"] = calling and not says
            by_call[event.call_id] = {} if says else steps[-1]
            waiting = waiting if steps[-1]["parallel"] else []
            waiting += [(event, steps[-1])] * (not says)
            thoughts, calling = [], not says
        elif steps:
            calling = False
            step = _next_waiting(event, waiting) or _answered_by(event, steps, by_call)
            step["observation"] = f"{step.get('observation', '')}\n{without_guidance(event.text)}".strip()
    steps += [{"thought": "\n".join(thoughts)}] if thoughts else []
    if not steps:
        raise InputError("The chat messages hold no turn with the role 'assistant'.")
    if answer is not None and steps[-1].get("action") == answer and "observation" not in steps[-1]:
        steps[-1:] = [{"thought": steps[-1]["thought"]}] if steps[-1]["thought"] else []
    return Attempt(answer=answer, steps=tuple(Step(**step) for step in steps), **_briefing(conversation))


def briefed(attempt: Attempt, system: Any, tools: Any) -> Attempt:
    """With the system prompt and the tools that were given beside its messages, before any that were among them."""
    given = without_guidance(text_of(system))
    both = attempt.system if given in attempt.system else f"{given}\n\n{attempt.system}".strip()
    return attempt.replace(system=both if attempt.system else given, tools=tools_of(tools, attempt.tools))


def events_of(trajectory: Trajectory, open_calls: Sequence[str] = (), length: int | None = None) -> list[Event]:
    """The first so many, for a client that does not send its history again. `open_calls` are its last calls' ids."""
    found = list(islice(_events_of(trajectory), length))
    calls = [number for number, event in enumerate(found) if event.kind == "call"]
    ids = dict(zip(reversed(calls), reversed(open_calls), strict=False))
    return [replace(event, call_id=ids.get(number, "")) for number, event in enumerate(found)]


def tools_of(*listed: Any) -> str:
    """One a line, from any number of lists of definitions, or of such lines."""
    lines = (_tool_lines(one) if isinstance(one, list | tuple) else [text_of(one)] for one in listed)
    return "\n".join(dict.fromkeys(filter(None, chain.from_iterable(lines))))


def _tool_lines(definitions: Iterable[Any]) -> Iterator[str]:
    """Only what a model would read of each is kept: a hosted tool's entry may hold its credentials."""
    read = ("name", "server_label", "description", "parameters", "input_schema")
    for one in map(plain, definitions):
        if not isinstance(one := one.get("function", one.get("custom", one)) if isinstance(one, dict) else one, dict):
            yield as_text(one)
        elif one.get("type") == "namespace" and isinstance(one.get("tools"), list):
            yield from _tool_lines(one["tools"])
        else:
            yield as_text({name: one[name] for name in read if name in one} or one.get("type"))


def _events_of(trajectory: Trajectory) -> Iterator[Event]:
    attempt = trajectory.attempt
    yield from [] if attempt.users_words else [Event("user", trajectory.task.instruction)]
    for step in attempt.steps:
        tool, _, arguments = step.action.removesuffix("]").partition("[")
        yield from [Event("thought", step.thought)] * bool(step.thought)
        if step.action:
            yield Event("call", arguments, tool) if step.kind == "call" else Event("assistant", step.action)
        if step.observation:
            yield Event("user" if step.kind == "chat" else "result", step.observation)
    yield from [] if attempt.answer is None else [Event("assistant", attempt.answer)]


def _next_waiting(result: Event, waiting: list[tuple[Event, dict[str, Any]]]) -> dict[str, Any] | None:
    """Calls that were made together are answered in their order, where ids do not tell them apart."""
    for number, (call, _) in enumerate(waiting if result.kind == "result" else ()):
        if call.call_id == result.call_id or not (call.call_id and result.call_id):
            return waiting.pop(number)[1]
    return None


def _answered_by(event: Event, steps: list[dict[str, Any]], by_call: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The step whose observation the event is. A user who speaks after a tool has gets a step of their own."""
    if _users_words(event):
        steps += [] if steps[-1]["kind"] == "chat" else [{"thought": "", "kind": "chat"}]
        return steps[-1]
    step = by_call.get(event.call_id, steps[-1]) if event.call_id else steps[-1]
    if step.get("kind") == "chat" and without_guidance(event.text).strip():
        if step.get("observation"):
            steps.append(step := {})
        step["kind"] = None
    return step


def _from_the_user_on(conversation: Sequence[Event]) -> Sequence[Event]:
    """A greeting before the user has spoken is dropped."""
    return list(dropwhile(lambda event: not _users_words(event), conversation)) or conversation


def _users_words(event: Event) -> str:
    return without_guidance(event.text).strip() if event.kind == "user" and not _FROM_A_TOOL.match(event.text) else ""


def _briefing(conversation: Sequence[Event]) -> dict[str, Any]:
    """An attempt's system prompt and tools."""
    texts = (without_guidance(event.text).strip() for event in conversation if event.kind == "system")
    tools = tools_of(*(event.definitions for event in conversation if event.definitions))
    return {"system": "\n\n".join(dict.fromkeys(filter(None, texts))), "tools": tools}
