"""Reads an actor's reply: an optional thought, then `Action: Tool[argument]`."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from expel.core.chat import CHOICE_FIELD


def _label(name: str) -> str:
    return rf"\**{name}[ \d]*\**[:\uff1a]\**\s*"


_CALL = r"[`*]*(?P<tool>\w[\w-]*)\["
_LABELLED_CALL = re.compile(rf"(?<![\w*]){_label('Action')}{_CALL}", re.IGNORECASE)
_LONE_CALL = re.compile(rf"^[ \t]*{_CALL}(?=.*\][`*. \t]*$)", re.MULTILINE)
_ACTION = re.compile(rf"^[ \t]*{_label('Action')}", re.IGNORECASE | re.MULTILINE)
_MORE_OF_THE_ANSWER = re.compile(r"\](?!\s*\[\d+\][\s.]*$|.*[A-Za-z]{3}\[).*(?P<last>\])[`*.\s]*")
"""As in `Finish[] )]`: the line ends in a later bracket, which is not that of a citation or another action."""
_THOUGHT = re.compile(rf"\A\s*{_label('Thought')}", re.IGNORECASE)
_ANSWER = re.compile(rf"^[ \t]*{_label('(?:Final )?Answer')}", re.IGNORECASE | re.MULTILINE)
_LAST_WORD = re.compile(
    rf"Finish\[(?:(?!Finish\[).)*\n{_label('(?:Final )?Answer')}(?P<answer>[^\n\[]*\w[^\n\[]*)\s*\Z", re.DOTALL
)
"""A model may start its sum between the brackets, work it out below them, and only then state the answer."""
_WORKED_OUT = re.compile(r"Finish\[[^\[\]\n]*\] ?[=\u2248].*")
"""Or it works the sum out in the same line, as in `Finish[6 * 14] = 84` and `Finish[6 * 14] = Finish[84]`."""
_INVENTED = re.compile(rf"^[ \t]*{_label('Observation')}", re.IGNORECASE | re.MULTILINE)
_PROMPT = re.compile(r"^[ \t]*>[ \t]*", re.MULTILINE)
_ACTION_IN_LINE = re.compile(r"(?<=\s)Action:\s*")
_THINK = re.compile(r"think(?::\s*(.+)|\[(.+)\])", re.IGNORECASE)
_WRAPPED = re.compile(r"(?:act|action|do|command|step)\[(.*)\]", re.IGNORECASE)


@dataclass(frozen=True)
class Turn:
    thought: str = ""
    tool: str | None = None
    """Empty for a plain command."""
    argument: str = ""
    problem: str | None = None
    """Why the reply's action cannot run. With neither this nor a tool, the reply is only a thought."""

    @property
    def action(self) -> str:
        return f"{self.tool}[{self.argument}]" if self.tool else self.argument

    @property
    def finishes(self) -> bool:
        return self.tool is not None and self.tool.lower() == "finish"


def parse_turn(reply: str) -> Turn:
    """The first action counts. What follows it, such as an invented observation, is dropped."""
    reply = _INVENTED.split(reply, maxsplit=1)[0]
    call = _LABELLED_CALL.search(reply) or _LONE_CALL.search(reply)
    start = call or _ACTION.search(reply)
    thought = _THOUGHT.sub("", reply[: start.start() if start else None]).strip()
    if start is None:
        return Turn(thought)
    written = reply[call.start("tool") if call else start.end() :].partition("\n")[0].strip()
    end = _closing_bracket(reply, call.end()) if call else None
    if call is None or end is None:
        return Turn(thought, argument=written, problem="An action has the form Tool[argument].")
    rest = reply[end:].partition("\n")[0]
    if call["tool"].lower() == "finish" and (more := _MORE_OF_THE_ANSWER.fullmatch(rest)):
        end += more.start("last")
    elif re.search(r"\w\[", rest):
        return Turn(thought, argument=written, problem="Only one action is allowed at a time.")
    return Turn(thought, call["tool"], reply[call.end() : end].strip())


def parse_answer(reply: str) -> Turn:
    """For a task without tools, where `Answer: ...`, a JSON answer or bare text count as `Finish` too."""
    turn = parse_turn(reply := _WORKED_OUT.sub(_finish_with_the_result, reply))
    if turn.finishes and (corrected := _LAST_WORD.search(_INVENTED.split(reply, maxsplit=1)[0])):
        return replace(turn, argument=corrected["answer"].strip("* "))
    if turn.finishes or _ACTION.search(reply):
        return turn
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        value = json.loads(reply.strip("`\n ").removeprefix("json"))[CHOICE_FIELD]
        return Turn(tool="Finish", argument=value if isinstance(value, str) else json.dumps(value))
    *reasoning, answer = _ANSWER.split(reply)
    if not answer.strip() or _THOUGHT.match(answer):
        return turn
    return Turn(_THOUGHT.sub("", "".join(reasoning)).strip(), "Finish", answer.strip())


def parse_command(reply: str) -> Turn:
    """For a text game, whose action is a plain line: after `Action:` or `>`, or else the reply's first."""
    reply = _INVENTED.split(reply, maxsplit=1)[0].strip()
    label = _ACTION.search(reply) or _PROMPT.search(reply) or _ACTION_IN_LINE.search(reply)
    if label is None and _THOUGHT.match(reply):
        return Turn(_THOUGHT.sub("", reply))
    thought = _THOUGHT.sub("", reply[: label.start() if label else 0]).strip()
    rest = re.sub(r"\A\s*(?:```\w*[ \t]*\n\s*)?", "", reply[label.end() if label else 0 :])
    command = re.sub(r'^"([^"]*)"$', r"\1", rest.partition("\n")[0].strip().strip("`*").strip())
    if command.lower().startswith("finish["):
        return replace(parse_turn(f"Action: {rest}"), thought=thought)
    if think := _THINK.fullmatch(command):
        return Turn(f"{thought} {think[1] or think[2]}".strip())
    wrapped = _WRAPPED.fullmatch(command)
    command = (wrapped[1] if wrapped else command).strip()
    return Turn(thought, "", command) if command else Turn(thought)


def _finish_with_the_result(line: re.Match[str]) -> str:
    result = re.split("[=\u2248]", line[0])[-1].strip(" .*`").removeprefix("Finish[").removesuffix("]")
    return f"Finish[{result}]" if result else line[0]


def _closing_bracket(text: str, start: int) -> int | None:
    """Where the argument ends: at the bracket that balances, or failing that at the line's last."""
    depth = 1
    for bracket in re.finditer(r"[\[\]]", text[start:]):
        depth += 1 if bracket[0] == "[" else -1
        if depth == 0:
            return start + bracket.start()
    last = text[start:].partition("\n")[0].rfind("]")
    return start + last if last >= 0 else None
