"""Small transcripts in the formats of Claude Code and Codex."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."


class Claude:
    def __init__(self, cwd=None, days=-1, **fields):
        self.records, self.time = [], datetime.now(UTC) + timedelta(days=days)
        self.fields = {"cwd": str(cwd or Path.cwd()), "sessionId": uuid4().hex, **fields}

    def add(self, kind, **fields):
        self.time += timedelta(seconds=1)
        self.records.append({"type": kind, "timestamp": self.time.isoformat(), **fields})
        return self

    def say(self, role, content, **fields):
        return self.add(role, message={"role": role, "content": content}, uuid=uuid4().hex, **self.fields, **fields)

    def ask(self, text, **fields):
        return self.say("user", text, **fields)

    def reply(self, text="Done."):
        return self.say("assistant", [{"type": "text", "text": text}])

    def call(self, tool, arguments, result, error=False):
        self.say("assistant", [{"type": "tool_use", "id": (name := uuid4().hex), "name": tool, "input": arguments}])
        return self.say("user", [{"type": "tool_result", "tool_use_id": name, "content": result, "is_error": error}])

    def run(self, command, output="ok", code=0):
        return self.call("Bash", {"command": command}, f"Exit code {code}\n" * bool(code) + output, bool(code))

    def reject(self, command, reason=""):
        said = f" To tell you how to proceed, the user said:\n{reason}" * bool(reason)
        return self.call("Bash", {"command": command}, REJECTED + said, True)

    def interrupt(self):
        return self.ask([{"type": "text", "text": "[Request interrupted by user]"}])

    def save(self, folder="transcripts"):
        (path := Path(folder, self.fields["sessionId"] + ".jsonl")).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in self.records))
        return path


class Codex(Claude):
    def __init__(self, cwd=None, days=-1, source="cli"):
        super().__init__(cwd, days)
        self.add("session_meta", payload={"id": self.fields["sessionId"], "cwd": self.fields["cwd"], "source": source})

    def item(self, kind, **fields):
        return self.add("response_item", payload={"type": kind, **fields})

    def say(self, role, content):
        return self.item("message", role=role, content=[{"type": "input_text", "text": content}])

    def reply(self, text="Done."):
        return self.say("assistant", text)

    def call(self, tool, arguments, result):
        self.item("function_call", name=tool, arguments=json.dumps(arguments), call_id=(name := uuid4().hex))
        return self.item("function_call_output", call_id=name, output=result)

    def run(self, command, output="ok", code=0):
        header = f"Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n"
        return self.call("exec_command", {"cmd": command}, header + output)

    def reject(self, command):
        return self.call("exec_command", {"cmd": command}, "exec command rejected by user")

    def interrupt(self):
        self.ask("<turn_aborted>\nThe user interrupted the previous turn.\n</turn_aborted>")
        return self.add("event_msg", payload={"type": "turn_aborted", "reason": "interrupted"})
