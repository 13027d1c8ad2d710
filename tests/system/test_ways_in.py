"""Shell agents, functions as tools, native tool calls, suites and MCP."""

import asyncio
import json
import logging
import os
import sys
import time
from pathlib import Path
from typing import Literal

import pytest
from mcp import Client, StdioServerParameters
from support.loopback import calling, text_of
from support.scripted import LESSON, depot, parcels

from expel import InputError
from expel.io import limits


def shell(code):
    Path("agent.py").write_text(f"import json, sys, time, os\nrequest = json.load(sys.stdin)\n{code}")
    return f'shell:"{sys.executable}" agent.py'


def test_a_shell_agent_gets_json_on_stdin_and_never_the_answer(experience):
    experience.insights.add(LESSON)
    nasty = {"id": "t", "instruction": "$(touch hacked); `touch hacked` ' \" 包裹", "expected": "secret"}
    given = json.loads(
        experience.run(experience.read_tasks([nasty])[0], agent=shell("print(json.dumps(request))")).answer
    )
    assert given["task"].pop("attempt_id")
    assert given["task"] == {"id": "t", "instruction": nasty["instruction"], "choices": [], "metadata": {}}
    assert (LESSON in given["guidance"]["text"], Path("hacked").exists()) == (True, False)


@pytest.mark.parametrize(
    ("printed", "answer", "steps"),
    [
        ("007", "007", 0),
        ("[1, 2]", "[1, 2]", 0),
        ('{"answer": "a", "steps": [{"action": "look"}]}', "a", 1),
        ('[{"action": "look"}, {"action": "Finish[a]"}]', "a", 2),
        ('{"messages": [{"role": "assistant", "content": "a"}]}', "a", 0),
    ],
)
def test_what_a_shell_agent_may_print(experience, printed, answer, steps):
    attempt = experience.run("Errand.", agent=shell(f"print({printed!r})")).attempt
    assert (attempt.answer, len(attempt.steps)) == (answer, steps)


@pytest.mark.parametrize(
    ("code", "message"),
    [("sys.exit('No licence.')", "status 1: No licence."), ("while True: print('x' * 9999)", "limit of 16 MB")],
)
def test_a_broken_shell_agent_is_an_error_not_a_failure(experience, code, message):
    report = experience.gather(parcels(1), agent=shell(code))
    assert (message in report.problems[0].message, experience.status().trajectories) == (True, 0)


def test_a_hung_shell_agent_is_ended(experience):
    agent = shell("while True: open('beat', 'a').write('.'); time.sleep(0.02)")
    assert "--timeout" in experience.gather(parcels(1), agent=f"{agent}; true", timeout=3).problems[0].message
    time.sleep(0.2)
    beats = Path("beat").read_text()
    time.sleep(0.2)
    assert Path("beat").read_text() == beats


async def convert(amount: float, to: Literal["km", "miles"] = "km", *, copy: bool = False):
    """Converts a distance."""
    if amount < 0:
        raise ValueError("No such distance.")
    return {"value": amount * 2, "to": to, "copy": copy}


def add(a: int, b: int):
    return a + b


def today():
    return "Friday"


@pytest.mark.parametrize(
    ("action", "observation"),
    [
        ("convert[3]", '{"value": 6.0, "to": "km", "copy": false}'),
        ('Convert[{"amount": 1, "to": "miles", "copy": true}]', '{"value": 2.0, "to": "miles", "copy": true}'),
        ("add[2, 3]", "5"),
        ("today[]", "Friday"),
        ("convert[-1]", "Error: No such distance."),
        ("add[2]", "Error: b: Field required"),
        ('add[{"a": 1, "b": 2, "c": 3}]', "Error: c: Extra inputs are not permitted"),
    ],
)
@pytest.mark.parametrize("agent", ["react", "tools"])
def test_plain_functions_are_tools(experience, server, agent, action, observation):
    server.play(f"Action: {action}", "Action: Finish[done]")
    attempt = experience.run("Errand.", agent=agent, tools=[convert, add, today]).attempt
    assert (attempt.steps[0].observation, attempt.answer) == (observation, "done")


