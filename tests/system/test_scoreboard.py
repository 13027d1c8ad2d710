"""The scoreboard's harness, with scripted models: a wrong figure there would be published as a result."""

import json
import sys
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path

import httpx2
import pytest
from support.files import ROOT
from support.loopback import error

from expel import Attempt, Experience, Task

QUESTION = {"model": "actor", "messages": [{"role": "user", "content": "Where is my parcel?"}]}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return import_module


@pytest.fixture
def new_run(script, server):
    with httpx2.Client(base_url=server.url, trust_env=False) as client:
        yield lambda: partial(script("contenders.served").model, client, Path(), Counter())


@pytest.fixture
def served(new_run):
    return new_run()


def tool(name, **fields):
    return {"function": {"name": name, "parameters": {"properties": fields, "required": list(fields)}}}


@pytest.mark.parametrize("name", ["tickets", "banking77", "finer", "formula"])
def test_a_seed_changes_the_training_tasks_and_never_the_test(script, data, name):
    first, second = (script("scoreboard").split(name, data, seed, dev=False) for seed in (0, 1))
    assert (len(first.train), len(first.test)) == (60, 100)
    assert first.train != second.train
    assert first.test == second.test
    assert not {task.instruction for task in first.train} & {task.instruction for task in first.test}


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("12000 / 1.035 ** 15", True),
        ("```python\npv = $12,000 / (1 + 0.035)^15 = 7000\n```", True),
        ("12000 * math.exp(-15 * log(1.035))", True),
        ("12000 / e ** (15 * ln(1 + 3.5%))", True),
        ("12000 / 1.035 ** 14", False),
        ("9 ** 9 ** 9 ** 9", False),
        ("target / rate", False),
        ("print(7162.69)", False),
    ],
)
def test_an_expression_is_graded_by_its_value(script, reply, right):
    task = Task(instruction="", expected="7162.69")
    assert script("expressions").computed(task, Attempt(answer=reply), tolerance=0.001).success is right


def test_a_reply_is_paid_for_once_and_an_error_is_not_kept(served, server):
    server.play(error(500), "shipping")
    assert served(QUESTION)[0] == 500
    replies = [served(QUESTION)[1]["choices"][0]["message"]["content"] for _ in range(2)]
    assert replies == ["shipping", "shipping"]
    assert len(server.requests) == 2


def test_a_repeated_request_to_the_teacher_gets_a_new_sample_and_a_resumed_run_gets_the_same_ones(new_run, server):
    server.play("Be brief.", "Be exact.", "Be kind.")

    def samples(served, count):
        return [served(QUESTION | {"model": "teacher"})[1]["choices"][0]["message"]["content"] for _ in range(count)]

    assert samples(new_run(), 2) == ["Be brief.", "Be exact."]
    assert samples(new_run(), 3) == ["Be brief.", "Be exact.", "Be kind."]
    assert len(server.requests) == 3


def test_a_peer_is_offered_no_tool_that_runs_code_and_no_skill_that_it_has_not_seen(served, server):
    server.script = lambda request: '{"tool": "add_skill", "arguments": {"issue": "Parcels"}}'
    text = {"type": "string"}
    tools = [tool("execute_code", code=text), tool("add_skill", issue=text), tool("tag_skill", skill_id=text)]
    _, reply = served(QUESTION | {"tools": [*tools, tool("final_result")]})
    offered = server.requests[0]["response_format"]["json_schema"]["schema"]["anyOf"]
    assert [one["properties"]["tool"]["const"] for one in offered] == ["add_skill", "final_result"]
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("add_skill", {"issue": "Parcels"})


def test_a_contender_whose_model_failed_gets_no_score(script):
    tickets = [("Where is my parcel?", "shipping")]
    job = {"instructions": "Route the ticket.", "choices": ["billing", "shipping"], "train": tickets, "test": tickets}
    job |= {"testers": 1, "budget": 5, "options": {}}

    def model(request):
        refusal = 400, {"error": {"message": "The prompt is too long."}}
        return '{"answer": "shipping"}' if request["model"] == "actor" else refusal

    with pytest.raises(SystemExit, match=r"no result.*too long"):
        script("contenders.referee").contest("expel", Path(sys.executable), job, model, most_calls=5)


@pytest.mark.parametrize(
    ("choices", "reply"),
    [
        (["48", "84"], '{"answer": "84"}'),
        ([], "Thought: I multiply.\nAction: Finish[84]"),
        ([], "Thought: I multiply.\nAction: Finish[6 * 14] = 84"),
        ([], "Six times fourteen.\nAnswer: 84"),
    ],
)
def test_the_agent_of_the_peers_asks_and_answers_as_ours_does(script, served, server, monkeypatch, choices, reply):
    server.script = lambda request: reply
    task, instructions = Task(instruction="What is 6 times 14?", expected="84", choices=choices), "Do the sum."
    with Experience("store", model="m", base_url=server.url, instructions=instructions) as experience:
        assert experience.evaluate([task], arms="none").arms["none"].solved == 1

    referee = script("contenders.referee")
    Path("with_plain.py").write_text(
        "from job import attempt, compete, job\n"
        "agent = lambda text: attempt(job.instructions, text).answer\n"
        "compete(agent, lambda: agent)"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path(referee.__file__).parent))
    monkeypatch.setattr(referee, "__file__", "referee.py")
    job = {"instructions": instructions, "choices": choices, "test": [(task.instruction, "84")], "testers": 1}
    assert referee.contest("plain", Path(sys.executable), job, served, most_calls=0).before == [True]
    ours, theirs = server.requests
    assert theirs["messages"] == ours["messages"]
