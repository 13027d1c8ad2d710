"""A changed model, agent, evaluator or label never gets the old one's results in silence."""

import re
import runpy
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from support.files import FIXTURES
from support.loopback import calling, text_of
from support.scripted import depot, parcels

from expel import Experience

KEY = "sk-" + "proj-" + "Zq7x" * 8


def say(*arguments, word):
    return word


def closure(word):
    return lambda *arguments: word


def configured(word):
    options = {"word": word}
    return lambda *arguments: options["word"]


class Speaker:
    def __init__(self, word):
        self.word, self.calls, self.heard = word, 0, []

    def __call__(self, *arguments):
        self.calls += 1
        self.heard.append(arguments)
        word = self.word
        return word.strip()

    def speak(self, *arguments):
        return self(*arguments)


@dataclass(slots=True)
class Settled:
    word: str

    def __call__(self, *arguments):
        return self.word


def by_pattern(word):
    pattern = re.compile(word)
    return lambda *arguments: pattern.pattern


MAKERS = [
    *(closure, configured, by_pattern, Speaker, Settled),
    lambda word: Speaker(word).speak,
    lambda word: partial(say, word=word),
    {"south": lambda *_: "south", "north": lambda *_: "north"}.get,
]


def served(experience, question="Where does the parcel of books go?"):
    return [example.answer for example in experience.recall(question).examples]


@pytest.mark.parametrize("make", MAKERS)
def test_another_model_function_is_asked(experience, make):
    reports = [experience.evaluate(parcels(3), arms="none", model=make(word)) for word in ("south", "north")]
    assert [(report.arms["none"].solved, report.calls) for report in reports] == [(0, 3), (3, 3)]


def test_the_model_behind_a_name_is_asked_again_by_all_that_measures(experience, server):
    experience.insights.add("Go on.")
    experience.record("Where?", "north", success=True)
    measured = []
    for reply in ("south", "north"):
        server.script = lambda request, reply=reply: reply
        measured.append(experience.evaluate(parcels(4), arms="none").arms["none"].solved)
        assert experience.audit(parcels(4), rollouts=8).calls == 8
        assert experience.evaluate(parcels(6), folds=2, learner="verified", insight_model=lambda _: "NONE").calls > 6
    assert measured == [0, 4]


@pytest.mark.parametrize("command", ["check_judge", "regrade"])
def test_a_finished_judging_asks_again_and_a_stopped_one_resumes(experience, server, command):
    for number in range(3):
        experience.record(f"Errand {number}.", "done", success=True)
    server.script = lambda request: "It is done.\nVerdict: success"
    judging = partial(getattr(experience, command), **({"overrule": True} if command == "regrade" else {}))
    assert [judging(max_calls=limit).calls for limit in (2, 9, 9)] == [2, 1, 3]


def test_verdicts_of_format_5_are_not_paid_for_again_until_the_evaluator_changes():
    Path("old").mkdir()
    with closing(sqlite3.connect("old/expel.db")) as db:
        db.executescript((FIXTURES / "format_5.sql").read_text(encoding="utf-8"))
    tasks, judged = [{"id": "p0", "instruction": "Where do the books go?", "expected": "north"}], []

    def check(task, attempt, *, policy):
        judged.append(policy)
        return False

    with Experience("old", agent=lambda *_: "south", max_trials=1) as old:
        for policy in ("as before", "as before", "new"):
            old.gather(tasks, evaluator=partial(check, policy=policy))
    assert judged == ["new"]


def from_a_file(word):
    Path(f"{word}").mkdir()
    Path(word, "bot.py").write_text(f"WORD = {word!r}\ndef word(): return WORD\ndef speak(*_): return word()\n")
    return runpy.run_path(f"{word}/bot.py")["speak"]


@pytest.mark.parametrize("make", [*MAKERS[-2:], from_a_file])
@pytest.mark.parametrize("role", ["model", "agent"])
def test_an_unfinished_run_does_not_keep_another_functions_attempts(experience, make, role):
    def evaluator(task, attempt):
        return 1 / (task.id != "p2") * (attempt.answer == "north")

    reports = [
        experience.evaluate(parcels(3), arms="none", evaluator=evaluator, **{role: make(w)}) for w in ("south", "north")
    ]
    assert [(report.complete, report.arms["none"].solved) for report in reports] == [(False, 0), (False, 2)]


def test_an_evaluator_is_another_once_its_helper_changes_but_not_the_rest_of_its_file(experience):
    source = """from pathlib import Path
def right(): return {!r}
def check(task, attempt):
    with Path("seen").open("a") as seen: seen.write("x")
    return attempt.answer == right()
OTHER = {}
"""
    judged = []
    for number, (word, other) in enumerate([("south", 1), ("south", 22), ("north", 22)]):
        Path(file := f"grader{number}.py").write_text(source.format(word, other))
        check = runpy.run_path(file)["check"]
        report = experience.gather(parcels(1), agent=lambda *_: "south", evaluator=check, max_trials=1)
        judged.append((len(Path("seen").read_text()), report.regraded))
    assert judged == [(1, 0), (1, 0), (2, 1)]


