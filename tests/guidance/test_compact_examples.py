"""An example shows what mattered, and a task that is unlike every solved one gets none."""

import json
import statistics

import pytest

from expel import Attempt, Experience, Release, Step, Task
from expel.core.records import Trajectory
from expel.core.text import estimate_tokens
from expel.messages.transcripts import compacted

TROUBLES = ["has not arrived", "was stolen", "is blocked", "has expired", "was declined", "is damaged"]
CARDS = [f"My {kind} card {trouble}." for kind in ("debit", "credit") for trouble in TROUBLES]
RELATED, UNRELATED = "The cash machine kept my card.", "Write a haiku about autumn."


def call(action, result, **fields):
    return Step(action=action, observation=result, kind="call", **fields)


def shown(*steps, tokens=333):
    attempt = Attempt(answer="Done.", steps=steps)
    return compacted(Trajectory(id="t", task=Task(instruction="Do it."), attempt=attempt, verdict=None), tokens)


def actions(*steps):
    return [step.action for step in shown(*steps).steps]


@pytest.fixture
def cards(experience):
    for text in CARDS:
        experience.record(text, "cards", success=True)
    return experience


@pytest.mark.parametrize(
    "result",
    [
        "Error: the amount does not add up",
        "ValueError: bad date",
        "Error 503",
        '{"error": "no such order"}',
        '{"id": 4, "ok": false}',
        "{'status': 'failed'}",
        '{"status": 404, "message": "Not Found"}',
        "Traceback (most recent call last):\n  File x",
        "Nothing happens.",
        "Could not find enough planks.",
        "No results found.",
        "Order 17 not found.",
        "bash: rg: command not found",
        "[]",
        '{"results": []}',
    ],
)
def test_an_action_that_led_nowhere_goes_unless_it_is_the_last(result):
    assert actions(call("try", result), call("pay", "Paid."), call("check", result)) == ["pay", "check"]


@pytest.mark.parametrize(
    "result",
    [
        "",
        "0 errors, 12 passed",
        "No errors found.",
        "Error rates fell in May.",
        '{"error": null, "rows": 3}',
        '[{"id": 4, "status": "failed"}]',
        "12:01 started\n12:02 ERROR: disk full",
        "The ticket says that the parcel was not found at the depot.",
    ],
)
def test_an_action_whose_result_only_mentions_trouble_stays(result):
    assert actions(call("read", result), call("pay", "Paid.")) == ["read", "pay"]


def test_a_call_that_its_transcript_marks_as_failed_goes():
    assert actions(call("make", "Exit code 2", outcome="error"), call("make all", "Built.")) == ["make all"]


def test_an_error_stays_if_another_tool_acts_on_what_it_found():
    log = call("read_log[]", "ERROR: disk full on /var; try free_disk")
    assert actions(log, call("free_disk[/var]", "ok")) == ["read_log[]", "free_disk[/var]"]
    assert actions(log, call("free_disk[/tmp]", "ok")) == ["free_disk[/tmp]"]
    assert actions(log, call("read_log[/var]", "ok")) == ["read_log[/var]"]
    assert actions(log, call("think[The disk is full.]", "")) == ["think[The disk is full.]"]


@pytest.mark.parametrize("receipt", ["", "ok", '{"status": "ok", "message": "The item was added."}'])
def test_a_call_that_is_repeated_for_its_effect_stays(receipt):
    calls = ["edit[a]", "add[]", "commit[a]", "edit[b]", "add[]", "commit[b]"]
    assert actions(*(call(one, receipt) for one in calls)) == calls


def test_a_repeated_call_goes_but_a_return_to_a_place_stays():
    seen = "At a, you see " + "a desk, " * 10
    texts = [("a", seen), ("b", "At b."), ("a", seen), ("a", "Changed.")]
    assert actions(*(call(*pair) for pair in texts)) == ["a", "b", "a"]
    assert actions(*(Step(action=action, observation=result) for action, result in texts)) == ["a", "b", "a", "a"]
    [step] = shown(*[Step(action="chop", observation="Got 1 log.")] * 3).steps
    assert step.observation == "Got 1 log. [Done 3 times.]"


def test_results_are_cut_and_the_calls_the_users_words_and_the_answer_stay():
    rows = " ".join(f"Row {n} is in stock." for n in range(300))
    asked = Step(action="Which one? " * 50, observation="The blue one.", kind="chat")
    text = shown(call("list[all]", rows), asked, call("order[blue]", rows + " Ordered.")).transcript()
    assert all(part in text for part in ("list[all]", "User: The blue one.", "order[blue]", "Ordered.", "Done."))
    assert ("Which one?" in text, estimate_tokens(text) < 350) == (False, True)


def test_a_question_and_its_answer_stay_as_they_are(experience):
    attempt = Attempt(answer="Error: none. " * 150, steps=[Step(thought="Let me see. " * 150)])
    experience.record("Any errors?", attempt, success=True)
    assert experience.recall("Any faults?").examples[0].attempt == attempt


def test_long_calls_leave_room_for_fewer_examples(experience):
    for name in ("lexer", "parser", "printer"):
        attempt = Attempt(answer="Done.", steps=[call(f"write[{'x = 1; ' * 350}]", "Saved.")])
        experience.record(f"Write the {name}.", attempt, success=True)
    few, more = (experience.recall("Write a parser.", example_tokens=tokens) for tokens in (2000, 4000))
    assert ([one.task.instruction for one in few.examples], len(more.examples)) == (["Write the parser."], 3)
    assert (len(few.notes), more.notes) == (1, ())


def test_an_unrelated_task_gets_no_example_from_a_store_or_its_release(cards):
    cards.release("cards.release")
    for source in (cards, Release("cards.release")):
        assert [len(source.recall(text).examples) for text in (RELATED, UNRELATED)] == [3, 0]


def test_a_shared_identifier_makes_a_task_related(cards):
    cards.record("My card was charged twice, see PAY-2041.", "cards", success=True)
    assert "PAY-2041" in cards.recall(f"{UNRELATED} Call it PAY-2041.").examples[0].task.instruction


def test_who_asks_for_the_nearest_gets_them(cards):
    for retriever in ("always", "random", lambda task, successes: successes.nearest(task.instruction)):
        assert len(cards.recall(UNRELATED, retriever=retriever).examples) == 3


def test_tasks_that_are_known_to_be_of_one_kind_always_get_examples(cards, jsonl):
    assert len(cards.recall(Task(instruction=UNRELATED, choices=["cards", "other"])).examples) == 3
    fixed = jsonl("fixed.jsonl", [{"instruction": "Hello.", "expected": "other"}])
    assert [one.answer for one in cards.recall(UNRELATED, examples=fixed).examples] == ["cards"] * 3


@pytest.mark.slow
def test_the_guidance_on_tau_bench_is_short_and_only_for_its_own_topic(cli, data):
    log = data / "tau-bench" / "gpt-4o-airline-first20.json"
    cli("trajectories", "import", log)
    openings = [next(m["content"] for m in row["traj"] if m["role"] == "user") for row in json.loads(log.read_bytes())]
    with Experience("stores/default") as experience:
        given = [experience.recall(text) for text in openings]
        assert not experience.recall(UNRELATED).examples
    assert all(one.examples for one in given)
    assert statistics.median(estimate_tokens(str(one)) for one in given) <= 1000