def test_native_calls_run_together_and_resume_from_the_journal(experience, server):
    server.play(calling(("add", {"a": 2, "b": "3"}), ("guess", {}), content="Adding."), "5")
    options = {"agent": "tools", "tools": [add, convert]}
    task = [{"instruction": "2 + 3?", "expected": "5"}]
    assert not experience.gather(task, max_calls=1, **options).complete
    assert (experience.gather(task, **options).solved, len(server.requests)) == (1, 2)
    first, second = server.requests
    assert first["tools"][1]["function"]["parameters"]["required"] == ["amount"]
    assert second["messages"][-2:] == [
        {"role": "tool", "content": "5", "tool_call_id": "call0"},
        {"role": "tool", "content": "Error: there is no tool guess.", "tool_call_id": "call1"},
    ]


def test_react_takes_a_native_call_and_reports_what_it_cannot_read(experience, server):
    invented = "**Action:** add[1, 1]\nObservation: 9\nAction: finish[9]"
    server.play(calling(("add", {"a": 2, "b": 3})), invented, "Action: hmm", "Action: Finish[5]")
    report = experience.gather([{"instruction": "2 + 3?", "expected": "5"}], tools=[add])
    assert [step.observation[:7] for step in next(iter(experience.trajectories)).steps] == ["5", "2", "Invalid", ""]
    assert "Replies that could not be read: 25.0%" in str(report)


def test_retries_at_test_time_never_reach_the_headline(experience):
    tasks = [{**task, "expected": "yes", "choices": ["no", "yes"]} for task in parcels(8)]
    result = experience.evaluate(tasks, agent=lambda task, _: task.choices[0], test_trials=4)
    assert (result.arms["expel"].solved, result.arms["expel"].solved_by_trial) == (0, (0, 8, 8, 8))
    assert "After retries, which used the evaluator's verdicts and so the expected answers: none 8/8" in str(result)


def test_a_judge_as_the_evaluator_keeps_the_expected_answer_to_itself(experience, server):
    server.play("It should be north.\nVerdict: failure")
    experience.gather(parcels(1), agent=lambda *_: "south", evaluator="judge", max_trials=1)
    [trajectory] = experience.trajectories
    assert (trajectory.success, trajectory.verdict.feedback, trajectory.verdict.judge) == (False, "", "scripted")


