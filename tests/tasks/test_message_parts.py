"""Every part of a message is read, skipped as bookkeeping, or refused."""

import json
from pathlib import Path

import pytest

from expel import Experience, InputError, Step
from expel.tasks.log_fields import LogFields
from expel.tasks.logs import read_record

STOCK = {"name": "stock", "arguments": {"item": "lamps"}}
LOOKED_UP = Step(action='stock[{"item": "lamps"}]', observation="12")
ASKED = {"role": "user", "content": "How many?"}


def valued(role, **parts):
    return {"role": role, "content": [{"type": kind, "value": value} for kind, value in parts.items()]}


def shared(*turns):
    return [{"from": speaker, "value": value} for speaker, value in turns]


def replied(*parts):
    return [ASKED, {"role": "assistant", "content": list(parts)}]


TWELVE = {"type": "text", "text": "Twelve."}
FACTORY = [
    valued("user", text="How many?"),
    valued("assistant", reasoning="Look.", tool_call=json.dumps(STOCK)),
    valued("tool", text="12"),
    valued("assistant", reasoning="So twelve.", text="Twelve."),
]
SHAREGPT = shared(
    ("human", "How many?"), ("function_call", json.dumps(STOCK)), ("observation", "12"), ("gpt", "Twelve.")
)
SERVER_TOOL = replied(
    {"type": "server_tool_call", "id": "c", "name": "stock", "server_tool_call": {"item": "lamps"}},
    {"type": "server_tool_call_response", "id": "c", "server_tool_call_response": 12},
    TWELVE,
)
COMPACTED = replied({"type": "compaction", "content": "A summary.", "encrypted_content": "eA=="}, TWELVE)
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "How many?"}]},
    {
        "object": "response",
        "output": [{"type": "function_call", "call_id": "c", "name": "stock", "arguments": '{"item": "lamps"}'}],
    },
    {"type": "function_call_output", "call_id": "c", "output": "12"},
    {"object": "response", "output": [{"type": "message", "role": "assistant", "content": [TWELVE]}]},
]


@pytest.mark.parametrize(
    ("messages", "steps"),
    [
        (FACTORY, [LOOKED_UP.replace(thought="Look."), Step(thought="So twelve.")]),
        (SHAREGPT, [LOOKED_UP]),
        (
            [
                SHAREGPT[0],
                *shared(("function_call", f"<think>\nLook.\n</think>\n{json.dumps([STOCK])}")),
                *SHAREGPT[2:],
            ],
            [LOOKED_UP.replace(thought="Look.")],
        ),
        (SERVER_TOOL, [LOOKED_UP]),
        (RESPONSES, [LOOKED_UP]),
        (COMPACTED, []),
        (replied({"type": "text", "text": {"value": "Twelve.", "annotations": []}}), []),
        (replied({"type": "non_standard", "value": {"type": "compaction", "content": "A summary."}}, TWELVE), []),
        ([{"role": "user", "text": "How many?"}, {"role": "assistant", "text": "Twelve."}], []),
        (
            replied(
                {"type": "tool-call", "toolCallId": "c", "toolName": "stock", "input": {"item": "lamps"}},
                {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "12"}},
                TWELVE,
            ),
            [LOOKED_UP],
        ),
    ],
)
def test_a_log_is_read_whole(messages, steps):
    read = read_record({"messages": messages}, LogFields()).trajectory
    assert (read.task.instruction, read.answer, read.attempt.system) == ("How many?", "Twelve.", "")
    assert [step.texts for step in read.steps] == [step.texts for step in steps]


@pytest.mark.parametrize("messages", [FACTORY, SHAREGPT])
def test_a_fine_tuning_record_is_a_task_without_its_reasoning(messages):
    [task] = Experience().read_tasks([{"messages": messages}])
    assert task.instruction == 'User: How many?\n\nTool call: stock[{"item": "lamps"}]\n\nTool result: 12'
    assert task.expected == "Twelve."


@pytest.mark.parametrize(
    ("messages", "named"),
    [
        (replied({"type": "hologram", "frames": "x"}, TWELVE), "Message 2 .* 'hologram'"),
        (replied({"type": "text", "body": "Twelve."}), "'text' with the fields 'type', 'body'"),
        ([ASKED, {"role": "assistant", "body": "Twelve."}], "'role', 'body'"),
        (replied({"toolUse": STOCK}, TWELVE), "'toolUse'"),
        ([*replied(TWELVE), {"type": "hologram", "frames": "x"}], "Message 3 .* 'hologram'"),
        (shared(("human", "How many?"), ("function_call", "stock(lamps)")), "tool call"),
    ],
)
def test_a_file_with_an_unknown_part_is_refused(messages, named):
    with pytest.raises(InputError, match=named):
        read_record({"messages": messages}, LogFields())
    with pytest.raises(InputError, match=named):
        Experience().read_tasks([{"messages": messages}])


def test_a_running_agent_outlives_an_unknown_part(experience, caplog):
    stored = experience.record("How many?", replied({"type": "aroma", "notes": "x"}, TWELVE))
    assert (stored.answer, caplog.text.count("'aroma'")) == ("Twelve.", 1)


@pytest.mark.parametrize(
    "data", [[{"type": "file", "name": "a.txt"}], [{"type": "fallback", "n": 1}], {"type": "lamp", "value": 12}, []]
)
def test_a_tools_own_data_is_no_part(data):
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": STOCK}]}
    [step] = read_record([ASKED, call, {"role": "tool", "content": data}], LogFields()).trajectory.steps
    assert step.observation == (json.dumps(data) if data else "")


def test_a_folder_of_mini_swe_agent_with_whole_responses(experience):
    Path("runs").mkdir()
    for name, messages in (("good", RESPONSES), ("odd", [*RESPONSES, {"role": "narrator"}])):
        record = {"trajectory_format": "mini-swe-agent-1.1", "messages": messages, "info": {"submission": "diff"}}
        Path(f"runs/{name}.traj.json").write_text(json.dumps(record, indent=1))
    report = experience.trajectories.import_file("runs")
    [stored] = experience.trajectories.select()
    assert (stored.task.id, stored.steps[0].texts, stored.answer) == ("good", LOOKED_UP.texts, "diff")
    assert ["odd.traj.json" in rejection.reason for rejection in report.rejected] == [True]


REMINDED = [{**ASKED, "content": "<system-reminder>\nBe kind.\n</system-reminder>\nHow many?"}, replied(TWELVE)[1]]


@pytest.mark.parametrize(
    ("messages", "id_in_format_5"),
    [
        (FACTORY, "f99bebd91eb96c25"),
        (SERVER_TOOL, "357e45c8abfbbb9b"),
        (COMPACTED, "d572058187ce8550"),
        (REMINDED, "ddbbbdf260a95af4"),
    ],
)
def test_a_record_that_was_once_misread_is_not_imported_twice(experience, jsonl, messages, id_in_format_5):
    experience.trajectories.add({"expel_id": id_in_format_5, "task": "As it was read then.", "answer": "?"})
    log = jsonl("log.jsonl", [record := {"messages": messages, "feedback": "Fine."}])
    assert experience.trajectories.import_file(log).duplicates == 1
    assert experience.trajectories.add(record).id == id_in_format_5
    experience.trajectories.delete(id_in_format_5)
    assert experience.trajectories.import_file(log).deleted == 1
