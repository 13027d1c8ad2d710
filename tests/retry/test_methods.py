"""Reflexion's strategies, Self-Refine, CRITIC and the programming loop, with scripted models: mechanics only."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expel import Attempt, Experience, InputError, Step, Task, Verdict
from expel.core.guidance import without_guidance
from expel.retry.self_refine import marks
from expel.retry.self_tests import assertions

QUESTION = Task(id="q", instruction="Which river flows through Basel?", expected="Rhine")
SUM = Task(id="s", instruction="What are three dozen?", expected="36")
CODE = Task(id="c", instruction='def double(x):\n    """Twice x."""', expected="assert double(50) == 100")
RIGHT, WRONG = "def double(x):\n    return 2 * x", "def double(x):\n    return x + 2"


def only_trial(experience, task, **settings):
    report = experience.gather([task], max_trials=1, sandbox="subprocess", **settings)
    assert report.complete, report
    return experience.trajectories.select(task_id=task.id)[0]


def finishing(*answers):
    return [f"Thought: Guess {number}.\nAction: Finish[{answer}]" for number, answer in enumerate(answers)]


@pytest.mark.parametrize(
    ("strategy", "told"),
    [
        ("none", []),
        ("last-attempt", ["Guess 1"]),
        ("reflection", ["Note 0", "Note 1"]),
        ("both", ["Guess 1", "Note 1"]),
    ],
)
@pytest.mark.parametrize("agent", ["cot", "react"])
def test_what_each_strategy_tells_the_third_trial(experience, cast, strategy, told, agent):
    prompts = cast(actor=finishing("Aare", "Inn", "Rhine"), reflector=["Note 0", "Note 1"])
    assert experience.gather([QUESTION], strategy=strategy, agent=agent).solved_by_trial == (0, 0, 1, 1)
    assert [text for text in ("Guess 0", "Guess 1", "Note 0", "Note 1") if text in prompts["actor"][2]] == told
    assert len(prompts["reflector"]) == 2 * ("Note 1" in told)
    assert "Rhine" not in str(prompts)


def test_an_own_agent_gets_its_last_attempt_abridged_and_without_the_answer(tmp_path):
    seen = []

    def agent(task, guidance):
        seen.append(guidance)
        pages = [Step(action=f"read[{size}]", observation="x" * size) for size in (9000, 40, 5000)]
        return Attempt(answer="Aare", steps=pages)

    with Experience(tmp_path) as experience:
        assert experience.gather([QUESTION], agent=agent, strategy="last-attempt", max_trials=2).complete
    [last] = seen[1].attempts
    assert ([len(step.observation) for step in last.steps], last.task.expected) == ([10, 40, 5000], None)
    assert "> Answer: Aare\n> Feedback: The answer is wrong." in str(seen[1])
    assert without_guidance(f"{seen[1]}\n\nThe task") == "The task"


def test_keep_choices_offers_a_failed_choice_again(experience, cast):
    cast(actor=['{"answer": "Aare"}'])
    task = QUESTION.replace(choices=["Aare", "Rhine"])
    experience.gather([task], strategy="none", keep_choices=True)
    assert [trial.answer for trial in experience.trajectories] == ["Aare"] * 4


def test_the_reflector_gets_its_examples_and_the_actor_does_not(experience, cast, jsonl):
    rows = [
        {"question": "Solved one", "answer": "x"},
        {"question": "Failed one", "answer": "y", "reflection": "Mind it."},
    ]
    prompts = cast(actor=finishing("Aare", "Rhine"), reflector=["Note"])
    experience.gather([QUESTION], examples=jsonl("examples.jsonl", rows))
    assert ["Mind it." in text for text in (*prompts["actor"], *prompts["reflector"])] == [False, False, True]
    assert not experience.trajectories.select(containing='"Failed one"')


def test_given_context_reaches_the_actor_from_any_file(experience, cast, jsonl):
    prompts = cast(actor=finishing("Rhine"))
    rows = [{"question": "Which river?", "answer": "Rhine", "notes": "It reaches the North Sea."}]
    assert experience.gather(jsonl("tasks.jsonl", rows), context_column="notes").solved
    assert prompts["actor"][0].endswith("Which river?\n\nContext:\nIt reaches the North Sea.")


def test_self_refine_sees_all_earlier_rounds_and_stops_on_the_verdict_line(experience, cast):
    feedback = ["Not done: too small.\nVerdict: revise", "It is far from done.", "revise", "Good.\n**Verdict:** done"]
    prompts = cast(actor=finishing("Birs", "Aare", "Rhine"), feedback=feedback)
    trial = only_trial(experience, QUESTION, revise="self-refine")
    assert (trial.success, [draft.answer for draft in trial.attempt.drafts]) == (True, ["Birs", "Aare", "Rhine"])
    assert all(text in prompts["actor"][2] for text in ("Birs", "too small", "Aare", "far from done"))
    assert "Birs" not in prompts["feedback"][1]
    assert trial.usage.calls == 7


@pytest.mark.parametrize(
    ("said", "drafts"),
    [('{"answer": "done"}', 1), ("**Done.**", 1), ("Fine.\nVerdict: done", 1), ("Not done.", 2), ("", 2)],
)
def test_a_review_without_a_verdict_is_asked_for_one_once(experience, cast, server, said, drafts):
    prompts = cast(actor=finishing("Rhine"), feedback=["It names the right river.", said] * 2)
    estimate = experience.estimate("gather", [QUESTION], revise="self-refine", revisions=1, max_trials=1)
    trial = only_trial(experience, QUESTION, revise="self-refine", revisions=1)
    assert [draft.feedback for draft in trial.attempt.drafts] == ["It names the right river."] * drafts
    assert len(prompts["feedback"]) == 2 * drafts
    assert "['done', 'revise']" in str(server.requests[2]["response_format"])
    assert trial.usage.calls <= estimate.calls


def test_self_refine_is_scored_on_its_last_draft_not_on_a_right_one_before(experience, cast):
    prompts = cast(actor=finishing("Rhine", "Aare"), feedback=["Verdict: revise"])
    trial = only_trial(experience, QUESTION, revise="self-refine")
    assert (trial.success, trial.answer, len(prompts["actor"])) == (False, "Aare", 5)


def test_self_refine_with_aspects_keeps_the_best_draft(experience, cast):
    scores = [
        "Sound: 2/5\nFit: 2/5\nVerdict: revise",
        "1. **Sound** - easy, 5/5\n- fit: 4 out of 5\nVerdict: revise",
        "Sound: 9/5\nFit: 3/5\nVerdict: done",
    ]
    prompts = cast(actor=["RVR", "RIVER", "RHINOCEROS"], feedback=scores)
    trial = only_trial(experience, QUESTION, revise="self-refine", aspects="sound,fit")
    assert (trial.answer, [draft.score for draft in trial.attempt.drafts]) == ("RIVER", [0.4, 0.9, 0.3])
    assert "sound: <0 to 5>/5" in prompts["feedback"][0]


@given(st.text("Fit: 0123459./\n*"))
def test_marks_stay_on_the_scale(feedback):
    assert 0 <= marks("fit", feedback) <= 5


@pytest.mark.parametrize(("variant", "told"), [("generic", True), ("no-feedback", False)])
def test_self_refines_ablations_ask_for_no_feedback(experience, cast, variant, told):
    prompts = cast(actor=finishing("Aare"))
    only_trial(experience, QUESTION, revise=f"self-refine:{variant}", revisions=2)
    assert (list(prompts), len(prompts["actor"]), "Feedback:" in prompts["actor"][1]) == (["actor"], 3, told)


@pytest.mark.slow
def test_an_own_agent_revises_itself_and_the_rounds_feed_extraction(experience, cast):
    feedback = ["Think of a larger river.\nVerdict: revise", "Verdict: done"]
    prompts = cast(feedback=feedback, writer=["ADD: Prefer large rivers."])
    report = experience.learn(
        [QUESTION], revise="self-refine", agent=lambda task, guidance: "Rhine" if "larger" in str(guidance) else "Birs"
    )
    assert (report.gather.solved_by_trial[0], report.extract.applied) == (1, 1)
    assert "> Draft: Birs\n> Its own check: Think of a larger river." in prompts["writer"][0]
    assert "Birs" not in str(experience.recall("Which river flows through Bonn?"))
    experience.trajectories.export_file("log.jsonl")
    with Experience("copy") as copy:
        copy.trajectories.import_file("log.jsonl")
        assert list(copy.trajectories) == list(experience.trajectories)


def test_the_draft_arm_is_the_very_draft_that_gets_revised(cli, cast, jsonl):
    prompts = cast(actor=finishing("Aare", "Rhine"), feedback=["Verdict: revise", "Verdict: done"])
    command = ["eval", jsonl("tasks.jsonl", [QUESTION.model_dump()]), "--model", "m", "--arms", "draft,none"]
    result = cli(*command, "--revise", "self-refine", "--json")
    assert ([arm["solved"] for arm in result["arms"].values()], result["notes"]) == ([0, 1], [])
    assert len(prompts["actor"]) == 2
    assert "without its --revise" in cli(*command, status=2)


def test_a_stopped_revision_resumes_without_paying_again(experience, cast, server):
    cast(actor=finishing("Birs", "Aare", "Rhine"), feedback=["Verdict: revise"] * 2 + ["Verdict: done"])
    assert not experience.gather([QUESTION], revise="self-refine", max_calls=3).complete
    assert experience.gather([QUESTION], revise="self-refine").solved_by_trial[0] == 1
    assert len(server.requests) == 6


@pytest.fixture
def pages(jsonl):
    rows = [("Basel", "Basel lies on the Rhine. " + "It has many museums. " * 40), ("Birs", "The Birs ends at Basel.")]
    return jsonl("pages.jsonl", [{"title": title, "text": text} for title, text in rows])


def test_critic_searches_for_the_task_first_and_never_gets_a_result_twice(experience, cast, pages):
    critiques = [
        "Plausible.\nSearch[Basel]\nEvidence: made up",
        "I lack more. Search[Basel]",
        "It is not.\nVerdict: incorrect",
    ]
    prompts = cast(actor=finishing("Aare", "Rhine"), critic=[*critiques, "It holds. Verdict: correct"])
    trial = only_trial(experience, QUESTION, revise="critic", critic_tool="search", corpus=pages)
    evidence = [line for line in trial.attempt.drafts[0].feedback.splitlines() if line.startswith("Evidence")]
    assert [line[:16] for line in evidence] == ["Evidence: Basel:", "Evidence: Birs: ", "Evidence: Nothin"]
    assert "Basel lies on the Rhine" in prompts["critic"][0]
    assert trial.success
    assert "Basel lies on the Rhine" in prompts["actor"][1]


def test_critic_stops_after_seven_searches_and_once_the_answer_stays(experience, cast):
    Path("engine.py").write_text("def find(query): return [f'{n} ' + 'long ' * 200 for n in range(20)]")
    prompts = cast(actor=finishing("Birs", "Aare", "aare", "Aare."), critic=["Search[again]", "Search: again"])
    trial = only_trial(experience, QUESTION, revise="critic", critic_tool="search:engine.py:find", revisions=9)
    assert (len(trial.attempt.drafts), len(prompts["critic"])) == (4, 4 * 8)
    assert max(map(len, trial.attempt.drafts[0].feedback.splitlines())) < 420


def test_critic_reads_the_interpreter_and_keeps_the_latest_answer(experience, cast):
    programs = ["answer = 3 * dozen", "answer = 3 * 12", "```python\nanswer = (\n```"]
    prompts = cast(actor=programs, critic=["Verdict: correct", "Check it.\nVerdict: incorrect"])
    trial = only_trial(experience, SUM, revise="critic", critic_tool="python", evaluator="number", revisions=3)
    assert (trial.success, [draft.answer for draft in trial.attempt.drafts]) == (True, [None, "36", None, None])
    assert "NameError" in prompts["critic"][0]
    assert "answer = 3 * 12" in prompts["actor"][3]
    assert "SyntaxError" not in prompts["actor"][3]


def test_critic_without_its_tool_shows_nobody_the_result(experience, cast):
    prompts = cast(actor=["answer = 5 * 7", "answer = 3 * 12"], critic=["Verdict: incorrect", "Verdict: correct"])
    assert only_trial(experience, SUM, revise="critic:no-tool", critic_tool="python").success
    assert "5 * 7" in prompts["critic"][0]
    assert "35" not in str(prompts)


def test_critic_with_a_text_tool(experience, cast):
    prompts = cast(actor=finishing("Aare", "Rhine"), critic=["Verdict: incorrect", "Verdict: correct"])
    assert only_trial(experience, QUESTION, revise="critic", critic_tool=lambda text: f"{len(text)} letters").success
    assert ["4 letters" in prompts[name][n] for name, n in (("critic", 0), ("actor", 1))] == [True, True]


def test_critic_with_a_classifier_keeps_a_rewrite_only_if_it_scores_better(experience, cast):
    rudeness = {"Rude": 0.6, "Ruder": 0.9, "Curt": 0.3, "Rhine": 0.05}

    def classify(text):
        return Verdict(success=rudeness[text] < 0.1, score=1 - rudeness[text], feedback=f"insult: {rudeness[text]}")

    prompts = cast(actor=list(rudeness))
    assert only_trial(experience, QUESTION, agent="write", revise="critic", critic_tool=classify).success
    assert ("insult: 0.6" in prompts["actor"][2], "Ruder" in prompts["actor"][2]) == (True, False)
    assert list(prompts) == ["actor"]


def test_the_oracle_corrects_only_wrong_answers_and_is_labelled(experience, cast, pages):
    prompts = cast(actor=finishing("Aare", "Rhine"), critic=["Verdict: correct"])
    settings = {"revise": "critic:oracle", "critic_tool": "search", "corpus": pages}
    result = experience.evaluate([QUESTION], arms="none", **settings)
    assert (result.arms["none"].solved, len(prompts["critic"])) == (1, 1)
    assert "upper bound" in str(result)
    assert "upper bound" in str(experience.gather([QUESTION], **settings))


def test_critic_needs_its_tool(experience):
    with pytest.raises(InputError, match="--critic-tool"):
        experience.gather([QUESTION], revise="critic")
    with pytest.raises(InputError, match="--corpus"):
        experience.gather([QUESTION], revise="critic", critic_tool="search")


def test_the_programming_loop_uses_the_hidden_tests_once(experience, cast):
    tests = "```python\nassert double(2) == 4\nassert double(3) == 6\nassert double(\nassert True\n```"
    prompts = cast(tester=[tests], actor=[WRONG, WRONG, RIGHT], reflector=["Note 0", "Note 1"])
    judged = []

    def counted(task, attempt):
        judged.append(attempt.answer)
        return True

    trial = only_trial(experience, CODE, revise="self-tests", evaluator=[counted, "tests"])
    assert (trial.success, judged, len(prompts["tester"])) == (True, [RIGHT], 1)
    assert sorted(trial.attempt.drafts[0].feedback.splitlines()) == [
        "Failed: assert double(3) == 6  # AssertionError: got 5",
        "Passed: assert double(2) == 4",
    ]
    assert [text in prompts["actor"][2] for text in ("x + 2", "got 5", "Note 0", "Note 1")] == [True, True, False, True]
    assert "double(50)" not in str(prompts)


def test_passing_its_own_tests_is_no_success(experience, cast):
    prompts = cast(tester=["assert double(2) == 4"], actor=[WRONG])
    assert not only_trial(experience, CODE, revise="self-tests", evaluator="tests").success
    assert len(prompts["actor"]) == 1


def test_a_draft_that_fails_its_own_tests_is_still_scored(experience, cast):
    cast(tester=["assert double(2) == 5"], actor=[RIGHT])
    assert only_trial(experience, CODE, revise="self-tests", evaluator="tests", revisions=0).success


@pytest.mark.parametrize(
    ("revise", "tests", "calls"),
    [
        ("self-tests", "I cannot.", {"tester": 2, "actor": 3, "reflector": 2}),
        ("self-tests:no-tests", "", {"actor": 3, "reflector": 2}),
        ("self-tests:no-reflection", "assert double(2) == 5", {"tester": 1, "actor": 3}),
    ],
)
def test_no_valid_test_is_no_pass_and_the_two_ablations(experience, cast, revise, tests, calls):
    prompts = cast(tester=[tests], actor=[RIGHT], reflector=["Note"])
    estimate = experience.estimate("gather", [CODE], revise=revise, evaluator="tests", revisions=2, max_trials=1)
    only_trial(experience, CODE, revise=revise, evaluator="tests", revisions=2)
    assert {name: len(texts) for name, texts in prompts.items()} == calls
    assert 0 <= estimate.calls - sum(calls.values()) <= 1


def test_at_most_six_tests_are_kept(experience, cast):
    cast(tester=["\n".join(f"{n + 1}. `assert double({n}) == {2 * n}`" for n in range(9))], actor=[RIGHT])
    assert (
        only_trial(experience, CODE, revise="self-tests", evaluator="tests").attempt.drafts[0].feedback.count("Passed")
        == 6
    )


@given(st.lists(st.sampled_from(["assert ", "f(", ")", "\n", " == 1", "[", "]", "'", "`", "  ", ";"])).map("".join))
def test_only_assertions_that_compile_are_kept(reply):
    for test in assertions(reply):
        assert test.startswith("assert")
        compile(test, "test", "exec")
