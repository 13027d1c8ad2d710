import asyncio
import json

import pytest
from support.loopback import completion, error, text_of
from support.scripted import LESSON, NOTE, depot, parcels, role

from expel import Experience, Task


@pytest.fixture
def one_batch(experience):
    return experience.record("Where do lamps go?", "north", success=True)


def test_pairs_come_first_in_task_order_and_without_reflections(experience, server):
    server.script = depot
    experience.learn([*parcels(3), {"instruction": "Never solved?", "expected": "west"}])
    prompts = [text_of(request) for request in server.requests if role(request) == "writer"]
    goods = [[good for good in ("books", "lamps", "cheese") if good in prompt] for prompt in prompts]
    assert goods == [["books"], ["lamps"], ["cheese"], ["books", "lamps", "cheese"]]
    assert not any(NOTE in prompt or "Never solved" in prompt for prompt in prompts)
    assert [f"1. {LESSON}" in prompt for prompt in prompts] == [False, True, True, True]


def test_a_second_run_takes_only_new_batches(experience, server):
    server.script = depot
    assert experience.learn(parcels(2)).extract.batches == 3
    assert (experience.extract().batches, experience.extract().calls) == (0, 0)
    assert experience.learn(parcels(3)).extract.batches == 2
    assert experience.insights.get("i1").count == 6


def test_a_failure_waits_for_its_success(experience, server):
    server.play("NONE")
    experience.record("Where do lamps go?", "south", success=False, feedback="Wrong depot")
    assert experience.extract().batches == 0
    experience.record("Where do lamps go?", "north", success=True)
    assert experience.status().pending_batches == 2
    assert experience.extract().batches == 2
    assert "Wrong depot" in text_of(server.requests[0])


def test_every_operation_is_logged_with_its_trajectories(experience, server, one_batch):
    server.play("<think>ADD: A draft.</think>ADD: Go north.\nADD: (none)\nUPVOTE 7\nADD: go north")
    report = experience.extract()
    assert (report.applied, report.rejected, report.complete) == (1, 3, True)
    [revision] = experience.insights.history()
    assert (revision.model, revision.trajectories) == ("scripted", (one_batch.id,))
    assert [operation.rejected for operation in revision.operations] == [
        None,
        "the text is a placeholder",
        "no insight has this number or text",
        "the reply already says this",
    ]


UNUSABLE = [
    "",
    "null",
    '{"ops": [',
    "I cannot help.",
    "My insights:\n1. Go north.\nNo other changes.",
    "ADD 1: (none)",
    "ADD:",
    "<think>ADD: Hm",
    completion("ADD: Go no", "length"),
    completion(None, "length"),
]


@pytest.mark.parametrize("reply", UNUSABLE)
def test_an_unusable_reply_is_retried_then_left_pending(experience, server, one_batch, reply):
    server.play(reply)
    report = experience.extract()
    assert (report.batches, report.failed_batches, report.calls, report.insights) == (0, 1, 3, 0)
    assert not report.complete
    assert (experience.status().pending_batches, len(experience.status().problems)) == (1, 1)

    server.play(reply, "ADD: Go north.")
    report = experience.extract()
    assert (report.batches, report.calls, report.insights, report.complete) == (1, 2, 1, True)
    assert "could not be used" in text_of(server.requests[-1])


@pytest.mark.parametrize("reply", ["NONE", "**None.**", "No changes needed.", "The list already covers this."])
def test_declining_finishes_a_batch(experience, server, one_batch, reply):
    server.play(reply)
    assert (experience.extract().batches, experience.status().pending_batches) == (1, 0)


def test_a_refused_key_is_not_nothing_to_learn(experience, server, one_batch):
    server.play(error(401))
    assert "OPENAI_API_KEY" in experience.extract().stopped
    assert experience.status().pending_batches == 1


def test_a_persons_edit_survives_a_reply_written_meanwhile(experience, server, one_batch):
    experience.insights.apply("ADD: Old.\nADD: Other.")

    def slow_writer(request):
        with Experience("store") as curator:
            curator.insights.edit("i1", "Mine.")
            curator.insights.add("New.")
        return "EDIT 1: Theirs.\nUPVOTE 2\nADD: New."

    server.script = slow_writer
    assert experience.extract().rejected == 2
    assert {i.text: i.count for i in experience.insights} == {"Mine.": 3, "Other.": 3, "New.": 2}


