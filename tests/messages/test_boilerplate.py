"""What a coding agent writes around the user's words is system text, by every way in."""

import json
from pathlib import Path

import httpx2
import pytest
from support.providers import Provider

from expel.messages.boilerplate import split

TASK = "Rename the parser module."
RULES = "".join(f"Rule {number}: keep every function of this project short and typed.\n" for number in range(140))
REMINDER = f"<system-reminder>\nContents of CLAUDE.md:\n{RULES}</system-reminder>\n"
AGENTS = f"# AGENTS.md instructions for /repo\n\n<INSTRUCTIONS>\n{RULES}\n</INSTRUCTIONS>"
ENVIRONMENT = "<environment_context>\n  <cwd>/repo</cwd>\n</environment_context>"
SHELL = {"type": "function", "name": "shell", "parameters": {}}


def user(kind, *texts):
    return {"role": "user", "content": [{"type": kind, "text": text} for text in texts]}


REQUESTS = {
    "messages": {"system": "You write code.", "tools": [SHELL], "messages": [user("text", REMINDER, TASK)]},
    "responses": {
        "input": [
            {
                "type": "additional_tools",
                "role": "developer",
                "tools": [{"type": "namespace", "name": "functions", "tools": [SHELL]}],
            },
            {"role": "developer", "content": "You write code."},
            user("input_text", AGENTS, ENVIRONMENT),
            user("input_text", TASK),
        ]
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("api", REQUESTS)
@pytest.mark.parametrize("way", ["proxy", "record", "import"])
def test_it_is_stored_as_the_system_prompt(experience, serve, server, api, way):
    asked = REQUESTS[api].get("messages") or REQUESTS[api]["input"]
    log = {name: value for name, value in REQUESTS[api].items() if name != "input"}
    log["messages"] = [*asked, {"role": "assistant", "content": "Noted."}]
    if way == "proxy":
        Provider(server)
        httpx2.post(f"{serve('--base-url', server.url)}/v1/{api}", json=REQUESTS[api], timeout=60)
        assert server.requests == [REQUESTS[api]]
    elif way == "record":
        experience.record(asked, log, success=True)
    else:
        Path("log.jsonl").write_text(json.dumps(log | {"success": True}))
        experience.trajectories.import_file("log.jsonl")
    [stored] = experience.trajectories
    assert (stored.task.instruction, stored.attempt.tools) == (TASK, '{"name": "shell", "parameters": {}}')
    assert "Rule 1" not in stored.transcript()
    assert (stored.attempt.system.startswith("You write code."), RULES in stored.attempt.system) == (True, True)


@pytest.mark.parametrize("api", REQUESTS)
def test_recall_goes_by_the_users_own_words(experience, api):
    experience.record("Rename the lexer module.", "Renamed", success=True)
    experience.record("Keep every function of this project short and typed.", "Shortened", success=True)
    asked = REQUESTS[api].get("messages") or REQUESTS[api]["input"]
    assert [example.answer for example in experience.recall(asked, k=1).examples] == ["Renamed"]


def test_a_reminder_in_or_after_a_tools_result_is_no_step(experience):
    result = {"type": "tool_result", "tool_use_id": "t", "content": f"1 import os\n\n{REMINDER}"}
    messages = [
        {"role": "user", "content": TASK},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "read", "input": {}}]},
        {"role": "user", "content": [result, {"type": "text", "text": "<system-reminder>No todos.</system-reminder>"}]},
        {"role": "assistant", "content": "Done."},
    ]
    assert experience.record(TASK, messages).transcript() == (
        f"Task: {TASK}\nAction: read[{{}}]\nObservation: 1 import os\nAnswer: Done."
    )


@pytest.mark.parametrize(
    "text",
    [
        f"<system-reminder>a</system-reminder><system-reminder>b</system-reminder>{TASK}",
        f"{TASK} <system-reminder>a</system-reminder>\n",
        f"<system-reminder>\r\nNever write </system-reminder> yourself.\r\n</system-reminder>\r\n{TASK}",
        f"<user_instructions>\n\na\n\n</user_instructions>\n{TASK}\n<turn_aborted>\nb\n</turn_aborted>",
        f"# AGENTS.md instructions\n\n<INSTRUCTIONS>\na</INSTRUCTIONS>\n{TASK}",
    ],
)
def test_blocks_are_found_wherever_they_stand(text):
    assert split(text)[1] == TASK


@pytest.mark.parametrize(
    "text",
    [
        "What does <system-reminder>this</system-reminder> mean?",
        "<system-reminder> is a tag that I saw. What is it?",
        "# AGENTS.md instructions\nPlease write some for me.",
        "<environment_context>\n" * 50_000,
    ],
    ids=["mention", "unclosed", "heading", "many"],
)
def test_a_users_own_words_stay(text):
    assert split(text) == ([], text)


@pytest.mark.parametrize("turns", [1, 2])
def test_an_example_is_measured_without_the_text_that_the_task_shares(experience, turns):
    messages = [{"role": "user", "content": f"{RULES}Rename the lexer."}, {"role": "assistant", "content": "Renamed"}]
    messages += [{"role": "user", "content": "Sure?"}, {"role": "assistant", "content": "Yes"}] * (turns - 1)
    experience.record(messages, messages, success=True)
    shown = experience.recall(f"{RULES}{TASK}", example_tokens=100)
    assert ("Rename the lexer." in str(shown), "Rule 1" in str(shown), shown.notes) == (True, False, ())
    assert experience.recall(TASK, example_tokens=100).examples == ()


def test_boilerplate_in_a_task_given_as_text_is_not_shown(experience):
    experience.record(f"{REMINDER}Rename the lexer.", "Renamed", success=True)
    assert str(experience.recall(TASK)).endswith("> Task: Rename the lexer.\n> Answer: Renamed")
