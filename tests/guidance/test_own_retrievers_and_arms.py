"""A user's retriever and arms choose the guidance, within the rules that hold for the built-in ones."""

import runpy
from pathlib import Path

import pytest
from support.files import ROOT
from support.scripted import parcels

from expel import Arm, Experience, InputError, Release, Task

ASKED = "Where does the parcel of books go?"
NEW = [{"id": "new", "instruction": "Where do the books go?", "expected": "north"}]
SOURCE = "class Last:\n    def __call__(self, task, successes):\n        return list(successes)[::-1]\n"


def last_first(task, successes):
    return list(successes)[::-1]


def tasks_in(guidance):
    return [example.task.id for example in guidance.examples]


def fill(experience, tasks):
    return [experience.record(Task(**task), "north", success=True) for task in tasks]


@pytest.fixture
def store():
    with Experience("store", k=2) as experience:
        fill(experience, parcels(4))
        yield experience


def shown(experience, tasks, **settings):
    seen = []
    result = experience.evaluate(tasks, agent=lambda _, told: seen.append(told) or "north", concurrency=1, **settings)
    assert result.complete
    return seen


def test_recall_evaluation_and_a_release_show_the_same_examples(store):
    [measured] = shown(store, NEW, arms="expel", retriever=last_first)
    store.release("v1", retriever=last_first)
    [of_release] = shown(store, NEW, arms="release@v1", retriever=last_first)
    served = store.recall(ASKED, retriever=last_first), Release("v1", retriever=last_first).recall(ASKED)
    assert [tasks_in(one) for one in (measured, of_release, *served)] == [["p3", "p2"]] * 4
    assert tasks_in(store.recall(ASKED))[0] == "p0"


def test_a_settings_file_names_a_class_beside_it(store, cli):
    Path("conf").mkdir()
    Path("conf/mine.py").write_text(SOURCE, encoding="utf-8")
    Path("conf/expel.toml").write_text('retriever = "mine.py:Last"', encoding="utf-8")
    output = cli("recall", ASKED, "--store", "store", "-k", 1, "--config", "conf/expel.toml")
    assert ("tyres" in output, "lamps" in output) == (True, False)


def test_nothing_withdrawn_foreign_failed_or_altered_is_served(store):
    first, second, *_ = store.trajectories.select(success=True)
    failure = store.record("Where does the piano go?", "south", success=False)
    with Experience("store", scope="other") as other:
        [foreign] = fill(other, parcels(1, start=6))
    store.trajectories.delete(first.id)
    altered = second.replace(attempt=second.attempt.replace(answer="south"))
    guidance = store.recall(ASKED, retriever=lambda *_: [first, foreign, failure, altered, second])
    assert [(one.task.id, one.answer) for one in guidance.examples] == [("p1", "north")]
    assert "skipped" in guidance.notes[0]


def test_an_example_is_masked_however_the_retriever_came_by_it(store):
    raw = store.record("Send the parcel to ada.quill@example.com.", "north", success=True)
    guidance = store.recall(ASKED, retriever=lambda *_: [raw])
    assert ("Send the parcel" in str(guidance), "ada.quill" in str(guidance)) == (True, False)


def test_a_test_task_reveals_neither_its_answer_nor_its_duplicate(store):
    stored, seen = store.trajectories.select(success=True), []

    def spy(task, successes):
        seen.append((task.expected, [one.task.id for one in successes]))
        return stored

    [guidance] = shown(store, [{"id": "p1", "instruction": ASKED, "expected": "north"}], arms="expel", retriever=spy)
    assert (seen, tasks_in(guidance)) == ([(None, ["p2", "p3"])], ["p2", "p3"])


def test_a_scope_ranks_its_own_examples_and_those_of_its_release(store):
    store.release("v1")
    with Experience("store", scope="one", release="v1", retriever=lambda _, successes: successes, k=2) as scope:
        fill(scope, parcels(1, start=6))
        assert tasks_in(scope.recall(ASKED)) == ["p6", "p0"]


def test_a_release_serves_only_with_the_retriever_that_it_was_made_with(store):
    store.release("own", retriever=last_first)
    store.release("plain")
    for path, retriever in (("own", None), ("own", lambda *_: []), ("plain", last_first)):
        with pytest.raises(InputError, match="made with the retriever"):
            Release(path, retriever=retriever).recall(ASKED)
    with pytest.raises(InputError, match="made with the retriever last_first"):
        shown(store, NEW, arms="none,release@own")
    with pytest.raises(InputError, match="made with the retriever last_first"):
        Experience(release="own")
    assert Release("plain").diff(Release("own")).settings == {"retriever": ("similar", "own:last_first")}


@pytest.mark.parametrize(
    ("retriever", "message"),
    [
        ("nearest", "Use similar, random"),
        (lambda task: [], r"function of \(task, successes\)"),
        (lambda *_: ["p0"], "must give trajectories"),
        (lambda *_: None, "failed"),
        (lambda *_: 1 / 0, "division by zero"),
    ],
)
def test_a_broken_retriever_stops_the_command(store, retriever, message):
    with pytest.raises(InputError, match=message):
        store.recall(ASKED, retriever=retriever)
    with pytest.raises(InputError, match=message):
        shown(store, NEW, retriever=retriever)


def test_own_arms_stand_beside_named_ones(store):
    store.insights.add("Look at the label.")
    arms = ["none", Arm(name="three", k=3, insights=False), Arm(name="last", retriever=last_first)]
    none, three, last = shown(store, NEW, arms=arms)
    assert (str(none), len(three.examples), three.insights) == ("", 3, ())
    assert (tasks_in(last), len(last.insights)) == (["p3", "p2"], 1)


@pytest.mark.parametrize("names", [["expel"], ["mine@2"], ["mine", "mine"]])
def test_an_own_arm_needs_a_name_of_its_own(store, names):
    with pytest.raises(InputError, match=r"name of its own|given twice"):
        shown(store, NEW, arms=[Arm(name=name, k=k) for k, name in enumerate(names)])


@pytest.mark.slow
def test_the_example_measures_and_releases_its_retriever(capsys):
    runpy.run_path(str(ROOT / "examples/own_retriever.py"))
    output = capsys.readouterr().out
    assert ("helps" in output, output.split()[-1]) == (True, "office")
