"""`expel hook`: answers one event of Claude Code or Codex with the insights that are due.

It runs after every tool call, so it imports little, and reads only the copy of the triggered insights that the store
saves with each change of the list. What it must remember of a conversation goes into a file of its own.
"""

# pathlib is slow to import.
# ruff: noqa: PTH107, PTH110, PTH111, PTH118, PTH120, PTH123

import json
import os
import sqlite3
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise
from typing import Any

from expel.triggers.matcher import Episode, Matcher, on_task
from expel.triggers.passage import Passage, spellings
from expel.triggers.phrases import Phrase, filled
from expel.triggers.steps import AT_ONE_STEP, step_block, tool_call

PROMPT, AFTER_A_CALL, AFTER_A_FAILURE = "UserPromptSubmit", "PostToolUse", "PostToolUseFailure"

_SECONDS, _LOCK_SECONDS = 3, 1
_READ_AT_EACH_END, _LONGEST_NOTE, _MOST_VARIANTS, _MOST_MATCHES = 50_000, 9000, 3, 100
_NOT_SHOWN = ("originalFile", "structuredPatch", "base64")
"""Parts of a tool's response that the model does not get."""
_MEMORY = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS seen (
        conversation, kind, text, day DEFAULT (julianday()), UNIQUE (conversation, kind, text) ON CONFLICT REPLACE
    );
    BEGIN IMMEDIATE;
"""


def main(arguments: Sequence[str]) -> None:
    """Whatever goes wrong or takes too long, the agent gets no output and the status 0."""
    (watchdog := threading.Timer(_SECONDS, os._exit, [0])).start()
    try:
        event = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
        if note := note_for(event, store_folder(arguments)):
            output = {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], "additionalContext": note}}
            os.write(sys.stdout.fileno(), json.dumps(output).encode() + b"\n")
    except Exception as error:
        if "--debug" in arguments:
            print(f"expel hook: {error!r}", file=sys.stderr)
    finally:
        watchdog.cancel()


def store_folder(arguments: Sequence[str]) -> str:
    """As for any command: from the options, else the variables, else `expel.toml`."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    options, table = dict(pairwise(words)), dict[str, Any]()
    if os.path.exists(config := options.get("--config", "expel.toml")):
        import tomllib

        with open(config, encoding="utf-8-sig") as file:
            table = tomllib.loads(file.read())
        if "store" in table:
            table["store"] = os.path.join(os.path.dirname(config), os.path.expanduser(table["store"]))
    store, scope = (
        options.get(f"--{name}") or os.environ.get(f"EXPEL_{name.upper()}") or table.get(name)
        for name in ("store", "scope")
    )
    folder = os.path.expanduser(store or "stores/default")
    if not scope:
        return folder
    from expel.core.text import scope_id

    return os.path.join(folder, "scopes", scope_id(str(scope)))


def note_for(event: dict[str, Any], folder: str) -> str:
    if event["hook_event_name"] not in (PROMPT, AFTER_A_CALL, AFTER_A_FAILURE) or event.get("is_interrupt"):
        return ""
    if not (insights := _triggered(os.path.join(folder, "expel.db"))):
        return ""
    try:
        with closing(sqlite3.connect(path := os.path.join(folder, "hook.db"), timeout=_LOCK_SECONDS)) as memory, memory:
            memory.executescript(_MEMORY)  # Calls that are made together take turns, so only one says a thing.
            return _note(event, insights, memory)
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # It is damaged, and the next event starts a new one.
            os.remove(path)
        raise


def _triggered(path: str) -> list[dict[str, Any]]:
    escaped = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    with closing(sqlite3.connect(f"file:{escaped}?mode=ro", uri=True, timeout=_LOCK_SECONDS)) as store:
        rows = store.execute("SELECT value FROM meta WHERE name = 'triggered'").fetchall()
    return [insight for (listed,) in rows for insight in json.loads(listed)]


def _note(event: dict[str, Any], insights: list[dict[str, Any]], memory: sqlite3.Connection) -> str:
    """Of a prompt or a step, only the phrases that it matched are kept, with their values."""
    conversation = json.dumps([event.get("session_id") or event.get("transcript_path"), event.get("agent_id")])
    seen: dict[str, list[str]] = {}
    for kind, text in memory.execute(
        "SELECT kind, text FROM seen WHERE conversation = ? ORDER BY rowid", [conversation]
    ):
        seen.setdefault(kind, []).append(text)
    triggers = [insight["trigger"] for insight in insights]
    if event["hook_event_name"] == PROMPT:
        memory.execute("DELETE FROM seen WHERE day < julianday() - 30")
        passage = Passage(_ends(event["prompt"]))
        opening = ((n, on_task(one["task"], passage)) for n, one in enumerate(triggers) if one.keys() == {"task"})
        fired = [(number, values) for number, values in opening if values is not None]
        new = [("task", text) for text in _matched(triggers, ["task"], passage)]
    else:
        result = "\n".join(_texts([event.get("error"), event.get("tool_response")]))
        step = _ends(tool_call(event["tool_name"], event.get("tool_input"))), _ends(result)
        stepwise = [n for n, one in enumerate(triggers) if one.keys() != {"task"}]
        episode = Episode(Matcher(triggers[n] for n in stepwise), "\n".join(reversed(seen.get("task", []))))
        episode.add(("\n".join(reversed(seen.get("step", []))), ""))
        fired = [(stepwise[number], values) for number, values in episode.fired(step)]
        new = [("step", text) for text in _matched(triggers, ["after", "unless"], Passage("\n".join(step)))]
    due: list[tuple[str, str]] = []
    for number, values in fired:
        name, text = insights[number]["id"], filled(insights[number]["text"], values)
        fits = len(due) < AT_ONE_STEP and len(text) + sum(len(one) for _, one in due) < _LONGEST_NOTE
        if fits and text not in seen.get(name, []) and len(seen.get(name, [])) < _MOST_VARIANTS:
            due.append((name, text))
    memory.executemany("INSERT INTO seen VALUES (?, ?, ?, julianday())", [(conversation, *row) for row in new + due])
    return step_block([text for _, text in due])


def _matched(triggers: list[dict[str, list[str]]], keys: Sequence[str], passage: Passage) -> list[str]:
    """Each phrase that stands in the passage, written out so that it matches again. The first match comes last."""
    phrases = spellings(dict.fromkeys(one for trigger in triggers for key in keys for one in trigger.get(key, ())))
    found = (filled(one, values) for one in phrases for values in islice(Phrase(one).matches(passage), _MOST_MATCHES))
    return [*dict.fromkeys(found)][::-1]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [inner for name, inner in value.items() if name not in _NOT_SHOWN]
    if isinstance(value, list):
        yield from (text for inner in value for text in _texts(inner))
    elif isinstance(value, str):
        yield value


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _READ_AT_EACH_END else f"{text[:_READ_AT_EACH_END]}\n{text[-_READ_AT_EACH_END:]}"
