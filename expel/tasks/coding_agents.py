"""The trajectory files of SWE-agent and mini-swe-agent, as records with steps.

In their messages the user's part, after the first, is what the commands printed. They hold no verdict: that a patch was
submitted does not say that it was right.
"""

from collections.abc import Mapping
from typing import Any

from expel.messages.chat_logs import attempt_of, opening_of
from expel.messages.formats import Event, events

_INFO = ("exit_status", "model_stats")


def as_steps(fields: dict[str, Any]) -> dict[str, Any]:
    """A record of any other kind stays as it is."""
    is_mini = str(fields.get("trajectory_format")).startswith("mini-swe-agent")
    messages = fields.get("messages" if is_mini else "history")
    if not (isinstance(messages, list) and all(isinstance(message, Mapping) for message in messages)):
        return fields
    if not (is_mini or any("agent" in message and "action" in message for message in messages)):
        return fields
    said = events([m for m in messages if not m.get("is_demo") and m.get("role") != "exit"], strict=True)
    start = next((number for number, event in enumerate(said) if event.kind not in ("system", "user")), 0)
    work = [Event("result", event.text) if event.kind == "user" else event for event in said[start:]]
    attempt = attempt_of([*said[:start], *work])
    info = fields["info"] if isinstance(fields.get("info"), Mapping) else {}
    repeated = ("messages", "history", "trajectory", "info", "replay_config")
    return {name: value for name, value in fields.items() if name not in repeated} | {
        "task": "\n".join(step.observation for step in opening_of(said)),
        "system": attempt.system,
        "steps": [{**dict(step), "kind": "call" if step.kind == "call" else None} for step in attempt.steps],
        "answer": info.get("submission") or attempt.answer,
        **{name: info[name] for name in _INFO if name in info},
    }
