"""The words that a trigger meets at a step, and those of its note. A transcript and a hook's event read alike."""

import json
from collections.abc import Sequence

AT_A_STEP = "Lessons for this step:"
AT_ONE_STEP = 2
SHELL = "Bash"

_SHELLS = ("exec_command", "shell", "shell_command", "local_shell", "container.exec", "PowerShell")


def step_block(texts: Sequence[str]) -> str:
    return "\n".join([AT_A_STEP, *(f"{number}. {text}" for number, text in enumerate(texts, 1))]) if texts else ""


def tool_call(tool: str, arguments: object) -> str:
    """A coding agent's call. Every shell goes by one name, and no text is escaped as it would be in JSON."""
    tool = SHELL if tool in _SHELLS else tool
    if isinstance(arguments, dict) and tool in (SHELL, "apply_patch"):
        arguments = next(filter(None, map(arguments.get, ("command", "cmd", "input"))), arguments)
    if isinstance(arguments, list):
        arguments = " ".join(map(str, arguments[2:] if arguments[1:2] in (["-c"], ["-lc"]) else arguments))
    if isinstance(arguments, dict):
        arguments = "\n".join(f"{name}: {_text(value)}" for name, value in arguments.items())
    return f"{tool}[{_text(arguments or '')}]"


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
