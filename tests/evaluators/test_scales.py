"""A score on another scale is never taken for a success, by any way in."""

import json

import numpy as np
import pytest

from expel import Attempt, InputError, Task, Verdict


def rated(*marks):
    return [Task(instruction=f"Write poem {n}.", metadata={"mark": mark}) for n, mark in enumerate(marks)]


def poet(task, guidance):
    return Attempt(answer="Roses.", reward=task.metadata.get("mark"))


def stars(task, attempt):
    return task.metadata["mark"]


def successes(experience):
    return sorted(trial.score for trial in experience.trajectories.select(success=True))


ONCE = {"agent": poet, "max_trials": 1, "concurrency": 1}


@pytest.mark.parametrize("evaluator", [stars, "reward", ["heuristics", stars], [[lambda task, attempt: False, stars]]])
@pytest.mark.parametrize("concurrency", [1, 4])
def test_one_star_is_withdrawn_when_the_scale_shows_and_judged_again_with_a_pass_score(
    experience, evaluator, concurrency
):
    tasks, settings = rated(1, 1, 3, 5, 1), ONCE | {"evaluator": evaluator, "concurrency": concurrency}
    for _ in range(2):
        with pytest.raises(InputError, match=r"of [35], so its scale is not 0 to 1.*--pass-score"):
            experience.gather(tasks, **settings)
        assert (successes(experience), experience.recall("Write poem 0.").examples) == ([], ())
    assert experience.gather(tasks, **settings, pass_score=4).solved == 1
    assert experience.gather(tasks, **settings, pass_score=1).solved == 5


def test_an_earlier_runs_stars_are_withdrawn_but_no_one_elses_verdicts(experience):
    tasks = rated(1, 1, 80)
    experience.gather(tasks[:2], **ONCE, evaluator=stars)
    confirmed = experience.trajectories.select(task_id=tasks[0].id)[0]
    experience.feedback(confirmed.id, success=True, score=0.5)
    experience.record("Write a song.", "La.", success=True, score=0.6)
    experience.gather([Task(instruction="A flower?", expected="roses")], **ONCE, evaluator="match")
    with pytest.raises(InputError, match="score of 80"):
        experience.evaluate(tasks[2:], agent=poet, evaluator=stars)
    assert successes(experience) == [0.5, 0.6, 1]
    assert not experience.trajectories.select(task_id=tasks[1].id, success=True)


def test_recorded_work_waits_again_for_its_verdict(experience):
    for task in rated(1, 1, 5):
        experience.record(task, "Roses.")
    experience.judge(evaluator=stars, limit=1)
    with pytest.raises(InputError, match="--pass-score"):
        experience.judge(evaluator=stars, concurrency=1)
    assert len(experience.trajectories.select(waiting=True)) == 3
    report = experience.judge(evaluator=stars, pass_score=4)
    assert (report.succeeded, report.failed) == (1, 2)


def test_regrading_leaves_a_failure_failed(experience, jsonl):
    rows = [{"question": f"Q{mark}", "answer": "a", "success": False, "mark": mark} for mark in (1, 2)]
    experience.trajectories.import_file(jsonl("log.jsonl", rows))
    with pytest.raises(InputError, match="--pass-score"):
        experience.regrade(evaluator=stars, concurrency=1)
    assert [trial.success for trial in experience.trajectories.select()] == [False, False]


@pytest.mark.parametrize(
    ("result", "pass_score", "solved"),
    [
        *[(sum([0.1] * 10), None, 1), (0.1 + 0.2 + 0.7000000001, None, 1), (np.float32(0.99999994), None, 1)],
        *[(0.999, None, 0), (1, None, 1), (-1, None, 0), (0.7 + 0.1, 0.8, 1), (0.79, 0.8, 0), (np.int64(4), 4, 1)],
        *[(1, 4, 0), (True, 4, 1), (np.True_, 4, 1), (False, 0.5, 0), (Verdict(success=True), 4, 1)],
        (Verdict(success=True, score=80), None, 1),
        (Verdict(success=True, score=2), 4, 0),
        (Verdict(success=False, score=0.9), 0.8, 1),
    ],
)
def test_the_pass_score_holds_for_any_score(experience, caplog, result, pass_score, solved):
    report = experience.gather(["?"], **ONCE, evaluator=lambda task, attempt: result, pass_score=pass_score)
    assert (report.solved, report.errors, "pass_score has no effect" in caplog.text) == (solved, 0, False)


@pytest.mark.parametrize("result", [{"score": 1}, "5", None, float("nan"), float("inf")])
def test_what_is_no_score_is_an_error(experience, result):
    report = experience.gather(["?"], **ONCE, evaluator=lambda task, attempt: result)
    assert (report.solved, report.errors) == (0, 1)


@pytest.mark.parametrize(("evaluator", "expected", "answer"), [("set", ["a", "b"], "a"), ("near", "100", "101")])
def test_partial_credit_passes_from_the_pass_score(experience, evaluator, expected, answer):
    tasks, settings = [Task(instruction="?", expected=expected)], ONCE | {"agent": lambda task, guidance: answer}
    assert experience.gather(tasks, **settings, evaluator=evaluator).solved == 0
    assert experience.gather(tasks, **settings, evaluator=evaluator, pass_score=0.5).solved == 1
    with pytest.raises(InputError, match="at most 1"):
        experience.gather(tasks, **settings, evaluator=evaluator, pass_score=4)


def test_a_pass_score_that_is_meant_for_f1_lets_nothing_else_through(experience):
    tasks = [Task(instruction="A flower?", expected="red roses", metadata={"mark": 2})]
    veto = Verdict(success=False, score=0.9)
    assert experience.gather(tasks, **ONCE, evaluator=["f1", lambda task, attempt: veto], pass_score=0.5).solved == 0
    with pytest.raises(InputError, match="scale"):
        experience.gather(tasks, **ONCE, evaluator=["f1", stars], pass_score=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("field", "named"), [("reward", ()), ("success", ()), ("passed", ()), ("stars", ("--success-field", "stars"))]
)
def test_a_log_on_another_scale_is_refused_whole_until_it_has_a_pass_score(cli, jsonl, field, named):
    rows = [{"question": f"Q{n}", "answer": "a", field: mark} for n, mark in enumerate([1] * 250 + [3, 5])]
    command = ["trajectories", "import", jsonl("log.jsonl", rows), *named]
    assert "--pass-score" in cli(*command, status=2)
    assert cli(*command, "--pass-score", "4", "--json")["imported"] == 252
    assert cli("status", "--json")["successes"] == 1


def test_a_traces_score_of_one_is_no_pass_where_that_evaluation_goes_higher(experience, jsonl):
    def span(name, score):
        said = {
            f"gen_ai.{side}.messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
            for side, role, text in (("input", "user", "Well?"), ("output", "assistant", f"{name} {score}"))
        }
        events = [{"attributes": {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": score}}]
        return {"traceId": f"{name}{score}", "spanId": f"{name}{score}", "attributes": said, "events": events}

    experience.trajectories.import_file(jsonl("t.jsonl", [span("stars", 1), span("stars", 5), span("right", 1)]))
    assert {t.answer: t.success for t in experience.trajectories} == {"stars 1": None, "stars 5": None, "right 1": True}
