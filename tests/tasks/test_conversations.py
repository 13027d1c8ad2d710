"""Conversations as tasks, real logs, and what the reflector, the writer and the judge read of them."""

import json
from pathlib import Path

import pytest
from support.loopback import text_of
from support.scripted import GOODS

from expel import Experience, InputError, StaleError, Task

GREETING = "Hi, I need some help with an order."
TROUBLES = [f"My {good} {what}." for good in GOODS[:10] for what in ("came broken", "never came", "cost too much")]
POLICY = "Refunds need a receipt, and no refund is given after thirty days. " * 3
TOOLS = [{"type": "function", "function": {"name": "finish", "description": "Closes the ticket for good. " * 5}}]


def chat(*turns, system=None):
    said = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    return [{"role": "system", "content": system}, *said] if system else said


def call(name, result, number=0):
    function = {"name": name, "arguments": json.dumps({"n": number})}
    asked = {"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": function}]}
    return [asked, {"role": "tool", "tool_call_id": f"c{number}", "content": result}]


@pytest.mark.parametrize("way", ["log", "record", "record with ids"])
def test_thirty_chats_with_one_greeting_are_thirty_tasks(experience, way):
    for number, trouble in enumerate(TROUBLES):
        messages = chat(GREETING, "What is wrong?", trouble, f"Case {number} is open.")
        if way == "log":
            experience.trajectories.add({"messages": messages, "success": number != 3})
        else:
            task = Task(id=str(number), instruction=GREETING) if "ids" in way else GREETING
            experience.record(task, messages, success=number != 3)
    assert (experience.status().tasks, experience.status().lone_failures) == (30, 1)
    so_far = chat(GREETING, "What is wrong?", "The violins have not arrived.")
    assert "violins never came" in experience.recall(so_far, k=1).examples[0].task.instruction


@pytest.mark.slow
def test_tau_bench_imports_unchanged(cli, data, server):
    log = data / "tau-bench" / "gpt-4o-airline-first20.json"
    dry = cli("trajectories", "import", log, "--dry-run")
    assert all(words in dry for words in ("Would import 80", "20 tasks", "'traj' as messages", "'info'", "User: Hi!"))
    assert not Path("stores").exists()
    assert [cli("trajectories", "import", log, "--json")["imported"] for _ in range(2)] == [80, 0]
    status = cli("status", "--json")
    assert (status["trajectories"], status["tasks"], status["successes"], status["solved"]) == (80, 20, 20, 12)
    server.play("NONE")
    cli("extract", "--model", "m")
    pairs = [text for text in map(text_of, server.requests) if "two attempts at one task" in text]
    assert (len(pairs), {pair.count("# Airline Agent Policy") for pair in pairs}) == (28, {1})
    assert Path("stores/default/expel.db").read_bytes().count(b"# Airline Agent Policy") == 1
    assert len(cli("recall", "I want to cancel my flight.", "--json")["examples"]) == 3
    cli("trajectories", "export", "all.jsonl")
    assert cli("trajectories", "import", "all.jsonl", "--store", "copy", "--json")["tasks"] == 20
    with Experience("stores/default") as one, Experience("copy") as other:
        assert [t.model_dump() for t in one.trajectories] == [t.model_dump() for t in other.trajectories]


def test_a_task_id_pairs_trials_and_a_deleted_trial_leaves_no_words(experience):
    first = experience.trajectories.add({"task_id": 7, "messages": chat("I am Zelda Quill.", "No."), "success": True})
    experience.trajectories.add({"task_id": 7, "messages": chat("A refund?", "Yes."), "success": True})
    assert (experience.status().tasks, [t.trial for t in experience.trajectories]) == (1, [0, 1])
    assert experience.recall("Refund").examples
    experience.trajectories.delete(first.id)
    assert experience.recall("Refund").examples[0].answer == "Yes."
    assert not any(b"zelda" in file.read_bytes().lower() for file in Path("store").glob("expel.db*"))


