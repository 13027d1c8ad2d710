"""After a policy or an evaluator changes: regrade, --redo, and the insights that rest on the old answers."""

from pathlib import Path

import pytest
from support.scripted import LESSON, depot, parcels

from expel import InputError

FLAG = ("rests on a withdrawn answer", "kept out of guidance until you confirm it")


@pytest.fixture
def learned(experience, server):
    server.script = depot
    experience.insights.add("Be brief with everyone.")
    assert experience.learn(parcels(3)).gather.solved == 3
    return experience


def flags(experience):
    return {insight.text: insight.flags for insight in experience.insights.overview() if insight.flags}


def test_regrade_withdraws_what_is_now_wrong_and_flags_its_insights(learned, cli):
    Path("policy.py").write_text("def check(task, attempt):\n    return attempt.answer == 'south'\n")
    words = ["trajectories", "regrade", "--store", "store", "--evaluator", "policy.py:check"]
    assert "Nothing was run" in cli(*words, "--dry-run")
    report = cli(*words, "--json")
    assert [report[name] for name in ("regraded", "changed", "withdrawn", "flagged")] == [6, 6, 3, ["i2"]]
    assert {example.answer for example in learned.recall("Where do hats go?").examples} == {"south"}
    assert (flags(learned), FLAG[0] in cli("insights", "list", "--store", "store")) == ({LESSON: FLAG}, True)
    assert cli(*words, "--json")["changed"] == 0
    learned.insights.upvote("i2")
    assert flags(learned) == {}


def test_a_success_that_is_recorded_again_as_a_failure_flags_its_insights(experience, server):
    experience.record("Where do lamps go?", "north", success=True)
    server.play(f"ADD: {LESSON}")
    experience.extract()
    experience.record("Where do lamps go?", "south", success=False)
    assert flags(experience) == {}
    experience.record("Where do lamps go?", "north", success=False)
    assert flags(experience) == {LESSON: FLAG}


def test_regrade_reads_the_stored_state_and_keeps_a_persons_reason(experience):
    for refund in (10, 90):
        experience.record(f"Refund {refund}.", {"answer": "Done.", "state": refund}, success=True, feedback="Quick.")
    assert experience.regrade(evaluator=lambda task, attempt: attempt.state <= 50).changed == 1
    assert [(t.success, t.verdict.feedback) for t in experience.trajectories] == [(True, "Quick."), (False, "")]


def test_redo_retires_the_old_examples_and_pays_once_however_often_it_is_stopped(learned, server):
    server.script = lambda request: "NONE" if "list of insights" in str(request) else "Action: Finish[east]"
    moved = [task | {"expected": "east"} for task in parcels(3)]
    server.requests.clear()
    assert any(learned.learn(moved, redo=True, max_calls=1).complete for _ in range(6))
    assert len(server.requests) == 3 + 1
    assert [example.answer for example in learned.recall("Where do hats go?", k=9).examples] == ["east"] * 3
    assert (flags(learned), learned.status().solved) == ({LESSON: FLAG}, 3)


def test_redo_asks_again_under_the_same_labels_and_flags_nothing_if_the_answers_stand(learned, server):
    server.requests.clear()
    assert learned.gather(parcels(3)).calls == 0
    report = learned.gather(parcels(3), redo=True)
    assert (report.calls, report.solved_by_trial[:2], flags(learned)) == (9, (0, 3), {})
    assert {example.trial for example in learned.recall("Where do hats go?").examples} == {3}


def test_redo_with_bad_settings_retires_nothing(learned):
    with pytest.raises(InputError):
        learned.gather(parcels(3), redo=True, agent="missing.py:agent")
    assert len(learned.recall("Where do hats go?").examples) == 3


def test_redo_keeps_the_labels_as_examples(experience, server):
    options = {"agent": lambda task, guidance: "south", "insight_model": lambda messages: "NONE", "learner": "verified"}
    for _ in range(2):
        assert experience.learn(parcels(2), redo=True, **options).complete
        assert [example.answer for example in experience.recall("Hats?").examples] == ["north"] * 2
