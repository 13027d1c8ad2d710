"""Runs the real Claude Code or Codex against a scripted model, and checks that our lessons reach its requests.

    unshare -rn sh -c 'ip link set lo up && python scripts/coding_agents_live.py claude-code PATH/TO/claude'

The program gets a temporary home folder and a dummy key. The script refuses to run where there is any network but
loopback. It also imports the transcript that the run leaves.
"""

import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from expel import Experience

COMMANDS = ["echo hello", *["sh -c 'echo no rule to make target check >&2; exit 2'"] * 2]
IN_THE_FILE, AT_THE_PROMPT, AT_A_STEP = "Keep the fixtures sorted.", "The tests are slow.", "Run `just check` here."
requests: list[str] = []


def anthropic_events(number: int, command: str | None) -> list[dict]:
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {}}
    arguments = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    block, delta = (
        (call, arguments) if command else ({"type": "text", "text": ""}, {"type": "text_delta", "text": "Ok"})
    )
    usage = {"input_tokens": 1, "output_tokens": 1}
    return [
        {"type": "message_start", "message": {"id": f"m{number}", "role": "assistant", "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_events(number: int, command: str | None) -> list[dict]:
    call = {"type": "function_call", "name": "exec_command", "call_id": f"c{number}"}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Ok"}]}
    item = call | {"arguments": json.dumps({"cmd": command})} if command else said
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request, command = self.rfile.read(int(self.headers["Content-Length"])).decode(), None
        if json.loads(request).get("tools"):
            command = dict(enumerate(COMMANDS)).get(len(requests))
            requests.append(request)
        events = (anthropic_events if "messages" in self.path else openai_events)(len(requests), command)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events).encode())

    def log_message(self, *_: object) -> None:
        pass


def trust_our_hooks(program: str, config: Path, project: Path, variables: dict[str, str]) -> None:
    """Records the approval that a person gives in /hooks, for the hashes that Codex reports."""
    calls = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "expel", "version": "0"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(project)]}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen([program, "app-server"], stdin=pipe, stdout=pipe, text=True, env=variables) as server:
        assert server.stdout
        print(*map(json.dumps, calls), sep="\n", file=server.stdin, flush=True)
        listed = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
    with config.open("a") as file:
        for hook in listed["result"]["data"][0]["hooks"]:
            file.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


def main(agent: str, program: str, home: Path, url: str) -> None:
    (project := home / "project").mkdir()
    variables = {"HOME": str(home), "PATH": "/usr/bin:/bin", "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
    subprocess.run(["git", "init", "-q"], cwd=project, env=variables, check=True)
    with Experience(project / "stores/default") as experience:
        experience.insights.add(IN_THE_FILE)
        experience.insights.add(AT_THE_PROMPT, trigger={"task": "the tests"})
        experience.insights.add("Run `just {name}` here.", trigger={"action": "Bash[sh", "result": "target {name}"})
        experience.insights.export_file(project / "AGENTS.md")
        subprocess.run([sys.executable, "-m", "expel", "connect", agent], cwd=project, check=True)
        words, transcripts = ["-p", "Run the tests", "--allowedTools", "Bash"], home / ".claude/projects"
        if agent == "codex":
            words, transcripts = ["exec", "Run the tests"], home / ".codex/sessions"
            (config := home / ".codex/config.toml").parent.mkdir()
            provider = f'name = "scripted"\nbase_url = "{url}/v1"\nenv_key = "ANTHROPIC_API_KEY"'
            trusted = f'[projects."{project}"]\ntrust_level = "trusted"'
            config.write_text(f'model = "m"\nmodel_provider = "s"\n[model_providers.s]\n{provider}\n{trusted}\n')
            trust_our_hooks(program, config, project, variables)
        for arguments in (words, ["--version"]):
            subprocess.run([program, *arguments], cwd=project, env=variables, stdin=subprocess.DEVNULL, timeout=120)
        counts = [[one.count(text) for one in requests] for text in (IN_THE_FILE, AT_THE_PROMPT, AT_A_STEP)]
        print("In each request, the lesson of the file, of the prompt and of the step:", *counts)
        print(experience.sync(transcripts, to=project / "AGENTS.md"))
        [trajectory] = experience.trajectories
    assert counts == [[1, 1, 1, 1], [1, 1, 1, 1], [0, 0, 1, 1]]
    assert [step.outcome for step in trajectory.steps] == [None, "error", "error"]
    assert AT_A_STEP not in trajectory.transcript()


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Run this in a network namespace that has only loopback.")
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model, TemporaryDirectory() as scratch:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        main(sys.argv[1], sys.argv[2], Path(scratch), f"http://127.0.0.1:{model.server_port}")