SUITE = """Name = "Refunds"
Max-Trials = 1
[[Tasks]]
ID = 7
Question = "Wie viel für Größe 3?"
Answer = 41.70
[[Tasks]]
question = "When?"
answer = 2026-01-02
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_suite_gives_the_same_tasks_as_a_table(experience, encoding):
    Path("sub").mkdir()
    Path("inline.toml").write_bytes(SUITE.replace("\n", "\r\n").encode(encoding))
    Path("sub/t.csv").write_text(
        "Refunds\nid;question;answer\n7;Wie viel für Größe 3?;41.70\n\n;When?;2026-01-02", encoding
    )
    Path("sub/named.toml").write_text('data = "t.csv"\n[settings]\nlimit = 5', encoding)
    assert (
        experience.read_tasks("inline.toml")
        == experience.read_tasks("sub/named.toml")
        == experience.read_tasks("sub/t.csv")
    )


def test_a_suites_settings_beat_the_config_and_lose_to_options(cli):
    Path("expel.toml").write_text('max_trials = 3\nmodel = "m"')
    Path("suite.toml").write_text(SUITE, encoding="utf-8")
    assert cli("gather", "suite.toml", "--json")["solved_by_trial"] == [0]
    assert cli("gather", "suite.toml", "--max-trials", 2, "--json")["solved_by_trial"] == [0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('max_trails = 2\ntasks = ["a"]', "Did you mean 'max_trials'"),
        ('base_url = "http://127.0.0.1:1"\ntasks = ["a"]', "cannot set base_url"),
        ("k = 1", "either .* or data"),
        ('tasks = ["a"]\nK = 1\nk = 2', "k is given twice"),
        ('tasks = ["a"]\nmodel = gpt', "line 2.*quotes"),
        ("[[tasks]]\nanswer = 1", "task 1: no instruction"),
        ("tasks = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_a_bad_suite_says_why(experience, text, message):
    Path("suite.toml").write_text(text)
    with pytest.raises(InputError, match=f"suite.toml.*{message}"):
        experience.read_tasks("suite.toml")


def test_a_file_past_the_limit_is_refused_unread(experience):
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MB"):
        experience.read_tasks("huge.jsonl")


def test_chinese_works_throughout_with_a_hint_about_the_embedder(experience, server, caplog):
    server.play("Action\uff1aFinish[北京。]", "ADD\uff1a先确认问题问的是哪个城市。")
    assert experience.learn(
        [{"问题": "中国的首都是哪里", "答案": "北京"}], instruction_column="问题", expected_column="答案"
    ).complete
    with caplog.at_level(logging.WARNING):
        guidance = str(experience.recall("法国的首都是哪里"))
    assert ("先确认问题问的是哪个城市。" in guidance, "中国的首都" in guidance) == (True, True)
    assert ("multilingual" in caplog.text, len(experience.trajectories.select(containing="首都"))) == (True, 1)


TOOLS = ["recall", "recall_step", "record", "list_insights", "list_skills", "use_skill"]


def test_mcp_over_stdio(experience, server):
    Path("maps").mkdir()
    Path("maps/SKILL.md").write_text("---\nname: maps\ndescription: For maps.\n---\nRoll them up.")
    Path("maps/sizes.txt").write_text("A0")
    experience.skills.add("maps")
    server.script = depot
    words = ["-m", "expel", "mcp", "--store", "store", "--model", "m", "--base-url", server.url, "--learn-every", "1"]

    async def session():
        async with Client(StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
            assert (await client.call_tool("list_skills")).structured_content["result"][0]["name"] == "maps"
            used = await client.call_tool("use_skill", {"name": "maps"})
            assert used.content[0].text == "maps: For maps.\nRoll them up.\n\nIts files: sizes.txt"
            assert (await client.call_tool("use_skill", {"name": "maps", "file": "sizes.txt"})).content[0].text == "A0"
            refused = await client.call_tool("record", {"task": " ", "answer": "x"})
            assert (refused.is_error, "instruction is empty" in refused.content[0].text) == (True, True)
            await client.call_tool("record", {"task": "Where do maps go?", "answer": "north", "success": True})
            async with asyncio.timeout(60):
                while not (listed := (await client.call_tool("list_insights")).structured_content["result"]):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            return listed, (await client.call_tool("recall", {"task": "Lamps?"})).content[0].text

    listed, guidance = asyncio.run(session())
    assert ([insight["text"] for insight in listed], guidance) == ([LESSON], str(experience.recall("Lamps?")))
    assert "Where do maps go?" in text_of(server.requests[0])
    assert ("Roll them up." in guidance, experience.skills.get("maps").uses) == (True, 1)


@pytest.mark.parametrize(
    ("returned", "answer"),
    [
        ({"thought": "Hm.", "answer": 4}, "4"),
        ({"answer": "4", "steps": [{"action": "x", "observation": {"a": 1}}]}, "4"),
        ([{"action": "Finish[4] "}], "4"),
        ({"action": "refund", "amount": 5}, '{"action": "refund", "amount": 5}'),
        ({"messages": [{"type": "ai", "content": "Done."}], "structured_response": {"n": 4}}, '{"n": 4}'),
    ],
)
def test_a_structured_reply_keeps_its_answer(experience, returned, answer):
    assert experience.run("Errand.", agent=lambda *_: returned).answer == answer


def test_a_frameworks_typed_output_is_the_answer(experience):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    result = Agent(TestModel(custom_output_args=10), output_type=int).run_sync("How many?")
    assert experience.record("How many?", result).answer == "10"


def test_a_tool_may_have_a_list_as_a_default(experience, server):
    def tag(name: str, tags: list[str] = ["new"]):  # noqa: B006
        return [name, *tags]

    server.play("Action: tag[lamp]", "Action: Finish[done]")
    assert experience.run("Errand.", tools=[tag]).attempt.steps[0].observation == '["lamp", "new"]'