def test_a_chat_that_ends_with_a_complaint_has_each_turn_once(experience):
    stored = experience.trajectories.add(
        {"messages": chat("Hello.", "Yes?", "A refund.", "No.", "That is outrageous.")}
    )
    assert (
        stored.transcript()
        == "User: Hello.\nAssistant: Yes?\nUser: A refund.\nAssistant: No.\nUser: That is outrageous."
    )


def test_a_scenarios_first_user_turn_is_kept_and_finds_it(experience):
    for number, trouble in enumerate(["My kettle leaks.", "I forgot my password.", "Where is my parcel?"], 1):
        stored = experience.record(f"scenario {number}", chat(trouble, "Sorry."), success=True)
        assert stored.transcript() == f"Task: scenario {number}\nUser: {trouble}\nAssistant: Sorry."
    assert experience.recall("I cannot log in.", k=1).examples[0].task.instruction == "scenario 2"


@pytest.mark.slow
def test_shortening_keeps_the_users_words(experience, server):
    correction = "No, I meant the order from March, " + "and not the other one, " * 20 + "please."
    calls = [call("look", "A long row of the database. " * 200, number) for number in range(400)]
    messages = [*chat("Find my order."), *sum(calls[:200], []), *chat(correction), *sum(calls[200:], [])]  # noqa: RUF017
    experience.record("Find my order.", messages, success=False, feedback="Wrong order.")
    server.play("NONE")
    experience.extract(lone_failures="feedback")
    prompt = text_of(server.requests[0])
    assert (f"User: {correction}" in prompt, len(prompt) < 55_000, '{"n": 399}' in prompt) == (True, True, True)


def test_the_reflector_the_writer_and_the_judge_read_the_policy_and_the_tools(experience, server):
    def agent(task, guidance):
        messages = [*chat(task.instruction, system=f"{POLICY}\n\n{guidance}"), *call("finish", "Closed.")]
        return {"messages": messages, "tools": TOOLS, "state": {"secret": "only-for-the-evaluator"}}

    server.script = lambda request: "NONE" if "list of insights" in text_of(request) else "No.\nVerdict: failure"
    experience.learn(["A refund."], agent=agent, evaluator="judge", max_trials=2, lone_failures="feedback")
    prompts = list(map(text_of, server.requests))
    assert len(prompts) == 5
    for prompt in prompts:
        assert all(words in prompt for words in (POLICY.strip(), "Closes the ticket", 'finish[{"n": 0}]', "Closed."))
        assert "only-for-the-evaluator" not in prompt
    experience.close()
    assert Path("store/expel.db").read_bytes().count(POLICY.strip().encode()) == 1
    assert len(experience.trajectories.select(containing="receipt")) == 2
    experience.trajectories.delete(*(trajectory.id for trajectory in experience.trajectories))
    assert b"receipt" not in Path("store/expel.db").read_bytes()


TURNS = chat("Where is it?", "Which order?", "Order 5.", "In Oslo.")
SHAREGPT = [{"from": {"user": "human", "assistant": "gpt"}[m["role"]], "value": m["content"]} for m in TURNS]
OTHER = chat("Another.", "Done.")


@pytest.mark.parametrize(
    ("text", "count", "success"),
    [
        (json.dumps(TURNS), 1, None),
        (json.dumps(TURNS, indent=2), 1, None),
        (json.dumps([TURNS, OTHER]), 2, None),
        (json.dumps([TURNS, OTHER], indent=2), 2, None),
        (f"{json.dumps(TURNS)}\n{json.dumps(OTHER)}\n", 2, None),
        ("\n".join(map(json.dumps, TURNS)), 1, None),
        (json.dumps({"conversations": SHAREGPT, "resolved": True}), 1, True),
        (json.dumps({"History": TURNS, "final_reward": 0.0}), 1, False),
    ],
)
def test_the_usual_shapes_of_a_log(experience, text, count, success):
    Path("log.json").write_text(text)
    report = experience.trajectories.import_file("log.json")
    first = experience.trajectories.select()[0]
    assert (report.imported, report.rejected, first.success) == (count, (), success)
    assert (first.task.instruction, first.answer) == ("Where is it?\nOrder 5.", "In Oslo.")


