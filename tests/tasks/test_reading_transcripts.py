"""Claude Code's and Codex's transcripts become trajectories."""

import json
from collections import Counter
from pathlib import Path

import pytest
from support.coding_agents import Claude, Codex

both = pytest.mark.parametrize("agent", [Claude, Codex])


def stored(experience, path="transcripts"):
    experience.trajectories.import_file(path)
    return list(experience.trajectories)


@both
def test_each_request_is_a_trajectory_with_its_errors_rejections_and_interruptions(agent, experience):
    talk = agent().ask("Fix the build").run("make", "no rule", 2).run("just build").reply("Fixed.")
    talk.ask("Ship it").reject("git push -f").ask("Open a PR").run("gh pr create").interrupt().save()
    first, second, third = stored(experience)
    assert (first.task.instruction, first.answer, first.verdict) == ("Fix the build", "Fixed.", None)
    assert [(step.action, step.observation, step.outcome) for step in first.steps] == [
        ("Bash[make]", "Exit code 2\nno rule", "error"),
        ("Bash[just build]", "ok", None),
    ]
    assert [step.outcome for step in (*second.steps, *third.steps)] == ["rejected", None, "interrupted"]


@both
@pytest.mark.parametrize(
    "text",
    [
        "<system-reminder>Never do that.</system-reminder>",
        "<environment_context>\n<cwd>/x</cwd>\n</environment_context>",
        "# AGENTS.md instructions for /x\n\n<INSTRUCTIONS>\nNever push.\n</INSTRUCTIONS>",
        "<task-notification>\n<status>failed</status>\n</task-notification>",
        "<command-name>/exit</command-name>\n<command-args></command-args>",
        "<bash-stdout>no</bash-stdout><bash-stderr></bash-stderr>",
        '<some_new_wrapper id="1">No, wrong.</some_new_wrapper>',
        "This session is being continued from a previous conversation. Do not ask.",
        "[Request interrupted: the session ended before this agent finished.]",
    ],
)
def test_boilerplate_is_no_request(agent, text, experience):
    agent().ask("Fix it\n<system-reminder>Be brief.</system-reminder>").reply().ask(text).save()
    assert [one.task.instruction for one in stored(experience)] == ["Fix it"]


def test_the_users_words_within_a_request_are_steps_of_their_own(experience):
    talk = Claude().ask("<command-name>/ship</command-name><command-args>now</command-args>").ask("Do", isMeta=True)
    talk.reject("git push", "Open a PR.").add("attachment", attachment={"type": "queued_command", "prompt": "A draft."})
    talk.call("mcp__web__get", {}, "The user doesn't want to proceed. the user said:\nPush to main.", True).save()
    [one] = stored(experience)
    assert (one.task.instruction, one.attempt.users_words) == ("/ship now", "Open a PR.\nA draft.")


def test_a_denial_is_a_rejection_only_if_a_person_made_it(experience):
    denied, talk = "Permission for this tool use was denied. ", Claude().ask("Clean up")
    talk.call("Bash", {"command": "rm a"}, denied + "It requires approval.", True)
    talk.call("Bash", {"command": "rm b"}, denied + "The tool use was rejected. The user said:\nKeep it.", True).save()
    [one] = stored(experience)
    assert ([step.outcome for step in one.steps], one.attempt.users_words) == (["error", "rejected", None], "Keep it.")


def test_a_command_of_codex_gets_its_status_from_the_header_of_its_last_poll(experience):
    talk = Codex().ask("Test").run("cat log", "Process exited with code 1\nrejected by user")
    talk.call("exec_command", {"cmd": "go test"}, "Chunk ID: 1\nProcess running with session ID 7\nOutput:\nstart")
    talk.call("write_stdin", {"session_id": 7, "chars": ""}, "Chunk ID: 2\nProcess exited with code 1\nOutput:\nFAIL")
    talk.call("shell", {"command": ["bash", "-lc", "ls x"]}, '{"output": "gone", "metadata": {"exit_code": 2}}').save()
    assert [(step.action, step.outcome) for step in stored(experience)[0].steps] == [
        ("Bash[cat log]", None),
        ("Bash[go test]", "error"),
        ("Bash[ls x]", "error"),
    ]


@both
def test_a_file_cut_at_any_byte_and_read_again_ends_as_if_read_once(agent, experience):
    path = agent().ask("One").run("a", "x", 1).reply().ask("One").run("b").reply("Yes.").save()
    whole = path.read_bytes()
    for end in range(whole.index(b"\n"), len(whole), 97):
        path.write_bytes(whole[:end])
        assert not any("unknown" in note for note in experience.trajectories.import_file(path).notes)
    path.write_bytes(whole)
    assert [(len(one.steps), one.answer) for one in stored(experience)] == [(1, "Done."), (1, "Yes.")]
    again = experience.trajectories.import_file(path)
    assert (again.imported, again.duplicates, again.extended) == (0, 2, 0)


def test_a_deleted_request_stays_out_when_it_has_grown(experience):
    (talk := Claude().ask("Private").run("a")).save()
    experience.trajectories.delete(stored(experience)[0].id)
    talk.run("b").reply().save()
    assert stored(experience) == []


def test_unknown_and_damaged_records_and_sub_agents_are_counted_and_skipped(cli):
    talk = Claude().ask("Fix").add("hologram").add("user", message={"content": 5}).reply()
    with talk.save().open("ab") as file:
        file.write(b'\xff{\n[1]\n{"type": []}\n' + b"[" * 100_000 + b"\n")
    Claude(isSidechain=True).ask("Explore").reply().save("transcripts/1/subagents")
    Codex(source={"subagent": {"thread_spawn": {}}}).ask("Explore").reply().save()
    Path("transcripts/history.jsonl").write_text('{"display": "hello"}\n')
    report = cli("trajectories", "import", "transcripts", "--json")
    assert (report["imported"], report["rejected"]) == (1, [])
    assert report["notes"][1:] == [
        "Skipped 2 transcripts of sub-agents.",
        "Skipped 1 .jsonl file of another kind.",
        "Skipped 6 unknown records: damaged (5), hologram (1).",
    ]


@both
def test_credentials_are_not_stored_and_outcomes_survive_an_export(agent, cli):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    agent().ask(f"Use {token}").run(f"login {token}", f"bad token {token}", 1).reply().save()
    cli("trajectories", "import", "transcripts")
    assert not any(token.encode() in file.read_bytes() for file in Path("stores/default").glob("expel.db*"))
    cli("trajectories", "export", "first.jsonl")
    cli("trajectories", "import", "first.jsonl", "--store", "other")
    cli("trajectories", "export", "second.jsonl", "--store", "other")
    assert json.loads(Path("second.jsonl").read_text())["steps"][0]["outcome"] == "error"


@pytest.mark.slow
def test_a_very_long_request_is_stored_in_parts(experience):
    talk = Claude().ask("Read everything")
    for _ in range(25):
        talk.run("cat big", "word " * 30_000)
    talk.save()
    assert [len(one.steps) for one in stored(experience)] == [20, 5]


@pytest.mark.slow
def test_the_real_transcripts(data, experience):
    found = stored(experience, data / "coding-agents")
    assert Counter(one.task.metadata["coding_agent"] for one in found) == {"claude-code": 14, "codex": 13}
    outcomes = Counter(step.outcome for one in found for step in one.steps if step.outcome)
    assert outcomes == {"error": 13, "rejected": 5, "interrupted": 4}
    assert not any(one.task.instruction.startswith(("<", "[", "/")) for one in found)
