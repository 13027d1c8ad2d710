import json
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.loopback import text_of

from expel import Attempt, InputError, Step, Task, Verdict
from expel.evaluators.f1 import overlap
from expel.evaluators.number import last_number
from expel.messages.code import code_in, completed

STUB = 'def double(x):\n    """Twice x."""'


@pytest.fixture
def verdict(experience):
    """Of one attempt, through the trial loop."""

    def judged(attempt, expected, instruction="?", **settings):
        task = Task(id=str(experience.status().tasks), instruction=instruction, expected=expected)
        report = experience.gather([task], agent=lambda task, guidance: attempt, max_trials=1, **settings)
        assert report.complete, report
        return experience.trajectories.select(task_id=task.id)[0].verdict

    return judged


@pytest.mark.parametrize(
    ("answer", "expected", "score"),
    [
        ("The Indiana University", "indiana university.", 1),
        ("Indiana", "Indiana University", 2 / 3),
        ("red red red", "red blue", 0.4),
        ("yes it is", "yes", 0),
        ("no", "no way", 0),
        ("", "A", 0),
    ],
)
def test_f1(answer, expected, score):
    assert overlap(answer, expected) == pytest.approx(score)


@pytest.mark.parametrize(
    ("expected", "one_word_changed", "unrelated", "dressed"),
    [
        ("私は東京に住んでいます", "私は大阪に住んでいます", "猫が好きだ", "私は 東京に、住んでいます。"),
        ("我今天想去北京看朋友", "我今天想去上海看朋友", "这本书很贵", "我今天想去\u201c北京\u201d看朋友。"),
        ("ฉันชอบกินข้าวผัดมาก", "ฉันชอบกินต้มยำมาก", "รถไฟออกเวลาเจ็ดโมง", "ฉันชอบกิน ข้าวผัด มาก"),
        ("भारत की राजधानी दिल्ली है", "भारत की राजधानी मुंबई है", "मुझे चाय पसंद", "भारत की राजधानी दिल्ली है।"),
        ("عندي 42 كتابا جديدا", "عندي 43 كتابا جديدا", "الجو جميل", "عندي ٤٢ كتابا، جديدا"),
    ],
)
def test_f1_in_other_scripts_is_as_in_english(expected, one_word_changed, unrelated, dressed):
    assert 0.6 < overlap(one_word_changed, expected) < 0.9
    assert overlap(unrelated, expected) < 0.25
    assert overlap(dressed, expected) == 1


def test_f1_tells_words_of_the_same_characters_apart():
    assert overlap("社会", "会社") < 1
    assert overlap("不是", "是") == 0


def test_f1_passes_from_the_pass_score(verdict):
    assert not verdict("Indiana", "Indiana University", evaluator="f1").success
    assert verdict("Indiana", "Indiana University", evaluator="f1", pass_score=0.5).success


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3 boxes make $1,200.50.", "1200.5"),
        ("-$3", "-3"),
        ("x = \N{MINUS SIGN}.5", "-0.5"),
        ("pages 3-4", "4"),
        ("3/4 cup", "3/4"),
        (r"\boxed{\frac{1}{8}}", "1/8"),
        ("1e3", "1000"),
        ("1,2,3", "3"),
        ("12,3456", "3456"),
        ("25%", "25"),
        ("\u0661\u066c\u0662\u0660\u0660\u066b\u0665", "1200.5"),
        ("5/0", "0"),
        (r"\boxed{1{,}200} m^2", "1200"),
        ("\N{EN DASH}1 1/2", "-3/2"),
    ],
)
def test_the_last_number(text, value):
    assert last_number(text) == Fraction(value)


@given(st.text("0123456789.,-/e $x\u0663"), st.integers())
def test_any_text_is_read_and_a_final_number_is_found(text, value):
    last_number(text)
    assert last_number(f"{text} so {value:,}.") == value


def test_number(verdict):
    assert verdict("18.000000001", "18", evaluator="number").success
    assert not verdict("-1.5", "15", evaluator="number").success
    assert verdict("104", "100", evaluator="number", tolerance=0.05).success
    assert "no number" in verdict("many", "0", evaluator="number").feedback
    with pytest.raises(InputError, match="no number in its expected answer"):
        verdict("1", "few", evaluator="number")


@pytest.mark.parametrize(
    "answer",
    [
        "    return 2 * x",
        "return 2 * x",
        "y = 2 * x\n    return y",
        "y = 2 * x\nreturn y",
        "Sure:\n```python\ndef double(x):\n    return 2 * x\n```\nUse it so:\n```python\nprint(double(1 / 0))\n```",
        "```python\ndef double(x):\n    return 2 * x\n```\n```python\ndef test_it(): pass\n```",
        "```py\ndef double(x):\n    return 2 * x\n",
        "```python\ndef double(x):\n    return 2 * x\n```\nOnce more:\n```python\ndef double(x):\n    return",
        "def twice(x):\n    return 2 * x\ndouble = twice",
        "from __future__ import annotations\ndef double(x): return 2 * x",
        "def double(x): return 2 * x\nif __name__ == '__main__':\n    double(input())",
    ],
)
def test_code_passes_as_a_body_or_whole(verdict, answer):
    assert verdict(answer, "assert double(2) == 4", STUB, evaluator="tests", sandbox="subprocess").success


def test_a_function_with_another_name_is_told_so(verdict):
    failed = verdict(
        "def twice(x): return 2 * x", "assert double(2) == 4", STUB, evaluator="tests", sandbox="subprocess"
    )
    assert (failed.success, "NameError" in failed.feedback) == (False, True)


@given(st.lists(st.sampled_from(["```", "python", "\n", "def f(x):", "    ", "return", "(", "\0", "\\"])).map("".join))
def test_any_reply_gives_some_program(reply):
    assert code_in(reply).strip("\n") in reply
    assert isinstance(completed(STUB, reply), str)


