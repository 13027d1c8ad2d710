"""Replays what SmolLM3-3B wrote in each method, word for word and in order, so that the parsers meet real replies.

We chose exchanges that show a method's cycle or a habit of the model. They are no score.
"""

import json
import shutil

import pytest
from support.files import FIXTURES
from support.loopback import text_of

from expel import Task

REPLIES = json.loads((FIXTURES / "smollm3.json").read_text(encoding="utf-8"))


@pytest.fixture
def replay(server):
    """The method must ask for exactly the recorded replies."""
    queue = []
    server.script = lambda request: queue.pop(0)
    yield lambda method: queue.extend(REPLIES[method])
    assert not queue


def revised(experience, instruction, expected, **settings):
    task = Task(instruction=instruction, expected=expected)
    assert experience.gather([task], max_trials=1, revisions=1, **settings).complete
    [trial] = experience.trajectories
    return trial


def test_a_reflection_turns_a_failure_into_a_success(experience, replay, server):
    replay("reflexion")
    question = (
        "Did the founder of the Lysholm Works learn her craft from an older man?\n\nContext:\nMarit Oddvang "
        "(born 1888) founded the Lysholm Works. She learned her craft from the old master Jens Tveit (born 1893)."
    )
    assert experience.gather([Task(instruction=question, expected="no")], max_trials=2).solved_by_trial == (0, 1)
    assert "he was not older than her" in text_of(server.requests[-1])


def test_tests_in_an_unclosed_block_catch_a_fault_that_the_rewrite_repeats(experience, replay):
    replay("self-tests")
    stub, hidden = 'def initials(name: str) -> str:\n    """The initials."""', 'assert initials("jo-ann") == "J.A."'
    trial = revised(experience, stub, hidden, revise="self-tests", evaluator="tests", sandbox="subprocess")
    assert (trial.success, [draft.feedback.count("Failed:") for draft in trial.attempt.drafts]) == (False, [6, 6])


def test_self_refines_feedback_gets_a_missing_word_put_in(experience, replay):
    replay("self-refine")
    words = "pillow, fountain, storm, pocket, ladder, crow, kite, sock, cloud, suitcase, chair, tower"
    trial = revised(experience, words, "none", agent="write", revise="self-refine")
    assert ["fountain" in draft.answer for draft in trial.attempt.drafts] == [False, True]
    assert "Verdict" not in trial.attempt.drafts[0].feedback


def test_a_critique_corrects_an_answer_from_real_evidence_and_not_from_its_own(experience, replay, jsonl):
    replay("critic with search")
    pages = {
        "Marit Oddvang": "Marit Oddvang was a glassblower. She founded the Lysholm Works in 1921.",
        "Lysholm Works": "The Lysholm Works is a glass factory in the town of Ravnsund.",
    }
    corpus = jsonl("pages.jsonl", [{"title": title, "text": text} for title, text in pages.items()])
    question = "In which town is the factory that Marit Oddvang founded?"
    trial = revised(experience, question, "Ravnsund", revise="critic", critic_tool="search", corpus=corpus)
    first, second = trial.attempt.drafts
    assert (first.answer, second.answer, trial.success) == ("Odda", "Ravnsund", True)
    assert [text in first.feedback for text in ("town of Ravnsund", "located in Odda", "Search[")] == [
        True,
        False,
        False,
    ]


def test_a_critique_accepts_a_right_program(experience, replay):
    replay("critic with python")
    question = "Ida has 30 stamps, three times as many as Per. Per has 4 more than Liv. How many have all three?"
    settings = {"critic_tool": "python", "evaluator": "number", "sandbox": "subprocess"}
    trial = revised(experience, question, "46", revise="critic", **settings)
    assert (trial.success, len(trial.attempt.drafts)) == (True, 1)


def test_the_insight_writers_operation_applies(experience, replay):
    replay("expel")
    experience.record("When was the university founded at which Marit Oddvang studied?", "1811", success=True)
    assert experience.extract().applied == 1
    assert experience.insights.get("i1").text.startswith("When a task asks for the founding year of a university")


def test_voyager_uses_a_skill_again_and_the_world_overrules_its_critic(experience, replay):
    replay("voyager")
    report = experience.skills.voyager(world="textcraft", iterations=6)
    assert [(task.success, task.rounds) for task in report.tasks] == [(True, 1)] * 3 + [(True, 3)]
    assert experience.skills.get("craft_oak_plank").calls == ("gather_oak_log",)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_skillweavers_function_is_refused_twice_and_then_passes_its_test(experience, replay, server):
    replay("skillweaver")
    experience.skills.skillweaver(world="miniwob:login-user", iterations=2, alternate=True)
    refusals = [request["messages"][-1]["content"] for request in server.requests[2:4]]
    assert ["belongs to this one task" in refusals[0], "Annotate username" in refusals[1]] == [True, True]
    assert experience.skills.get("login").status == "verified"


def test_evoskill_takes_a_file_whose_front_matter_is_closed_too_late(experience, replay):
    replay("evoskill")
    tasks = [Task(instruction=f"What is the cost of capital of firm {name}?", expected="0.07") for name in "ABCDEFGHIJ"]
    report = experience.skills.evoskill(
        tasks, agent=lambda task, guidance: "0.07" if "WACC" in str(guidance) else "0.08", iterations=1
    )
    assert report.history[0].verdict == "improved"
    assert experience.skills.get("wacc").body.endswith("rounded to two decimal places.")
