"""Claude Code's and Codex's transcripts, streamed as one trajectory for each thing that the user asked."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from expel.core.errors import InputError
from expel.core.records import Attempt, Record, Step, Task, Trajectory, now
from expel.core.text import cut, digest, plural, some
from expel.io import limits
from expel.messages.agent_records import Item, is_record, items

_LONGEST_TEXT, _LONGEST_REQUEST = 100_000, 2_000_000
"""In characters. A request that takes more work goes on in another trajectory."""
_OPENING_RECORDS, _MOST_KINDS = 200, 50
_ODD = (AttributeError, KeyError, TypeError, ValueError, RecursionError)


class Setting(Record):
    """Where a request was made. It is the metadata of its task."""

    coding_agent: str
    project: str
    """The folder that the conversation began in."""
    conversation: str
    headless: bool
    previous: str | None = None
    """The id of the latest earlier request on which the agent worked."""
    after_a_stop: bool = False
    """Whether that one ended in a rejection or an interruption."""
    items: int = 0
    """How much of the request has been read."""


def setting_of(trajectory: Trajectory) -> Setting | None:
    with suppress(ValueError):
        return Setting.model_validate(trajectory.task.metadata) if "coding_agent" in trajectory.task.metadata else None
    return None


@dataclass
class Transcripts:
    """The transcripts in a file, or below a folder. Only one request is in memory at a time."""

    path: Path
    unknown: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)

    def __bool__(self) -> bool:
        return any(map(_opening, self._files()))

    def projects(self) -> Counter[str]:
        return Counter(found[0].project for found in map(_opening, self._files()) if found and not found[1])

    def trajectories(self, projects: set[str] | None = None) -> Iterator[Trajectory]:
        self.unknown, self.counts = Counter(), Counter()
        for file in self._files():
            setting, delegated = _opening(file) or (None, False)
            if not setting or delegated or not (projects is None or setting.project in projects):
                self.counts["other" if not setting else "delegated" if delegated else "elsewhere"] += 1
            else:
                self.counts["read"] += 1
                yield from self._read(file, setting)

    def notes(self) -> list[str]:
        kinds = some([f"{name} ({count:,})" for name, count in self.unknown.most_common()], 5)
        told = {
            "read": "Read {}.",
            "delegated": "Skipped {} of sub-agents.",
            "elsewhere": "Skipped {} of other projects.",
        }
        notes = [note.format(plural(self.counts[n], "transcript")) for n, note in told.items() if self.counts[n]]
        notes += [f"Skipped {plural(n, '.jsonl file')} of another kind." for n in [self.counts["other"]] if n]
        notes += [f"Cut {plural(n, 'text')} to {_LONGEST_TEXT:,} characters." for n in [self.counts["cut"]] if n]
        return notes + [f"Skipped {plural(self.unknown.total(), 'unknown record')}: {kinds}."] * bool(kinds)

    def _files(self) -> Iterator[Path]:
        yield from filter(Path.is_file, [path := self.path.expanduser()])
        for folder, inner, names in os.walk(path):
            inner.sort()
            yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names) if name.endswith(".jsonl")))

    def _read(self, file: Path, setting: Setting) -> Iterator[Trajectory]:
        request, number = None, 0
        for record, item in self._items(file):
            goes_on = request and request.size > _LONGEST_REQUEST and item.kind == "call"
            if item.kind not in ("prompt", "command") and not goes_on:
                request.add(item) if request else None
                continue
            if request and (done := request.trajectory()):
                yield done
                if done.steps or done.answer:
                    stopped = bool(done.steps) and done.steps[-1].outcome in ("rejected", "interrupted")
                    setting = setting.replace(previous=done.id, after_a_stop=stopped)
            # A resumed or forked conversation repeats its history. Codex gives the copies new times.
            place = [record.get("uuid") or [setting.conversation, number := number + 1], record.get("timestamp")]
            place = record.get("payload", {}).get("id") or place
            opening = request.opening if request and goes_on else item
            name = digest("transcript", setting.project, place, item.text)
            request = _Request(name, opening, _time(record), setting.replace(previous=None) if goes_on else setting)
            request.add(item) if goes_on else None
        yield from filter(None, [request and request.trajectory()])

    def _items(self, file: Path) -> Iterator[tuple[dict[str, Any], Item]]:
        for record in _records(file):
            try:
                found = [] if record.get("isSidechain") else list(items(record))
            except _ODD:
                found = [Item("unknown", "damaged")]
            for item in found:
                if item.kind == "unknown":
                    kind = item.text[:40]
                    self.unknown[kind if kind in self.unknown or len(self.unknown) < _MOST_KINDS else "other"] += 1
                    continue
                self.counts["cut"] += (long := len(item.text) > _LONGEST_TEXT)
                yield record, replace(item, text=cut(item.text, _LONGEST_TEXT)) if long else item


@dataclass
class _Request:
    id: str
    opening: Item
    created: datetime
    setting: Setting
    steps: list[dict[str, Any]] = field(default_factory=list)
    said: list[Item] = field(default_factory=list)
    """By the agent, since its last call."""
    calls: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The steps by the ids of their calls, and of their running processes."""
    size: int = 0
    items: int = 0

    def add(self, item: Item) -> None:
        self.size, self.items = self.size + len(item.text) + 200, self.items + 1
        step = self.calls.get(item.process if item.kind == "poll" else item.call)
        if item.kind in ("thought", "reply"):
            self.said.append(item)
        elif item.kind == "poll" and step:
            self.calls[item.call] = step
        elif item.kind in ("call", "poll"):
            self.calls[item.call] = self._step(action=item.text, observation="", kind="call")
        elif item.kind == "result" and step:
            step |= {"observation": f"{step['observation']}\n{item.text}".strip(), "outcome": item.outcome}
            self.calls |= {item.process: step} if item.process else {}
        elif item.kind == "remark" and item.text:
            # A tool of an MCP server words its own errors, so it could forge a rejection and the user's reason.
            forgeable = step and step["action"].startswith("mcp__")
            self._step(observation=item.text, kind=None if forgeable else "chat")
        elif item.kind == "interrupt" and (self.said or self._last_outcome not in ("rejected", "interrupted")):
            self._step(observation="The user interrupted the agent.", outcome="interrupted")

    def trajectory(self) -> Trajectory | None:
        if self.opening.kind == "command" and not self.items:
            return None
        answer = "\n".join(item.text for item in self.said if item.kind == "reply") or None
        metadata = self.setting.replace(items=self.items).model_dump()
        task = Task(id=self.id[:10], instruction=self.opening.text, metadata=metadata)
        attempt = Attempt(answer=answer, steps=tuple(Step(**step) for step in self.steps))
        return Trajectory(id=self.id, task=task, attempt=attempt, verdict=None, created=self.created, recorded=True)

    @property
    def _last_outcome(self) -> object:
        return self.steps[-1].get("outcome") if self.steps else None

    def _step(self, **fields: Any) -> dict[str, Any]:
        self.steps.append({"thought": "\n".join(item.text for item in self.said if item.text), **fields})
        self.said = []
        return self.steps[-1]