def test_a_batch_that_another_learner_finished_does_not_vote_twice(experience, server, one_batch):
    experience.insights.add("Old.")

    def overtaken(request):
        with Experience("store", model=lambda messages: "UPVOTE 1") as rival:
            rival_report = asyncio.run(rival.aextract())
        return "UPVOTE 1" if rival_report.batches else "DOWNVOTE 1"

    server.script = overtaken
    assert experience.extract().complete
    assert experience.insights.get("i1").count == 3


def test_a_full_list_asks_for_pruning(experience, server, one_batch):
    experience.insights.apply("ADD: One.\nADD: Two.")
    server.play("ADD: Three.")
    assert experience.extract(insight_cap=2).insights == 3
    assert "The list is full" in text_of(server.requests[0])


def test_the_fill_in_writer_keeps_one_rule_for_each_choice(experience, server):
    for text, team in (("Charged twice", "billing"), ("Card refused", "billing"), ("Parcel lost", "shipping")):
        task = Task(instruction=text, choices=["billing", "shipping", "sales"])
        experience.record(task, "sales", success=False)
        experience.record(task, team, success=True)
    server.script = lambda request: request["messages"][-1]["content"].split('"')[1].lower() + ". And so on"
    assert experience.extract(writer="fill-in").complete
    assert [(insight.text, insight.count) for insight in experience.insights] == [
        ("billing: charged twice, card refused", 4),
        ("shipping: parcel lost", 3),
    ]


@pytest.mark.parametrize("when", ["If A parcel is fragile,", "A parcel is fragile, send it north."])
def test_the_reply_is_held_to_a_schema_and_read_from_json(experience, server, when):
    experience.insights.add("Weigh it first.")
    experience.record("Where do lamps go?", "north", success=True)
    added = {"operation": "ADD", "when": when, "then": "Send it north."}
    server.play(json.dumps({"operations": [added, {"operation": "UPVOTE 1"}]}))
    assert experience.extract().applied == 2
    assert [insight.text for insight in experience.insights] == [
        "Weigh it first.",
        "When a parcel is fragile, send it north.",
    ]
    assert "DOWNVOTE 1" in json.dumps(server.requests[0]["response_format"])


@pytest.mark.parametrize(
    "reply", ['{"operations": [3]}', '{"operations": null}', '{"ops": []}', '{"operations": [{"operation": "ADD"}]}']
)
def test_json_of_another_shape_is_never_taken_for_nothing_to_learn(experience, server, reply):
    experience.record("Where do lamps go?", "north", success=True)
    server.play(reply)
    assert not experience.extract().complete
    server.play('{"operations": []}')
    assert experience.extract().complete


@pytest.mark.parametrize("text", ["SHIPPING", "technical", "card arrival", "**billing**", "When the parcel is late,"])
def test_a_label_or_a_fragment_is_no_insight_and_the_report_says_so(experience, server, text):
    experience.record(Task(instruction="Late?", choices=["card_arrival", "other"]), "card_arrival", success=True)
    server.play(f"ADD: {text}")
    report = experience.extract()
    assert not list(experience.insights)
    assert "Most operations were rejected, most often because the text is a bare label" in str(report)


@pytest.mark.parametrize("takes_steps", [False, True])
@pytest.mark.parametrize("label_passes", [False, True])
def test_with_labels_every_unsolved_task_reaches_the_writer_once(experience, server, takes_steps, label_passes):
    def evaluator(task, attempt):
        return label_passes and attempt.answer == task.expected

    tasks = [{"instruction": f"Count the {good}.", "expected": f"many {good}"} for good in ("ropes", "lamps", "nails")]
    agent = (lambda task, guidance, tools: "few") if takes_steps else (lambda task, guidance: "few")
    server.script = lambda request: "NONE"
    given = {"agent": agent, "evaluator": evaluator, "labels": True, "max_trials": 2, "strategy": "none"}
    assert experience.learn(tasks, **given, tools=[str.upper] if takes_steps else None).complete
    prompts = "\n".join(map(text_of, server.requests))
    assert all(f"The right answer: {task['expected']}" in prompts for task in tasks)
    assert experience.extract(labels=True).batches == 0
