"""Partial credit for JSON answers."""

import json

import pytest

from expel import Attempt, InputError, Task
from expel.evaluators.fields import fields

INVOICE = {"vendor": "Acme", "total": 12.5, "paid": False, "items": ["nut", "bolt"], "due": None}


@pytest.mark.parametrize(
    ("reply", "score", "feedback"),
    [
        (INVOICE | {"vendor": "ACME"}, 1, ""),
        (f"Here it is:\n```json\n{json.dumps(INVOICE)}\n```", 1, ""),
        (INVOICE | {"total": 13}, 0.8, "Wrong: total."),
        (INVOICE | {"total": "12.5", "paid": 0, "items": ["bolt", "nut"]}, 0.4, "Wrong: total, paid, items."),
        (INVOICE | {"tax": 1}, 5 / 6, "Not asked for: tax."),
        ({"vendor": "Acme", "total": 12.5}, 0.4, "Missing: paid, items, due."),
        ({}, 0, "Missing: vendor, total, paid, items, due."),
        *[(reply, 0, "The answer is not a JSON object.") for reply in ("Acme", "[1]", "", '{"a":' * 5000)],
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_score_is_the_share_of_right_fields(reply, score, feedback):
    answer = reply if isinstance(reply, str) else json.dumps(reply)
    verdict = fields(Task(instruction="Read it.", expected=json.dumps(INVOICE)), Attempt(answer=answer))
    assert (verdict.success, verdict.score, verdict.feedback) == (score == 1, pytest.approx(score), feedback)


def test_a_nested_field_is_named_by_its_path_and_the_nearest_expected_answer_counts():
    task = Task(instruction="How much?", expected=['{"a": 1}', '{"app": {"name": "x", "version": "3.10"}}'])
    verdict = fields(task, Attempt(answer='{"app": {"name": "x", "version": "3.1"}}'))
    assert (verdict.score, verdict.feedback) == (0.5, "Wrong: app.version.")


def test_it_is_an_evaluator_by_name_with_a_pass_score(cli, server, jsonl):
    server.play(json.dumps(INVOICE | {"total": 13}))
    tasks = jsonl("t.jsonl", [{"question": "Read it.", "answer": INVOICE}])
    command = ["gather", tasks, "--model", "m", "--evaluator", "fields", "--max-trials", "1", "--json"]
    assert cli(*command)["solved"] == 0
    assert cli(*command, "--pass-score", "0.8")["solved"] == 1


def test_an_expected_answer_without_fields_is_refused(experience):
    with pytest.raises(InputError, match="has no JSON object"):
        experience.gather([{"question": "Who?", "answer": "Acme"}], evaluator="fields")