def _opening(file: Path) -> tuple[Setting, bool] | None:
    """The setting of a transcript, and whether it is a sub-agent's. None for any other file."""
    first: Any = next(filter(is_record, islice(_records(file), _OPENING_RECORDS)), None)
    if first is None:
        return None
    about = first.get("payload", first)
    source = about.get("source")
    setting = Setting(
        coding_agent="codex" if "payload" in first else "claude-code",
        project=str(about.get("cwd") or ""),
        conversation=str(about.get("sessionId") or about.get("id") or file.stem),
        headless=source in ("exec", "mcp") or str(about.get("entrypoint")).startswith("sdk"),
    )
    spawned = "thread_spawn" in about or any(word in str(source).lower() for word in ("subagent", "thread_spawn"))
    return setting, bool(spawned or about.get("isSidechain") or file.parent.name == "subagents")


def _records(file: Path) -> Iterator[Any]:
    """None for a damaged or huge line. Half a line at the end is still being written, and waits for the next time."""
    try:
        with file.open("rb") as stream:
            while line := (rest := stream.readline(limits.RECORD_BYTES)):
                while rest and not rest.endswith(b"\n"):
                    rest = stream.readline(limits.MEGABYTE)
                try:
                    yield json.loads(line.decode("utf-8-sig", "replace"))
                except (ValueError, RecursionError):
                    yield from [None] * bool(rest and line.strip())
    except FileNotFoundError:  # The agent deletes old transcripts.
        return
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error


def _time(record: dict[str, Any]) -> datetime:
    with suppress(ValueError):
        time = datetime.fromisoformat(str(record.get("timestamp")))
        return time.replace(tzinfo=time.tzinfo or UTC)
    return now()
