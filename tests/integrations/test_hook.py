"""`expel hook` and `expel connect`."""

import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest
from support.coding_agents import Claude

from expel.integrations.hook import note_for

NO_RULE = {"action": ["make {target}"], "result": ["no rule to make"]}


def event(command="make test", output="No rule to make target", session="s", **fields):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": {"stdout": output}}
    return {"hook_event_name": "PostToolUse", "session_id": session, **call, **fields}


def told(*words, **fields):
    return [line[3:] for line in note_for(event(*words, **fields), "store").splitlines()[1:]]


def hook(given, *options):
    data = given if isinstance(given, bytes) else json.dumps(given).encode()
    done = subprocess.run([sys.executable, "-m", "expel", "hook", *options], input=data, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout or "null")


@pytest.fixture
def lesson(experience):
    return experience.insights.add("Run `just {target}`.", trigger=NO_RULE)


def test_a_failure_gets_its_lesson_once_in_a_conversation(lesson):
    failure = event(hook_event_name="PostToolUseFailure", tool_response=None, error="Exit code 2\nno rule to make")
    assert hook(failure, "--store", "store")["hookSpecificOutput"] == {
        "hookEventName": "PostToolUseFailure",
        "additionalContext": "Lessons for this step:\n1. Run `just test`.",
    }
    assert told() == told(output="fine", session="other") == []
    assert told(session="other", tool_response="no rule to make") == told(agent_id="a") == ["Run `just test`."]
    assert [told(f"make {name}") for name in "abc"] == [["Run `just a`."], ["Run `just b`."], []]


def test_of_calls_made_together_one_says_it(lesson):
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: len(told()), range(4))) == 1


def test_triggers_see_the_prompt_and_earlier_steps_but_these_are_not_kept(experience):
    trigger = {
        "task": ["release"],
        "action": ["git commit"],
        "after": ["edit ... {name}.proto"],
        "unless": ["buf {name}"],
    }
    experience.insights.add("Generate {name} first.", trigger=trigger)
    experience.insights.add("Bump the version.", trigger={"task": ["release"]})
    assert told(hook_event_name="UserPromptSubmit", prompt="A secret release") == ["Bump the version."]
    assert told("git commit") == told("edit secret api/a.proto") == told("buf api/a") == told("git commit") == []
    assert told("edit b.proto") + told("git commit") == ["Generate b first."]
    assert b"secret" not in Path("store/hook.db").read_bytes()


def test_it_follows_every_change_of_the_list(experience, lesson, cli):
    def now():
        return told(session=uuid4().hex)

    insights, version = experience.insights, experience.insights.version
    insights.edit(lesson.id, "Use just.")
    assert now() == ["Use just."]
    insights.edit(lesson.id, trigger={})
    assert now() == []
    insights.undo()
    assert now() == ["Use just."]
    insights.remove(lesson.id)
    assert now() == []
    insights.rollback(version)
    assert now() == ["Run `just test`."]
    cli("export", "all.jsonl", "--store", "store")
    cli("import", "all.jsonl", "--store", "copy")
    assert note_for(event(), "copy")


def test_a_lesson_whose_correction_was_withdrawn_is_not_given(experience, server):
    Claude().ask("Test").run("make test", "No rule to make", 2).reject("make all", "Use just, not make.").save()
    server.script = lambda _: json.dumps({"causes": [{"failures": [1], "fix": "Use just here.", "trigger": NO_RULE}]})
    [source] = experience.sync("transcripts").operations[0].cites
    assert told() == ["Use just here."]
    experience.trajectories.exclude(source.trajectory)
    assert told(session="b") == []
    experience.trajectories.include(source.trajectory)
    assert told(session="c") == ["Use just here."]


def test_the_store_and_the_scope_are_found_as_for_any_command(experience, lesson):
    experience.scoped("acme").insights.add("Ask Acme.", trigger=NO_RULE)
    Path("expel.toml").write_text('store = "store"\n')
    assert "just test" in str(hook(event()))
    assert "1. Ask Acme.'" in str(hook(event(), "--scope=acme"))


@pytest.mark.parametrize(
    "given", [b"", b"\xff\xfe", b"[]", b"[" * 100_000, b'{"hook_event_name": "PostToolUse"}'], ids=len
)
def test_bad_input_gets_silence(given, lesson):
    assert hook(given, "--store", "store", "--unknown") is None


def test_a_missing_damaged_or_busy_store_does_not_fail_the_agent(lesson):
    assert hook(event()) is None
    assert not Path("stores").exists()
    Path("bad").mkdir()
    Path("bad/expel.db").write_text("not a database" * 100)
    Path("store/hook.db").write_text("not a database" * 100)
    assert hook(event(), "--store", "bad") is hook(event(), "--store", "store") is None
    with closing(sqlite3.connect("store/expel.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert told() == ["Run `just test`."]


def test_it_loads_no_library(lesson):
    code = "import sys; from expel.cli import main; main(); print({'pydantic', 'typer'} & {*sys.modules})"
    words = [sys.executable, "-c", code, "hook", "--store", "store"]
    output = subprocess.run(words, input=json.dumps(event()), capture_output=True, text=True).stdout
    assert "just test" in output
    assert output.endswith("set()\n")


@pytest.mark.parametrize(("agent", "name"), [("claude-code", ".claude/settings.json"), ("codex", ".codex/hooks.json")])
def test_connecting_twice_is_once_and_removing_restores_the_file(agent, name, cli, lesson):
    theirs = [{"matcher": "Edit", "hooks": [{"type": "command", "command": "echo é && expel hook | tee log"}]}]
    (path := Path(name)).parent.mkdir()
    before = json.dumps({"hooks": {"PostToolUse": theirs, "Stop": []}, "env": {}}, indent=4, ensure_ascii=False)
    path.write_bytes(before := before.replace("\n", "\r\n").encode())
    cli("connect", agent, "--store", "it's old")
    cli("connect", agent, "--store", "store")
    once = path.read_bytes()
    assert not cli("connect", agent, "--store", "store", "--json")["changed"]
    assert path.read_bytes() == once
    kept, ours = json.loads(once)["hooks"]["PostToolUse"]
    assert [kept] == theirs
    command = ours["hooks"][0]["command"]
    done = subprocess.run(command, shell=True, input=json.dumps(event()), capture_output=True, text=True, cwd="/")
    assert "just test" in done.stdout
    cli("connect", agent, "--remove")
    assert path.read_bytes() == before


def test_removing_leaves_nothing_where_there_was_nothing(cli):
    cli("connect", "claude-code", "--local")
    assert "PostToolUseFailure" in Path(".claude/settings.local.json").read_text()
    cli("connect", "claude-code", "--local", "--remove")
    cli("connect", "codex", "--remove")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("text", ["{", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"hooks": {"Stop": ["x"]}}'])
def test_settings_that_we_cannot_read_are_left_alone(text, cli):
    Path(".claude").mkdir()
    Path(".claude/settings.json").write_text(text)
    assert "settings.json" in cli("connect", "claude-code", status=2)
    assert Path(".claude/settings.json").read_text() == text