def test_counters_and_switches_do_not_make_another_function(experience):
    down, speaker = {"p2"}, Speaker("north")

    def agent(task, guidance):
        return speaker() if task.id not in down else 1 / 0

    assert not experience.evaluate(parcels(3), arms="none", agent=agent).complete
    down.clear()
    assert (experience.evaluate(parcels(3), arms="none", agent=agent).complete, speaker.calls) == (True, 3)


def test_an_object_that_is_told_another_name_is_another_model(experience):
    experience.evaluate(parcels(1), arms="none", model=(speaker := Speaker("south")))
    speaker.word = "north"
    assert experience.evaluate(parcels(1), arms="none", model=speaker).arms["none"].solved == 1


def test_a_mended_evaluator_withdraws_wrong_answers_and_redoes_their_tasks(experience, server):
    server.script = depot
    experience.learn(parcels(1), evaluator=lambda task, attempt: True)
    assert served(experience) == ["south"]
    stopped = experience.gather(parcels(1), max_trials=1, evaluator="match")
    assert (stopped.regraded, stopped.calls, served(experience)) == (1, 0, [])
    assert all(words in str(stopped) for words in ("The evaluator changed", "--max-trials", "Check i1"))
    again = experience.learn(parcels(1)).gather
    assert (again.regraded, again.solved, served(experience)) == (0, 1, ["north"])


@pytest.mark.parametrize("learner", ["paper", "verified"])
def test_a_corrected_label_withdraws_the_old_answer_and_so_does_changing_it_back(experience, server, learner):
    server.script = lambda request: "NONE" if "list of insights" in text_of(request) else "north"
    answers = []
    for label in ("north", "east", "north"):
        report = experience.learn([{**parcels(1)[0], "expected": label}], max_trials=1, learner=learner)
        answers.append(served(experience))
    assert answers == [["north"], ["east"] if learner == "verified" else [], ["north"]]
    assert "An expected answer changed" in str(report)


def test_a_label_in_the_metadata_counts_too_and_a_redacted_answer_is_named(experience, server):
    def gather(team):
        tasks = [{"question": question, "team": team} for question in ("Where?", "Which key?")]
        return experience.gather(tasks, max_trials=1, evaluator=lambda task, a: task.metadata["team"] in a.answer)

    server.script = lambda request: f"north {KEY}" if "Which key" in text_of(request) else "north"
    assert (gather("north").solved, (report := gather("east")).regraded) == (2, 1)
    assert "Redacted answers cannot be judged again" in report.notes[-1]


def test_a_persons_verdict_is_not_judged_again(experience, server):
    server.play("up north")
    experience.gather(parcels(1), max_trials=1)
    experience.feedback(next(iter(experience.trajectories)).id, success=True)
    assert (experience.gather(parcels(1), evaluator="exact").regraded, served(experience)) == (0, ["up north"])


def test_of_two_answers_to_one_question_the_newer_is_shown(experience):
    for answer in ("5432", "port 6543"):
        experience.record("Which port?", answer, success=True)
    assert served(experience, "Which port?") == ["port 6543"]


@pytest.mark.parametrize("answer", ["Reset your password: https://example.com/reset", f"Use {KEY}"])
def test_a_reused_run_gives_the_same_verdicts_at_no_cost(experience, server, answer):
    server.script = lambda request: answer if "right" in text_of(request) else answer.replace("Zq", "Aa") + "!"
    tasks = [{"question": question, "answer": answer} for question in ("right", "wrong")]
    reports = [experience.evaluate(tasks, arms=arms, reuse=True) for arms in ("none,insights", "none,insights", "none")]
    assert [(report.arms["none"].solved, report.calls) for report in reports] == [(1, 4), (1, 0), (1, 0)]
    other = experience.evaluate(tasks, arms="none", evaluator=lambda t, a: a.answer == answer, reuse=True)
    assert other.arms["none"].solved == 1


def test_a_resumed_attempt_never_acts_on_a_redacted_reply(experience, server):
    def log_in(key: str) -> str:
        """Logs in."""
        return "north" if key == KEY else "Refused."

    server.script = lambda r: r["messages"][-1]["content"] if r["messages"][2:] else calling(("log_in", {"key": KEY}))
    options = {"arms": "none", "agent": "tools", "tools": [log_in]}
    assert not experience.evaluate(parcels(1), max_calls=1, **options).complete
    reports = [experience.evaluate(parcels(1), reuse=reuse, **options) for reuse in (False, True)]
    assert [(report.arms["none"].solved, report.calls) for report in reports] == [(1, 2), (1, 0)]
