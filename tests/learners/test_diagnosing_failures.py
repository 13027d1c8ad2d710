import json
import re
from pathlib import Path

import pytest
from support.loopback import error, text_of

from expel import Experience
from expel.core.errors import NotFound

FIXES = {
    "shipped": "When an order has shipped, offer a return.",
    "currency": "Convert every price into euros before you add it.",
    "typo": "Read the postcode back to the customer.",
}


def failure(number, kind, padding=0):
    said = [
        {"role": "user", "content": f"Request {number}: {'so very long ' * padding}please help."},
        {"role": "assistant", "content": "Done."},
    ]
    return {"task_id": f"t{number}", "messages": said, "success": False, "feedback": f"trouble={kind}"}


def log(*, padding=0, **counts):
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    return [failure(number, kind, padding) for number, kind in enumerate(kinds)]


def kinds_in(request):
    return re.findall(r"trouble=(\w+)", text_of(request))


def is_check(request):
    return "You sort the failed attempts" in text_of(request)


def number_of(kind, request):
    found = kind in FIXES and re.search(rf"(?m)^(\d+)\. .*{FIXES[kind]}", text_of(request))
    return found[1] if found else "none"


def able(request):
    """It guesses that every cause explains the first failure alone."""
    kinds = kinds_in(request)
    if is_check(request):
        return "\n".join(f"Failure {n}: Saw {k}. Cause: {number_of(k, request)}" for n, k in enumerate(kinds, 1))
    trigger = {"shipped": {"result": ["has shipped"]}}
    causes = [{"cause": k, "failures": [1], "fix": FIXES[k], "trigger": trigger.get(k)} for k in FIXES if k in kinds]
    return json.dumps({"causes": causes[::-1]})


def in_operation_lines(request):
    return "\n".join(f"ADD: {fix}" for kind, fix in FIXES.items() if kind in kinds_in(request)) or "NONE"


def small(request):
    if is_check(request):
        return number_of(kinds_in(request)[0], request) if len(kinds_in(request)) == 1 else "They all failed."
    return in_operation_lines(request) if len(kinds_in(request)) <= 4 else "What a lot of failures."


def counts(report):
    return [(cause["insight"], cause["count"]) for cause in report["causes"]]


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path("store").rglob("*") if path.is_file())


@pytest.mark.parametrize(("writer", "padding"), [(able, 0), (able, 400), (in_operation_lines, 0), (small, 0)])
def test_counts_come_from_checking_each_failure_and_only_recurring_causes_count(cli, server, jsonl, writer, padding):
    server.script = writer
    words = ["diagnose", jsonl("log.jsonl", log(shipped=25, currency=12, typo=1, odd=2, padding=padding))]
    bound = cli(*words, "--model", "scripted", "--dry-run", "--json")["estimate"]
    assert not server.requests
    report = cli(*words, "--model", "scripted", "--json")
    assert counts(report) == [(FIXES["shipped"], 25), (FIXES["currency"], 12)]
    assert (report["failures"], report["explained"], len(report["unexplained"])) == (40, 37, 3)
    assert {one["task_id"] for one in report["causes"][1]["findings"]} == {f"t{n}" for n in range(25, 37)}
    assert report["calls"] <= bound["calls"]
    assert report["usage"]["prompt_tokens"] <= bound["prompt_tokens"]


def test_a_log_is_stored_only_as_far_as_applied_fixes_need_it(experience, server, jsonl):
    server.script, path = able, jsonl("log.jsonl", log(shipped=3, odd=2))
    assert "1. shipped (3 failures in 3 tasks)" in str(experience.diagnose(path))
    assert b"please help" not in stored_bytes()
    report = experience.diagnose(path, apply=True)
    assert report.calls == 0
    assert {one.id for one in experience.trajectories} == {*report.causes[0].trajectories}
    [change] = experience._log.state().waiting
    assert (report.held, change.operation.trigger.result) == (1, ("has shipped",))
    assert {*change.trajectories} == {*report.causes[0].trajectories}
    assert not experience.recall("A task").insights
    assert experience.diagnose(path, apply=True).held == 0