def test_options_name_the_fields_and_the_rest_is_kept_and_named(cli, jsonl):
    record = {"data": {"turns": TURNS}, "eval": {"ok": "yes", "why": "Polite."}, "ref": 9, "reflections": ["Ask."]}
    assert "--messages-field" in cli("trajectories", "import", jsonl("log.jsonl", [record]), status=3)
    named = ["--messages-field", "data.turns", "--success-field", "eval.ok", "--feedback-field", "eval.why"]
    said = cli("trajectories", "import", "log.jsonl", *named, "--task-id-field", "ref")
    assert "Kept as metadata, which no prompt shows: 'eval', 'reflections'." in said
    with Experience() as experience:
        [stored] = experience.trajectories
        assert (stored.task.id, stored.verdict.feedback, stored.task.metadata["reflections"]) == (
            "9",
            "Polite.",
            ["Ask."],
        )
        assert "No record has a field 'nope'" in str(
            experience.trajectories.import_file("log.jsonl", fields={"success": "nope"})
        )
        with pytest.raises(InputError, match="no field 'colour'"):
            experience.trajectories.import_file("log.jsonl", fields={"colour": "x"})


def test_a_folder_of_coding_agents_files(experience):
    turns = chat("Fix the parser.", "I will list the files.\nls", "parser.py", "submit", system="You are a programmer.")
    history = [turn | {"agent": "main", "action": ""} for turn in turns]
    demo = {"role": "user", "content": "A demonstration.", "agent": "main", "is_demo": True}
    info = {"exit_status": "submitted", "submission": "a patch", "config": {"key": "not kept"}}
    files = {
        "one/lib-1.traj": {"history": [history[0], demo, *history[1:]], "trajectory": [], "info": info},
        "lib-2.traj.json": {
            "messages": [*turns, {"role": "exit", "content": ""}],
            "info": info,
            "trajectory_format": "mini-swe-agent-1.1",
        },
    }
    Path("runs/one").mkdir(parents=True)
    for name, record in files.items():
        Path("runs", name).write_text(json.dumps(record, indent=2))
    assert experience.trajectories.import_file("runs").waiting == 2
    assert {t.task.id for t in experience.trajectories} == {"lib-1", "lib-2"}
    for stored in experience.trajectories:
        assert stored.transcript() == (
            "Task: Fix the parser.\nAction: I will list the files.\nls\nObservation: parser.py\nAnswer: a patch"
        )
        assert (stored.attempt.system, stored.task.metadata["exit_status"]) == ("You are a programmer.", "submitted")


def test_a_deleted_record_stays_deleted_and_old_ones_go_by_their_date(cli, jsonl):
    times = ["2026-01-05T10:00:00Z", "2026-01-31T23:30:00-02:00", 1773000000]
    rows = [{"messages": chat(f"Task {n}.", "Done."), "success": True, "timestamp": t} for n, t in enumerate(times)]
    cli("trajectories", "import", jsonl("log.jsonl", rows))
    assert "no date" in cli("trajectories", "delete", "--before", "last week", status=2)
    assert "Name the trajectories" in cli("trajectories", "delete", status=2)
    assert "Would delete 1 " in cli("trajectories", "delete", "--before", "2026-02-01", "--dry-run")
    assert len(cli("trajectories", "delete", "--before", "2026-02-02", "--json")["deleted"]) == 2
    assert "2 of the duplicates were deleted before" in cli("trajectories", "import", "log.jsonl")
    with Experience() as experience, pytest.raises(StaleError, match="was deleted"):
        experience.trajectories.add(rows[0])
    assert [row["task"] for row in cli("trajectories", "list", "--json")] == ["Task 2."]
