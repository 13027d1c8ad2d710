"""Finds our fields in a record of any log: by the names that were given, or by those that are usual."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any

from expel.core.errors import InputError
from expel.core.text import some
from expel.messages.coercion import is_step
from expel.messages.formats import as_text, history, is_message
from expel.tasks.coding_agents import as_steps

_OURS = {
    *("messages", "steps", "task", "answer", "task_id", "trial", "expected", "metadata", "system", "tools", "state"),
    *("success", "reward", "score", "done", "feedback", "unparsable", "created"),
}
_Fits = Callable[[Any], object]
_USUAL: dict[str, tuple[str, _Fits]] = {
    "messages": (
        "traj trajectory conversation conversations history chat chat_history dialog dialogue turns transcript",
        lambda value: isinstance(value, list) and any(map(is_message, value)),
    ),
    "steps": ("trajectory traj", lambda value: isinstance(value, list) and value and all(map(is_step, value))),
    "task": ("question instruction problem_statement", lambda value: isinstance(value, str)),
    "task_id": ("instance_id problem_id", lambda value: True),
    "expected": ("gold", lambda value: True),
    "success": (
        "succeeded is_success resolved passed correct is_correct solved",
        lambda value: isinstance(value, int | float),
    ),
    "reward": ("final_reward total_reward", lambda value: isinstance(value, int | float)),
    "system": ("system_prompt policy", lambda value: isinstance(value, str)),
    "tools": ("functions", lambda value: isinstance(value, list)),
    "created": ("created_at timestamp started_at", lambda value: isinstance(value, str | int | float)),
}
"""For each of our fields, its other names, and a test of the value."""
NAMEABLE = ("messages", "task", "task_id", "success", "feedback")


@dataclass
class LogFields:
    """Reads records, and remembers what it made of their fields."""

    named: Mapping[str, str] = field(default_factory=dict)
    """By our name of a field, its dotted path in the records."""
    pass_score: float | None = None
    """The lowest reward or score that is a success."""
    _taken: Counter[tuple[str, str]] = field(default_factory=Counter)
    _kept: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        if self.pass_score is not None and not 0 < self.pass_score < inf:
            raise InputError("--pass-score must be a number above 0.")
        for name in self.named.keys() - NAMEABLE:
            raise InputError(f"A log has no field {name!r} to name. There are: {', '.join(NAMEABLE)}.")

    def of(self, record: object) -> dict[str, Any]:
        """The record under our names. All other fields join its metadata."""
        record = {"messages": record} if isinstance(record, list) and history(record) else record
        if not isinstance(record, Mapping):
            raise InputError(f"A record must be an object or a list of messages, not {type(record).__name__}.")
        fields = {str(name).strip().lower(): value for name, value in record.items() if value is not None}
        if "expel_id" in fields:
            return fields
        found = dict(self._named(record))
        read = {path.lower() for path in self.named.values()} | {
            self.named.get("messages", "").lower().partition(".")[0]
        }
        fields = as_steps({name: value for name, value in fields.items() if name not in read})
        fields = {name: value for name, value in fields.items() if name not in self.named} | found
        for ours, (names, fits) in _USUAL.items():
            for name in (name for name in names.split() if name in fields):
                if ours not in fields and ours not in self.named and fits(fields[name]):
                    fields[ours] = fields.pop(name)
                    self._taken[name, ours] += 1
        others = {name: fields.pop(name) for name in [*fields] if name not in _OURS}
        others |= {"task": fields["task"]} if {"task", "messages"} <= fields.keys() - self.named.keys() else {}
        self._kept.update(others.keys())
        given = fields.get("metadata", {})
        metadata = json.loads(as_text(others)) | (given if isinstance(given, dict) else {"metadata": given})
        return fields | {"metadata": metadata}

    def notes(self) -> list[str]:
        taken = [f"{name!r} as {ours}" for name, ours in self._taken]
        unread = f"Kept as metadata, which no prompt shows: {some(list(map(repr, self._kept)), 12)}."
        missed = [
            f"No record has a field {path!r}." for ours, path in self.named.items() if not self._taken[path, ours]
        ]
        return [f"Read {', '.join(taken)}."] * bool(taken) + [unread] * bool(self._kept) + missed

    def _named(self, record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """A number that is named as the success is a reward."""
        for ours, path in self.named.items():
            value: Any = record.get(path, record)
            for part in path.split(".") if path not in record else ():
                value = value.get(part) if isinstance(value, Mapping) else None
            if value is None and ours in ("messages", "task"):
                raise InputError(f"The record has no field {path!r}. It has {some(list(map(repr, record)), 12)}.")
            if value is not None:
                self._taken[path, ours] += 1
                yield "reward" if ours == "success" and type(value) in (int, float) else ours, value
