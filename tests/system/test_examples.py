"""Each way in, run as its docs page says, with the real libraries against a scripted server."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from jupyter_client import KernelManager
from support.files import ROOT, blocks
from support.loopback import calling, text_of
from support.scripted import depot, role

from expel import Experience

EXAMPLES = ROOT / "examples"
STOCK = {"lamps": (12, 2), "kettles": (7, 4), "chairs": (40, 15), "rugs": (9, 1)}


def clerk(request):
    """Looks the item up if it can, and minds the reserved goods only once it is told to."""
    if role(request) != "actor":
        return {"writer": "ADD: Subtract the reserved goods.", "reflector": "Subtract next time."}[role(request)]
    asked = next(message["content"] for message in reversed(request["messages"]) if message["role"] == "user")
    item = re.search("|".join(STOCK), asked)[0]
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        return calling(("stock", {"item": item}), content="Let me look.")
    return str(STOCK[item][0] - STOCK[item][1] * ("Subtract" in text_of(request)))


@pytest.fixture
def run(server, monkeypatch):
    server.script = clerk
    variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "a-test-key", "LANGSMITH_TRACING": "false"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    def example(name, *arguments):
        done = subprocess.run(
            [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, timeout=200
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return example


@pytest.mark.parametrize("name", ["tools", "openai_agents", "pydantic_ai", "langgraph"])
def test_an_agent_with_tools_learns_and_its_history_is_kept(run, name):
    output = run(f"with_{name}.py")
    assert ("0 of 3 tasks at the first attempt, and 3 with" in output, output.split()[-1]) == (True, "8")
    with Experience("stores/warehouse") as experience:
        solved = experience.trajectories.select(success=True)[0]
    [step] = solved.steps
    assert (step.thought, step.action, solved.answer) == ("Let me look.", 'stock[{"item": "lamps"}]', "10")
    assert re.findall(r"\d+", step.observation) == ["12", "2"]


def test_an_agent_plays_a_game_and_learns_from_its_reward(run, server):
    def player(request):
        if role(request) != "actor":
            return {"writer": "ADD: Knock before you turn a knob.", "reflector": "Knock first."}[role(request)]
        return "knock" if "Knock first" in text_of(request) and "clicks" not in text_of(request) else "turn knob"

    server.script = player
    assert "0 of 1 task at the first attempt, and 1 with" in run("plays_a_game.py")
    with Experience("stores/vault") as experience:
        actions = [[step.action for step in trial.steps[1:]] for trial in experience.trajectories]
        assert (actions, len(experience.insights)) == ([["turn knob"] * 3, ["knock", "turn knob"]], 1)


def test_an_agent_calls_a_skill(run, server):
    server.play(calling(("craft_planks", {"batches": 2}), content="The skill fits."), "Done.")
    output = run("calls_a_skill.py")
    assert "Thought: The skill fits.\nAction: craft_planks(batches=2)" in output
    assert output.endswith("Reward: 1.0\n")
    offered = {tool["function"]["name"]: tool["function"] for tool in server.requests[0]["tools"]}
    assert offered["craft_planks"]["parameters"]["properties"] == {"batches": {"default": 1, "type": "integer"}}
    assert "get <count> <item>" in offered["act"]["description"]


def test_a_shell_agent(run, cli):
    agent = f'shell:"{sys.executable}" "{EXAMPLES / "shell_agent.py"}"'
    report = cli("learn", EXAMPLES / "warehouse.toml", "--model", "m", "--agent", agent, "--limit", 1, "--json")
    assert (report["gather"]["solved_by_trial"], report["extract"]["insights"]) == ([0, 1], 1)


def test_the_proxy(run, serve, experience):
    experience.insights.add("Subtract the reserved goods.")
    assert "'success': True" in run("through_the_proxy.py", serve())
    assert [(t.answer, t.success) for t in experience.trajectories] == [("8", True)]


def test_mcp(run):
    assert "> Action: make migration" in run("over_mcp.py")


def test_the_log(cli, server):
    server.script = lambda r: "ADD: Subtract." if role(r) == "writer" else "It subtracted.\nVerdict: success"
    lines = [
        line
        for block in blocks("docs/guides/logs.md", "sh")[:1]
        for line in block.splitlines()
        if line.startswith("expel ")
    ]
    for line in lines:
        cli(*shlex.split(line.replace("examples/", f"{EXAMPLES}/"), comments=True)[1:])
    status = cli("status", "--json")
    assert (status["successes"], status["failures"], status["pending_batches"], status["insights"]) == (2, 1, 0, 1)


SNIPPET_SETUP = """
from pathlib import Path
for name in ("train.csv", "test.csv"):
    Path(name).write_text("question,answer\\n" + "".join(f"{name} {n},north\\n" for n in range(6)))
def my_llm(system, user):
    return "north" if "north" in system else "south"
"""


@pytest.fixture
def snippet(server, monkeypatch):
    server.script = depot
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return SNIPPET_SETUP + blocks("README.md", "python")[0]


def test_the_snippet_inside_an_async_server(snippet):
    app = FastAPI()

    @app.post("/learn")
    async def learn():
        asyncio.get_running_loop()
        exec(snippet, {})
        async with Experience("stores/support") as experience:
            await experience.arecord("A task.", "done", success=True)
            return str(await experience.arecall("My card"))

    assert "1. Ask for the order number first." in TestClient(app).post("/learn").json()


def test_the_snippet_in_a_notebook(snippet):
    manager = KernelManager(kernel_name="python3", transport="ipc", ip=str(Path(tempfile.mkdtemp(), "kernel")))
    manager.start_kernel(env=dict(os.environ))
    client, printed = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(60)
        reply = client.execute_interactive(snippet, timeout=120, output_hook=lambda m: printed.append(m["content"]))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert (reply["content"]["status"], "Verdict: helps" in json.dumps(printed, default=str)) == ("ok", True)


def desk(request):
    """Asks for the order, and then refunds it, unless it was told which tool suits this trouble."""
    last, asked = request["messages"][-1], text_of(request)
    if role(request) != "actor":
        rule = "Damaged goods call for replace." if "damaged" in last["content"] else "Unwanted goods: give_credit."
        return f"ADD: {rule}" if role(request) == "writer" else "I will try again."
    if last["role"] == "tool" or not (order := re.search(r"It is order (\d+)", last["content"])):
        return "Done." if last["role"] == "tool" else "What is the order number?"
    tool = "replace" if "damaged" in request["messages"][1]["content"] else "give_credit"
    return calling((tool if f" {tool}." in asked else "refund", {"order": int(order[1])}))


def test_an_agent_with_a_database_and_a_simulated_user_learns_and_is_evaluated(run, server):
    server.script = desk
    output = run("support_desk.py")
    assert all(words in output for words in ("2 admitted", "none       0 of 8", "expel      8 of 8", "Verdict: helps"))
    with Experience("stores/desk") as experience:
        failure = experience.trajectories.select(success=False)[0]
    assert (failure.attempt.state, "User: It is order 100." in failure.transcript()) == ({"status": "refunded"}, True)
