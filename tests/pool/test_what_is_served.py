"""The one rule for what may be served, by every way in and out. The agents and writers are scripted."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.files import FIXTURES

from expel import Experience, InputError, Release, StaleError

ADA = "Close the account of Ada Quill, please."
REFUNDS = "Who takes refunds?"
OTHER = {"instruction": "Who takes parcels?", "expected": "billing"}
LESSON = "Send all questions about money to the same team."


def billing(task, guidance):
    return "Thought: It is about money.\nAction: Finish[billing]"


def writer(messages):
    return f"ADD: {LESSON}"


def no_billing(task, attempt):
    return attempt.answer != "billing"


def chat(*turns):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]


@pytest.fixture
def store(server):
    server.play(billing(None, None))
    with Experience("store", model="m", base_url=server.url, insight_model=writer, max_trials=1) as experience:
        yield experience


def served(store, text):
    """All that a prompt and a new release's file hold."""
    store.release("new.release", replace=True)
    assert str(Release("new.release").recall(text)) == str(store.recall(text))
    return str(store.recall(text)) + Path("new.release").read_bytes().decode("latin-1")


def answers(store, text=REFUNDS):
    return [example.answer for example in store.recall(text).examples if example.task.instruction == text]


WAYS_IN = {
    "learn": lambda store, jsonl: store.learn([{"instruction": ADA, "expected": "billing"}, OTHER]),
    "learn with labels": lambda store, jsonl: store.learn([{"instruction": ADA, "expected": "sales"}], labels=True),
    "the verified learner": lambda store, jsonl: store.learn([{"task": ADA, "answer": "sales"}], learner="verified"),
    "redo": lambda store, jsonl: store.gather([{"id": "new", "task": ADA, "answer": "billing"}, OTHER], redo=True),
    "record": lambda store, jsonl: store.record(ADA, "billing", success=True),
    "record in other words": lambda store, jsonl: store.record(ADA.upper().replace(",", ""), "Done.", success=True),
    "record and rate": lambda store, jsonl: store.feedback(store.record(ADA, "Closed.").id, success=True),
    "import": lambda store, jsonl: store.trajectories.import_file(
        jsonl("log.jsonl", [{"task_id": "t9", "messages": chat(ADA, "billing"), "success": True}])
    ),
    "a longer conversation": lambda store, jsonl: store.trajectories.add(
        {"messages": chat(ADA, "Are you sure?", "Yes.", "Closed."), "success": True}
    ),
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("withdraw", ["delete", "exclude"])
def test_a_withdrawn_task_stays_out_by_every_way_in(store, jsonl, withdraw, way):
    store.gather([{"instruction": ADA, "expected": "billing"}, OTHER])
    [ada] = store.trajectories.select(containing="Quill")
    assert "Quill" in served(store, "Close my account.")
    getattr(store.trajectories, withdraw)(ada.id)
    WAYS_IN[way](store, jsonl)
    assert "quill" not in served(store, "Close my account.").lower()
    assert answers(store, OTHER["instruction"]) == ["billing"]

    store.trajectories.include(ada.id[:8])
    store.record(ADA, "billing", success=True)
    assert "quill" in served(store, "Close my account.").lower()


def test_a_deleted_record_is_not_stored_again_and_its_task_is_not_paid_for(store, server, caplog):
    store.trajectories.delete(gone := store.record(ADA, "billing", success=True).id)
    assert store.record(ADA, "Billing.", success=True).retired == "excluded"
    with pytest.raises(StaleError):
        store.trajectories.add({"task": ADA, "answer": "billing", "success": False})
    assert store.learn([{"instruction": ADA, "expected": "billing"}]).complete
    assert (server.requests, store.status().tasks, caplog.text.count(f"include {gone[:8]}")) == ([], 0, 2)


@pytest.mark.parametrize(
    "later", [{"success": True}, {"reward": 1, "feedback": "Good."}, {"task_id": "7", "success": 1}]
)
def test_a_deleted_chat_stays_deleted_when_its_line_gains_a_verdict(store, jsonl, later):
    line = {"messages": chat(ADA, "Are you sure?", "Yes.", "Closed.")}
    store.trajectories.delete(store.trajectories.add(line).id)
    report = store.trajectories.import_file(jsonl("log.jsonl", [line | later]))
    assert (report.imported, report.deleted, store.status().trajectories) == (0, 1, 0)


@pytest.mark.slow
def test_withdrawing_covers_the_task_and_names_what_is_left(store, cli):
    first, second = (store.record(ADA, answer, success=True) for answer in ("Closed.", "It is closed now."))
    store.release("v1.release")
    assert "v1.release" in cli("trajectories", "exclude", second.id, "--store", "store")
    assert not store.recall(ADA).examples
    store.release("v2.release")
    said = cli("trajectories", "delete", second.id, "--store", "store")
    assert (first.id in said, "v1.release" in said, "v2.release" in said) == (True, True, False)


def test_conversations_with_one_task_id_are_excluded_together(store):
    def add(words):
        return store.trajectories.add({"task_id": "4", "messages": chat(words, "Why?", "So.", "Ok."), "success": True})

    first, _ = add("I am Ada Quill."), add("Ada Quill here.")
    store.trajectories.exclude(first.id)
    add("This is Ada Quill speaking.")
    assert "Quill" not in served(store, "Hello")


def test_deleting_by_date_spares_the_insights_and_a_task_with_newer_attempts(store):
    old = {"answer": "billing", "success": True, "created": "2020-01-01"}
    store.trajectories.add({"task": ADA} | old)
    store.trajectories.add({"task": REFUNDS} | old)
    store.extract()
    store.record(REFUNDS, "billing", success=True)
    assert len(store.trajectories.delete(before="2021-01-01").deleted) == 2
    assert store.record(REFUNDS, "billing", success=True).retired is None
    store.gather([{"instruction": ADA, "expected": "billing"}])
    assert (answers(store), "Quill" in (text := served(store, ADA)), LESSON in text) == (["billing"], False, True)


def test_a_withdrawn_fixed_example_is_not_shown_from_its_file(store, jsonl):
    fixed = jsonl("fixed.jsonl", [{"question": ADA, "answer": "billing"}])
    store.gather([OTHER], examples=fixed, examples_only=True)
    store.trajectories.delete(*(one.id for one in store.trajectories))
    store.gather([OTHER], examples=fixed, examples_only=True)
    store.release("v1.release", examples=fixed)
    assert "Quill" not in f"{store.recall(ADA, examples=fixed)} {Path('v1.release').read_bytes()}"


SUCCESSES = {
    "gathered": lambda store: store.gather([{"id": "r", "instruction": REFUNDS, "expected": "billing"}]),
    "a label": lambda store: store.learn([{"task": REFUNDS, "answer": "billing"}], labels=True, agent=lambda t, g: "?"),
    "recorded": lambda store: store.record(REFUNDS, "billing", success=True),
    "imported": lambda store: store.trajectories.add(
        {"task_id": "9", "task": REFUNDS, "answer": "billing", "reward": 1}
    ),
}


@pytest.mark.parametrize("way", SUCCESSES)
def test_a_recorded_failure_withdraws_the_answer_and_no_run_brings_it_back(store, way):
    SUCCESSES[way](store)
    assert answers(store) == ["billing"]
    store.record("who takes refunds", "Billing.", success=False)
    assert answers(store) == []
    store.gather([{"id": "r", "instruction": REFUNDS, "expected": "billing"}], redo=True)
    store.regrade(evaluator=lambda task, attempt: True)
    assert answers(store) == []
    store.record(REFUNDS, "billing", success=True)
    assert answers(store) == ["billing"]


def test_a_failure_that_worked_otherwise_does_not_withdraw_a_success_with_the_same_last_word(store):
    def work(action):
        return [{"action": action, "observation": "ok"}, {"action": "Finish[Done]"}]

    store.record(REFUNDS, work("refund[7]"), success=True)
    store.record(REFUNDS, work("cancel[7]"), success=False)
    assert answers(store) == ["Done"]


def test_a_corrected_verdict_withdraws_a_later_copy_of_that_answer(store):
    first, _ = (store.record(REFUNDS, "billing", success=True) for _ in range(2))
    store.feedback(first.id, success=False)
    assert answers(store) == []


@pytest.mark.parametrize("ids", [("a", "a"), ("a", "b")])
def test_the_newer_answer_by_date_is_shown_whichever_came_in_last(store, ids):
    for task_id, answer, date in zip(ids, ("payments", "billing"), ("2026-01-01", "2020-01-01"), strict=True):
        store.trajectories.add(
            {"task_id": task_id, "task": REFUNDS, "answer": answer, "success": True, "created": date}
        )
    assert answers(store) == ["payments"]


@pytest.mark.slow
def test_a_persons_verdict_outlasts_regrading_and_no_reason_is_erased(store, cli):
    store.gather([{"instruction": REFUNDS, "expected": "billing"}])
    [gathered] = store.trajectories
    store.feedback(gathered.id, success=False, feedback="That team has closed.")
    assert (store.regrade().kept, answers(store)) == (1, [])
    assert (store.regrade(overrule=True).changed, answers(store)) == (1, ["billing"])
    assert "That team has closed." in cli("trajectories", "show", gathered.id, "--store", "store")
    store.trajectories.export_file("all.jsonl")
    with Experience("copy") as copy:
        copy.trajectories.import_file("all.jsonl")
        assert list(copy.trajectories) == list(store.trajectories)


def test_a_plain_learn_asks_for_the_own_evaluator_that_the_store_was_told_to_use(store):
    tasks = [{"instruction": REFUNDS, "expected": "billing"}]
    store.learn(tasks)
    store.regrade(evaluator=no_billing)
    for plain in (lambda: store.learn(tasks), lambda: store.gather(tasks), store.regrade):
        with pytest.raises(InputError, match="no_billing"):
            plain()
    store.learn(tasks, evaluator=no_billing)
    assert answers(store) == []
    store.learn(tasks, evaluator="match")
    assert answers(store) == ["billing"]


def test_a_plain_learn_keeps_the_built_in_evaluator_and_its_options(store):
    tasks = [{"instruction": REFUNDS, "expected": "the billing team"}]
    store.gather(tasks)
    store.regrade(evaluator="f1", pass_score=0.5)
    store.learn(tasks)
    assert answers(store) == ["billing"]


WITHDRAWALS = {
    "delete": lambda store, one: store.trajectories.delete(one.id),
    "exclude": lambda store, one: store.trajectories.exclude(one.id),
    "feedback": lambda store, one: store.feedback(one.id, success=False),
    "record": lambda store, one: store.record(one.task.instruction, "billing", success=False),
    "import": lambda store, one: store.trajectories.add(
        {"task": one.task.instruction, "answer": "billing", "reward": 0}
    ),
    "regrade": lambda store, one: store.regrade(
        evaluator=lambda task, attempt: task.id != one.task.id and store.trajectories.select(task_id=task.id)[0].success
    ),
}


@pytest.mark.parametrize("way", WITHDRAWALS)
def test_an_insight_that_loses_all_its_sources_is_kept_out_until_a_person_confirms_it(store, way):
    store.learn([{"instruction": REFUNDS, "expected": "billing"}, OTHER])
    version, (first, second) = store.insights.version, store.trajectories
    WITHDRAWALS[way](store, first)
    assert (LESSON in served(store, "Hello"), len(store.insights.overview()[0].flags)) == (True, 1)
    WITHDRAWALS[way](store, second)
    store.insights.rollback(version)
    store.insights.export_file("AGENTS.md")
    assert LESSON not in served(store, "Hello") + Path("AGENTS.md").read_text(encoding="utf-8")
    seen = []
    store.evaluate(
        [{"task": "Hello", "answer": "x"}], agent=lambda t, g: seen.append(str(g)), arms=f"insights@{version}"
    )
    assert LESSON not in seen[0]
    store.insights.upvote("i1")
    assert LESSON in served(store, "Hello")


def test_including_a_task_again_brings_its_insight_back(store):
    store.learn([OTHER])
    [source] = store.trajectories
    store.trajectories.exclude(source.id)
    store.trajectories.include(source.id)
    assert (LESSON in served(store, "Hello"), store.insights.overview()[0].flags) == (True, ())


def test_the_writer_reads_neither_an_excluded_task_nor_personal_data(store):
    read = []
    store.trajectories.exclude(store.record(ADA, "Closed.", success=True).id)
    store.record("Write to bo@example.org.", "Sent.", success=True)
    store.extract(insight_model=lambda messages: read.append(str(messages)) or writer(messages))
    assert ("Quill" in read[0], "bo@example" in read[0], "[EMAIL]" in read[0]) == (False, False, True)


def test_a_recorded_example_shows_personal_data_masked_and_the_store_keeps_it(store):
    steps = [{"action": "find[bo@example.org]", "observation": "4111111111111111, +44 20 7946 0958"}]
    kept = store.record(
        "I am bo@example.org, card 4111 1111 1111 1111.", [*steps, {"action": "Finish[ok]"}], success=True
    )
    text = served(store, "My card")
    assert not [value for value in ("bo@example", "4111", "7946") if value in text]
    assert "4111 1111" in store.trajectories.get(kept.id).task.instruction


@pytest.mark.parametrize(
    ("task", "answer"),
    [("What is 2025550 times 1000 plus 143?", "2025550143"), ("Which parcel is late?", "1Z999AA10123456784")],
)
def test_masking_leaves_an_answer_that_is_a_number_or_an_identifier(store, task, answer):
    store.record(task, answer, success=True)
    assert answers(store, task) == [answer]


def test_training_tasks_are_shown_as_their_author_wrote_them(store):
    store.gather(
        [{"task": "Find the address: mail bo@example.org", "answer": "bo@example.org"}],
        agent=lambda t, g: t.instruction[23:],
    )
    assert store.recall("Find the address").examples[0].answer == "bo@example.org"


@pytest.mark.slow
def test_no_example_from_tau_bench_holds_an_email_address(store, data):
    store.trajectories.import_file(next(data.glob("tau-bench/*.json")))
    examples = store.trajectories.examples()
    assert ("@example.com" in json.dumps([one.transcript() for one in examples]), len(examples) > 3) == (False, True)


def test_a_store_of_format_5_opens_whole_and_under_the_rule(jsonl):
    Path("old").mkdir()
    with closing(sqlite3.connect("old/expel.db")) as db:
        db.executescript((FIXTURES / "format_5.sql").read_text(encoding="utf-8"))
    with Experience("old") as old:
        status = old.status()
        assert (status.trajectories, status.insights, status.unapproved, len(status.runs)) == (27, 3, 1, 5)
        assert [insight.suspended for insight in old.insights.overview()] == [False, False, True]
        line = {"task": "Erase the file of Cy Marsh.", "answer": "Erased.", "success": True}
        assert old.trajectories.import_file(jsonl("log.jsonl", [line])).deleted == 1
        assert old.regrade(evaluator=lambda task, attempt: True).kept == 2
        text = served(old, "Send the invoice, since I lost my card.")
        assert [word for word in ("Quill", "Reed", "bo@example", "[EMAIL]") if word in text] == ["[EMAIL]"]
        old.trajectories.approve(old.trajectories.select(unapproved=True)[0].id)
        assert "Reed" in served(old, "I lost my card.")


def test_deleting_one_answer_leaves_another_but_not_a_copy(store):
    _, wrong = (store.record(REFUNDS, answer, success=True) for answer in ("billing", "sales"))
    store.trajectories.delete(wrong.id)
    assert answers(store) == ["billing"]
    store.trajectories.delete(store.record(REFUNDS, "billing", success=True).id)
    assert answers(store) == []