def test_a_limit_stops_it_and_the_next_call_pays_only_for_the_rest(cli, server, jsonl):
    server.script = able
    words = ["diagnose", jsonl("log.jsonl", log(shipped=20, currency=16)), "--model", "scripted", "--apply", "--json"]
    first = cli(*words, "--max-calls", 2, status=3)
    assert (first["calls"], first["unchecked"], first["held"]) == (2, 24, None)
    second = cli(*words)
    assert (second["calls"], second["explained"], second["held"]) == (2, 36, 2)


@pytest.mark.parametrize("from_file", [False, True])
def test_withdrawn_failures_are_not_read_and_personal_data_is_masked(experience, server, jsonl, from_file):
    server.script, rows = able, log(shipped=4)
    rows[3]["messages"][0]["content"] = "Write to maria.keller@gmail.com about it."
    experience.trajectories.import_file(path := jsonl("log.jsonl", rows))
    ids = {one.task.id: one.id for one in experience.trajectories}
    experience.trajectories.exclude(ids["t0"])
    experience.trajectories.delete(ids["t1"])
    report = experience.diagnose(path if from_file else None)
    assert {*report.causes[0].trajectories} == {ids["t2"], ids["t3"]}
    assert not re.search("Request [01]|maria.keller", "".join(map(text_of, server.requests)))


def test_the_last_diagnosis_is_kept_until_a_trajectory_that_it_read_is_deleted(experience, server, jsonl):
    server.script = lambda request: able(request).replace("Saw", "Quoting zanzibar,")
    experience.trajectories.import_file(jsonl("log.jsonl", log(shipped=3, currency=2)))
    report, serving = experience.diagnose(), experience._serving
    run = serving.last_diagnosis()
    assert counts(run.report) == [(FIXES["shipped"], 3), (FIXES["currency"], 2)]
    assert [operation.text for operation in serving.propose(run.id, 2).held] == [FIXES["currency"]]
    assert b"zanzibar" in stored_bytes()
    experience.trajectories.delete(report.causes[0].trajectories[0])
    assert b"zanzibar" not in stored_bytes()
    assert serving.last_diagnosis() is None
    with pytest.raises(NotFound):
        serving.propose(run.id, 1)


@pytest.mark.parametrize(("reply", "status"), [("Hello!", 3), ("NONE", 0), ('{"causes": []}', 0)])
def test_an_unusable_reply_is_not_taken_for_no_cause(cli, server, jsonl, reply, status):
    server.script = lambda request: reply
    report = cli("diagnose", jsonl("log.jsonl", log(shipped=5)), "--model", "scripted", "--json", status=status)
    assert (report["failures"], report["explained"], report["causes"]) == (5, 0, [])


def test_an_empty_store_needs_no_call(server):
    with Experience("store", model="scripted", base_url=server.url) as experience:
        assert "no failure" in str(experience.diagnose())
    assert not server.requests


def test_a_short_context_gets_shorter_prompts(experience, server, jsonl):
    too_long = error(400, "This model's maximum context length is 4096 tokens.", code="context_length_exceeded")
    server.script = lambda request: too_long if len(text_of(request)) > 16_000 else able(request)
    report = experience.diagnose(jsonl("log.jsonl", log(shipped=20, currency=10, padding=200)))
    assert (report.complete, [cause.count for cause in report.causes]) == (True, [20, 10])


def test_a_record_that_the_server_refuses_leaves_the_others_counted(experience, server, jsonl):
    def script(request):
        return error(400, "Refused.") if is_check(request) and "Request 3:" in text_of(request) else able(request)

    server.script = script
    report = experience.diagnose(jsonl("log.jsonl", log(shipped=8)))
    assert (report.complete, report.explained, report.unchecked, len(report.problems)) == (False, 7, 1, 1)
