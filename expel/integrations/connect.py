"""`expel connect`: our hook in a project's settings for Claude Code or Codex."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from expel.core.errors import InputError
from expel.integrations.hook import AFTER_A_CALL, AFTER_A_FAILURE, PROMPT
from expel.io import limits
from expel.io.text import read_text
from expel.io.writing import atomic_write

CodingAgent = Literal["claude-code", "codex"]

SETTINGS = {"claude-code": Path(".claude/settings.json"), "codex": Path(".codex/hooks.json")}
LOCAL_SETTINGS = Path(".claude/settings.local.json")
_EVENTS = {"claude-code": (PROMPT, AFTER_A_CALL, AFTER_A_FAILURE), "codex": (PROMPT, AFTER_A_CALL)}
_OURS = re.compile(r"(?:'[^']*/|[^\s;&|]*/|\S.* -m )?expel(?:\.exe)?'? hook(?: --[^;&|]*)?(?: \|\| true)?", re.I)
_TIMEOUT_SECONDS = 10


def hook_command(options: Sequence[str]) -> str:
    """It needs nothing on the agent's PATH, and does no harm where the settings are shared and expel is missing."""
    script = shutil.which("expel", path=sysconfig.get_path("scripts"))
    program = [Path(script).as_posix()] if script else [Path(sys.executable).as_posix(), "-P", "-m", "expel"]
    return shlex.join([*program, "hook", *options]) + " || true" * (os.name != "nt")


def connect(agent: CodingAgent, path: Path, command: str | None) -> bool:
    """Makes `command` our one hook, or with None takes ours out. Returns whether the file had to change."""
    old = read_text(path, limits.RECORD_BYTES) if path.exists() else ""
    settings = limits.load_json(old, str(path)) if old.strip() else {}
    try:
        before = settings.get("hooks", {})
        events = [*before.keys(), *_EVENTS[agent]]
        hooks = {name: _with(command if name in _EVENTS[agent] else None, before.get(name, [])) for name in events}
    except (AttributeError, TypeError) as error:
        raise InputError(f"{path} does not hold hooks in the form that {agent} reads. Nothing was changed.") from error
    hooks = {event: groups for event, groups in hooks.items() if groups or before.get(event) == []}
    if hooks == before:
        return False
    settings = settings | {"hooks": hooks} if hooks else {name: settings[name] for name in settings if name != "hooks"}
    if not settings and not path.is_symlink():
        path.unlink()
        if not any(path.parent.iterdir()) and not path.parent.is_symlink():
            path.parent.rmdir()
        return True
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', old)) else "  "
    text = json.dumps(settings, indent=indent, ensure_ascii=False) + (old[len(old.rstrip()) :] if old.strip() else "\n")
    newline = "\r\n" if old and b"\r\n" in path.read_bytes() else "\n"
    path.parent.mkdir(exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.replace("\r", "").replace("\n", newline).encode(errors="backslashreplace"))
    return True


def _with(command: str | None, groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A hook that already has the command stays as it is, with any matcher or timeout that a person gave it."""
    kept, found = groups[:0], False
    for group in groups:
        hooks = group.get("hooks", [])
        found |= bool(command) and any(hook.get("command") == command for hook in hooks)
        rest = [one for one in hooks if one.get("command") == command or not _OURS.fullmatch(one.get("command", ""))]
        kept += [group] if rest == hooks else [group | {"hooks": rest}] if rest else []
    ours = {"hooks": [{"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}]}
    return kept + [ours] * bool(command and not found)
