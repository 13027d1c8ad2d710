"""Each class's result, and macro F1. The agents are scripted."""

import random
import re
from pathlib import Path

import pytest
from support.loopback import text_of

from expel import InputError
from expel.evidence import macro_f1

FRAUD = "<b>fraud</b>"
PAYMENTS = [{"id": f"t{n}", "instruction": f"Payment {n}.", "expected": FRAUD if n < 5 else "fine"} for n in range(100)]


def teller(task, guidance):
    """Without guidance it finds all fraud, and has 20 false alarms."""
    return FRAUD if int(task.id[1:]) < 25 and not guidance.insights else "fine"


@pytest.fixture
def trusting(experience):
    experience.insights.add("Trust people.")
    return experience


@pytest.mark.slow
def test_a_lost_class_is_named_beside_the_verdict(trusting):
    result = trusting.evaluate(PAYMENTS, agent=teller)
    fraud, fine = result.classes
    assert (result.verdict, fraud.lost, fine.lost) == ("helps", True, False)
    assert f"lost 1 class: {FRAUD} (from 5 to 0 of 5 solved)" in result.conclusion()
    assert dict(fraud.arms["none"]) == pytest.approx(
        {"solved": 5, "total": 5, "precision": 0.2, "recall": 1, "f1": 1 / 3}
    )


@pytest.mark.slow
def test_macro_f1_weighs_the_classes_alike(trusting):
    result = trusting.evaluate(PAYMENTS, agent=teller, metric="macro-f1", repeats=2)
    before, after = (1 / 3 + 150 / 170) / 2, 190 / 195 / 2
    assert [arm.macro_f1 for arm in result.arms.values()] == pytest.approx([before, after])
    assert (result.difference, result.verdict != "helps") == (pytest.approx(after - before), True)


def test_a_class_that_falls_by_half_beyond_chance_is_lost_too(trusting):
    tasks = [{**task, "expected": "ABC"[n % 3]} for n, task in enumerate(PAYMENTS[:60])]

    def agent(task, guidance):
        n = int(task.id[1:])
        return "?" if guidance.insights and ((n % 3 == 0 and n > 5) or n == 1) else f"**{'abc'[n % 3]}**"

    assert [one.name for one in trusting.evaluate(tasks, agent=agent).classes if one.lost] == ["A"]


@pytest.mark.slow
def test_the_text_the_json_and_the_report_show_the_classes(cli, server, jsonl):
    cli("insights", "add", "Trust people.")
    server.script = lambda r: FRAUD if re.search(r"Payment [0-4]\.", t := text_of(r)) and "Trust" not in t else "fine"
    words = ["eval", jsonl("t.jsonl", PAYMENTS[:20]), "--model", "m", "--metric", "macro-f1"]
    assert re.search(rf"{FRAUD} +5/5, F1 1.00 +0/5, F1 0.00 +lost", cli(*words, "--report", "r.html"))
    page = Path("r.html").read_text(encoding="utf-8")
    assert ("&lt;b&gt;fraud" in page, FRAUD in page, "Macro F1" in page) == (True, False, True)
    result = cli(*words, "--reuse", "--json")
    assert ([one["lost"] for one in result["classes"]], result["calls"]) == ([True, False], 0)


@pytest.mark.slow
def test_folds_and_validation_take_macro_f1(experience):
    options = {"agent": teller, "insight_model": lambda _: "ADD: Trust people.", "metric": "macro-f1", "max_trials": 1}
    tasks = [{**task, "expected": FRAUD if n < 25 else "fine"} for n, task in enumerate(PAYMENTS)]
    result = experience.evaluate(tasks, folds=2, **options)
    assert result.verdict == "hurts"
    assert [fold.difference for fold in result.folds] == pytest.approx([result.difference] * 2, abs=0.05)
    assert experience.learn(tasks, validate=True, **options).validation.kept is False


def test_free_answers_have_no_classes_and_no_macro_f1(trusting, server):
    tasks = [{**task, "expected": f"{n}"} for n, task in enumerate(PAYMENTS[:9])]
    assert trusting.evaluate(tasks, agent=teller).classes == ()
    for measure, given in ((trusting.evaluate, tasks), (trusting.audit, PAYMENTS)):
        with pytest.raises(InputError, match="--metric"):
            measure(given, metric="macro-f1")
    assert server.requests == []


@pytest.mark.slow
def test_errors_leave_a_macro_f1_open(trusting):
    def agent(task, guidance):
        return teller(task, guidance) if guidance.insights or int(task.id[1:]) % 2 else 1 / 0

    tasks = [{**task, "expected": FRAUD if n < 25 else "fine"} for n, task in enumerate(PAYMENTS)]
    result = trusting.evaluate(tasks, agent=agent, metric="macro-f1")
    assert (result.difference < -0.5, result.verdict) == (True, "inconclusive")


def test_the_interval_of_macro_f1_agrees_with_its_verdict_and_holds_no_effect():
    draw, found = random.Random(0), []
    for _ in range(60):
        truth = draw.choices("abc", (16, 3, 1), k=60)
        before, after = ([[one if draw.random() < 0.7 else draw.choice(truth)] for one in truth] for _ in range(2))
        contrast = macro_f1.contrast(truth, before, after)
        assert (contrast.interval[0] <= 0 <= contrast.interval[1]) == (contrast.finding == "inconclusive")
        found.append(contrast.finding)
    assert found.count("inconclusive") >= 57