@pytest.mark.slow
def test_feedback_never_quotes_a_hidden_test(verdict):
    settings = {"instruction": STUB, "evaluator": "tests", "sandbox": "subprocess"}
    for tests in (
        "assert double(21) == 42, 'want 42'",
        "import unittest\nunittest.TestCase().assertEqual(double(1), 42)",
    ):
        assert verdict("return 0", tests, **settings).feedback == "A hidden test failed (AssertionError)."
    assert (
        verdict("return int(x)", "assert double('lilac')", **settings).feedback == "A hidden test failed (ValueError)."
    )
    assert "No module named 'lost'" in verdict("import lost", "assert double(21) == 42", **settings).feedback


@pytest.mark.parametrize("tests", ["def check(f):\n    assert f(1)", "4", "assert True", "print(double(1) == 2)"])
def test_tests_that_cannot_fail_are_refused(verdict, tests):
    with pytest.raises(InputError, match="no Python in its expected answer that runs a test"):
        verdict("pass", tests, evaluator="tests", sandbox="subprocess")


def test_heuristics_read_any_agents_steps(verdict):
    look, wait = Step(action="look", observation="A wall."), Step(action="wait", observation="Time passes.")
    assert verdict(Attempt(answer="x", steps=[look] * 3), None, evaluator="heuristics").success
    assert "4 times in a row" in verdict(Attempt(answer="x", steps=[look] * 4), None, evaluator="heuristics").feedback
    assert "8 actions" in verdict(Attempt(answer="x", steps=[look, wait] * 4), None, evaluator="heuristics").feedback
    assert "stopped before" in verdict(Attempt(steps=[look]), None, evaluator="heuristics").feedback


def test_a_reward_is_the_score_and_its_absence_an_error(verdict, experience):
    partial = verdict(Attempt(reward=0.75), None, evaluator="reward")
    assert (partial.success, partial.score) == (False, 0.75)
    assert experience.gather(["?"], agent=lambda task, guidance: "done", evaluator="reward").errors == 1


def test_evaluators_combine_and_stop_once_the_verdict_is_known(verdict, server):
    server.play("It means the same.\nVerdict: success")
    assert verdict("Paris", "paris", evaluator="exact|judge").success
    assert not verdict(Attempt(), "paris", evaluator="heuristics, exact|judge").success
    assert not server.requests
    assert verdict("The capital", "paris", evaluator="heuristics,exact|judge") == Verdict(
        success=True, judge="scripted"
    )

    def short(task, attempt):
        return Verdict(success=len(attempt.answer) < 9, feedback="Be brief.")

    both = verdict("Indiana Univ", "Indiana", evaluator=["f1", short], pass_score=0.5)
    assert (both.success, both.score, both.feedback) == (False, 0, "Be brief.")


def test_a_suite_finds_each_combined_function_beside_it(cli, server):
    Path("suite").mkdir()
    Path("suite/mine.py").write_text("def never(task, attempt): return False\ndef always(task, attempt): return True")
    Path("suite/s.toml").write_text('evaluator = "heuristics,mine.py:never|mine.py:always"\ntasks = ["a"]')
    assert cli("gather", "suite/s.toml", "--model", "m", "--json")["solved"] == 1


def test_check_judge_counts_both_kinds_of_error(cli, server, jsonl):
    known = [("good", True)] * 6 + [("bad", True)] * 2 + [("good", False)] + [("bad", False)] * 3 + [("odd", True)]
    rows = [{"question": f"Q{n}", "answer": a, "success": s, "gold": "lilac"} for n, (a, s) in enumerate(known)]
    words = {"Answer: good": "success", "Answer: bad": "failure", "Answer: odd": "unclear"}
    server.script = lambda request: "Verdict: " + next(words[key] for key in words if key in text_of(request))
    command = ["check-judge", jsonl("known.jsonl", [*rows, {"question": "Open", "answer": "good"}]), "--model", "m"]
    assert cli(*command, "--dry-run", "--json")["estimate"]["calls"] == 2 * 13
    result = cli(*command, "--blind", "--json")
    counts = [(result[name]["count"], result[name]["total"]) for name in ("agreed", "false_passes", "false_failures")]
    assert (counts, result["undecided"], len(result["disagreements"])) == ([(9, 12), (1, 4), (2, 8)], 1, 3)
    assert result["kappa"] == pytest.approx((9 / 12 - 76 / 144) / (1 - 76 / 144))
    assert result["false_passes"]["interval"] == pytest.approx([0.0063, 0.8059], abs=1e-4)
    assert "lilac" not in json.dumps(server.requests)
    assert "Failures that it passed: 1 of 4 (25%" in cli(*command, "--blind")
    assert len(server.requests) == 2 * 13  # A finished check that is run again measures again.
    assert cli("status", "--json")["trajectories"] == 0


def test_check_judge_does_not_take_a_judges_word_for_the_truth(experience, server):
    server.play("Verdict: success")
    experience.record("Waiting", "an answer")
    experience.judge()
    with pytest.raises(InputError, match="No trajectory has a verdict to compare with"):
        experience.check_judge()
    failed = experience.record("Checked", "an answer", success=False)
    assert [one.id for one in experience.check_judge().disagreements] == [failed.id]
    assert experience.trajectories.get(failed.id).success is False


def test_exact_match_as_the_judge_of_the_published_episodes(cli, conformance, jsonl):
    log = jsonl("episodes.jsonl", conformance("hotpotqa_episodes"))
    agreed = cli("check-judge", log, "--evaluator", "exact", "--json")["agreed"]
    assert (agreed["count"], agreed["total"]) == (277, 277)
