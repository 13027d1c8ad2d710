from pathlib import Path

import pytest
from support.loopback import Server, calling, completion, error
from support.scripted import parcels


def healthy(request):
    if "tools" in request:
        return calling(("stock", {"item": "lamps"}))
    return '{"answer": "zebra"}' if "response_format" in request else "OK"


def not_ok(checkup):
    return {
        one.check: (one.status, one.message)
        for one in checkup.findings
        if one.status != "ok" and one.check != "sandbox"
    }


def test_a_sound_set_up_passes_in_five_calls_and_stores_nothing(cli, server, jsonl):
    server.script = healthy
    result = cli("doctor", jsonl("t.jsonl", parcels(3)), "--model", "m", "--sandbox", "subprocess", "--json")
    assert {finding["status"] for finding in result["findings"]} == {"ok"}
    assert (len(result["findings"]), len(server.requests), Path("stores").exists()) == (11, 5, False)
    assert "passes 3 expected answers" in " ".join(cli("doctor", "t.jsonl", "--model", "m").split())


def test_each_role_is_checked_on_its_own_server(experience, server, monkeypatch):
    server.script = healthy
    monkeypatch.setenv("TEACHER", "stale")
    with Server() as hosted:
        hosted.play(error(401))
        entry = {"teacher": {"base_url": hosted.url, "api_key_env": "TEACHER"}}
        checkup = experience.doctor(insight_model="teacher", models=entry)
    [(check, (status, message))] = not_ok(checkup).items()
    assert (checkup.ok, check, status, "check TEACHER" in message, len(hosted.requests)) == (
        False,
        "writer",
        "failed",
        True,
        1,
    )


def test_what_a_server_cannot_do_is_a_warning_unless_it_is_needed(experience, server):
    server.play(completion("Paris, and on and on.", usage={"prompt_tokens": 9, "completion_tokens": 200}))
    checkup = experience.doctor()
    assert checkup.ok
    advice = {check.partition(": ")[2]: message for check, (_, message) in not_ok(checkup).items()}
    assert ("response_format" in advice["constrained replies"], "--extra-body" in advice["reply limit"]) == (True, True)
    assert not_ok(experience.doctor(agent="tools"))["actor: tools"][0] == "failed"


@pytest.mark.parametrize(
    ("options", "check", "advice"),
    [
        ({"evaluator": lambda task, attempt: True}, "grader", "passes an empty answer to 2 tasks: p0, p1"),
        ({"evaluator": lambda task, attempt: 3}, "grader", "--pass-score"),
        ({"evaluator": lambda task, attempt: __import__("no_such_helper")}, "grader", "no_such_helper"),
        ({"evaluator": "number"}, "grader", "no number"),
        ({"expected_column": "gold"}, "tasks", "--expected-column"),
        ({"agent": "missing.py:agent"}, "agent", "Cannot load"),
    ],
)
def test_the_tasks_the_agent_and_the_grader(experience, server, options, check, advice):
    server.script = healthy
    [(found, (status, message))] = not_ok(experience.doctor(parcels(2), **options)).items()
    assert (found, status, advice in message) == (check, "failed", True)


@pytest.mark.parametrize(
    ("evaluator", "said"),
    [
        (lambda task, attempt: attempt.answer.startswith("```sql"), "did not pass it for 2 tasks: p0, p1"),
        (lambda task, attempt: bool(attempt.answer.split("```")[1]), "Given an empty answer, it raised IndexError"),
    ],
)
def test_a_label_need_not_be_a_valid_reply(experience, server, evaluator, said):
    server.script = healthy
    checkup = experience.doctor(parcels(2), evaluator=evaluator)
    status, message = not_ok(checkup)["grader"]
    assert (checkup.ok, status, "bare expected answer" in message, said in message) == (True, "warning", True, True)


def test_a_missing_model_and_a_damaged_store_fail_the_command(cli):
    Path("store").mkdir()
    Path("store/expel.db").write_text("Not a database." * 100)
    said = " ".join(cli("doctor", "--store", "store", status=3).split())
    assert ("Give --model" in said, "restore an export" in said) == (True, True)
