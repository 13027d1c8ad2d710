"""ExpeL's variants, with scripted models: mechanics only."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.files import ROOT
from support.loopback import error, text_of
from support.scripted import LESSON, NOTE, depot, parcels, role

from expel import Experience, InputError, Task

EXAMPLE = {"question": "Where does the crate go?", "answer": "the yard"}


def prompts(server, who):
    return [text_of(request) for request in server.requests if role(request) == who]


@pytest.mark.parametrize("reads", [False, True])
def test_reflections_reach_extraction_only_on_request(experience, server, reads):
    server.script = depot
    experience.learn(parcels(1), extract_reflections=reads)
    assert (NOTE in prompts(server, "writer")[0]) == reads


def test_a_pool_of_the_fixed_examples_alone(experience, server, jsonl):
    server.script = depot
    with pytest.raises(InputError, match="needs --examples"):
        experience.learn(parcels(4), examples_only=True)
    result = experience.evaluate(parcels(4), folds=2, examples=jsonl("e.jsonl", [EXAMPLE]), examples_only=True)
    assert [fold.insights for fold in result.folds] == [(LESSON,)] * 2
    assert not [text for text in prompts(server, "writer") if "parcel of" in text or "crate" not in text]
    assert (len(prompts(server, "actor")), prompts(server, "reflector")) == (8, [])


@pytest.mark.parametrize("folds", [None, 2])
def test_insights_from_a_file_stand_in_for_the_learned_ones(experience, server, folds):
    server.script = depot
    experience.insights.add("A stored lesson.")
    Path("mine.md").write_text("- Go north.")
    result = experience.evaluate(parcels(6), arms="none,insights", insight_file="mine.md", folds=folds)
    assert (result.verdict, result.version, prompts(server, "writer")) == ("helps", None, [])
    assert "A stored lesson." not in str(server.requests)


def test_retries_at_test_time_keep_the_insights_and_examples(experience, server):
    experience.insights.add("Read the label.")
    experience.record("Where does the crate go?", "the yard", success=True)
    server.script = depot
    result = experience.evaluate(parcels(2), arms="expel", test_trials=3)
    assert (result.arms["expel"].solved, result.arms["expel"].solved_by_trial) == (0, (0, 2, 2))
    assert (result.arms["expel"].usage.calls, "by trial: 0, 2, 2" in str(result)) == (2, True)
    assert all("Read the label." in text and "the yard" in text for text in prompts(server, "actor"))


def test_shuffled_is_the_list_with_the_examples_of_random(experience, server):
    experience.insights.add("Read the label.")
    for task in parcels(8):
        experience.record(task["instruction"], "west", success=True)
    seen = []
    experience.evaluate(
        parcels(1, start=9), arms="random,shuffled", agent=lambda task, told: seen.append(told) or "x", concurrency=1
    )
    assert (seen[0].examples, len(seen[0].insights), len(seen[1].insights)) == (seen[1].examples, 0, 1)


def test_retrieval_by_thought_is_redone_each_step(experience, server):
    for task, thought in [("Bake bread", "The oven must be hot."), ("Mend the bicycle", "The tyre has a puncture.")]:
        experience.record(task, [{"thought": thought, "action": "Finish[done]"}], success=True)
    steps = ["Thought: My wheel is flat.\nAction: len[a]", "Thought: Preheat the stove.\nAction: len[b]", "Finish[x]"]
    server.play(*steps)
    task = Task(instruction="Bake a cake", expected="x")
    assert experience.evaluate([task], arms="thought", tools=[len], k=1).complete
    assert [request["messages"][1]["content"] for request in server.requests] == [
        "Bake bread",
        "Mend the bicycle",
        "Bake bread",
    ]
    with pytest.raises(InputError, match="needs the agent react"):
        experience.evaluate([task], arms="thought")


@pytest.mark.slow
def test_groups_bound_the_examples_and_are_dealt_evenly(experience, server, jsonl):
    tasks = [task | {"kind": "ab"[number < 4]} for number, task in enumerate(parcels(12))]
    fixed = jsonl("e.jsonl", [EXAMPLE | {"kind": "a"}, {"question": "And the sack?", "answer": "here", "kind": "b"}])
    shown = []

    def agent(task, guidance):
        shown.extend(example.task.metadata["kind"] == task.metadata["kind"] for example in guidance.examples)
        return "north"

    settings = {"agent": agent, "examples": fixed, "folds": 2, "arms": "none,random,retrieval"}
    result = experience.evaluate(tasks, group_by="kind", **settings)
    assert (len(shown), all(shown)) == (12 * 2 + 12 * 3 * 2, True)
    assert [len({"p0", "p1", "p2", "p3"} & set(fold.tasks)) for fold in result.folds] == [2, 2]
    with pytest.raises(InputError, match="No task has a field 'sort'"):
        experience.evaluate(tasks, group_by="sort", **settings)


@pytest.fixture
def source():
    with Experience("source") as source:
        source.insights.add("Search for one name at a time.")
        yield source


def test_transfer_rewrites_a_list_for_another_suite(cli, server, source):
    server.play("\n".join(f"ADD: Check the {part} first." for part in ("date", "place", "name", "count", "source")))
    command = [
        "insights",
        "transfer",
        "source",
        "--to",
        ROOT / "tasks/fever.toml",
        "--about",
        "Quizzes",
        "--model",
        "m",
    ]
    assert cli(*command, "--json")["applied"] == 5
    assert all(text in text_of(server.requests[0]) for text in ("one name at a time", "Quizzes", "REFUTES", "Baikal"))
    assert "0 added, 5 rejected" in cli(*command)
    assert (len(server.requests), len(cli("insights", "list", "--json")), len(source.insights)) == (1, 5, 1)
    cli(*command, "--without-examples", "--store", "other")
    assert "Baikal" not in text_of(server.requests[1])


@pytest.mark.parametrize(
    ("reply", "texts"),
    [
        ("Search each name.\nThen read on.", ["Search each name. Then read on."]),
        ("Here they are:\n1. Look up one name.\n2. Mind the dates.", ["Look up one name.", "Mind the dates."]),
        ("NONE", []),
    ],
)
def test_transfer_takes_a_paragraph_or_a_list(experience, server, reply, texts):
    Path("old.md").write_text("- Search for one name at a time.")
    server.play("ADD: <the insight>", "I am sorry, but I cannot help with that.", reply)
    assert experience.transfer("old.md", instructions="Check claims.").complete
    assert [insight.text for insight in experience.insights] == texts


def test_transfer_says_what_it_lacks(experience, server, source):
    Path("empty").mkdir()
    experience.insights.add("Mine.")
    for given, message in [("source", "Say what the new tasks are"), ("empty", "no insights"), ("store", "own store")]:
        with pytest.raises(InputError, match=message):
            experience.transfer(given)
    assert (server.requests, list(Path("empty").iterdir())) == ([], [])


@pytest.mark.slow
def test_the_reproduction_script_estimates_first_stops_at_its_limit_and_resumes(server, data):
    server.script = lambda request: {"writer": "ADD: Be brief.", "reflector": "Again."}.get(role(request), "Finish[no]")

    def reproduce(*options):
        words = [sys.executable, ROOT / "scripts/reproduce.py", "reflexion", "--only", "hotpotqa,webshop", *options]
        words += ["--model", "m", "--base-url", server.url, "--data", data, "--limit", "2", "--test-trials", "2"]
        return subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    asked = reproduce()
    assert (asked.returncode, "At most about" in asked.stderr, server.requests) == (2, True, [])
    assert (reproduce("--yes", "--max-calls", "6").returncode, len(server.requests)) == (3, 6)
    done = reproduce("--yes")
    assert "| HotpotQA, ReAct | first attempt | 50.0 | 1.3 to 98.7 |  | 2 | 26 gpt-3.5, 39 GPT-4 |" in done.stdout
    assert "WebShop. Not run: It needs your server" in done.stdout
    assert Path("stores/papers/reflexion.png").stat().st_size > 10_000
    assert len(server.requests) == 6 + int(done.stderr.split("Paid now: ")[1].split()[0]) == 17


@pytest.mark.slow
def test_the_reproduction_script_shows_the_folds_that_finished(server, data):
    batches = []

    def refuses_the_first_batch(request):
        if role(request) != "writer":
            return "Action: Finish[no]"
        batches.append(request["messages"][-1])
        return error(400, "Filtered.") if batches[-1] == batches[0] else "NONE"

    server.script = refuses_the_first_batch
    words = [sys.executable, ROOT / "scripts/reproduce.py", "expel", "--only", "hotpotqa", "--yes", "--model", "m"]
    words += ["--base-url", server.url, "--data", data, "--limit", "2", "--max-trials", "1"]
    done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, "(incomplete)" in done.stdout, "1 of 2 folds" in done.stdout) == (3, True, True)
    assert "Filtered." in done.stdout


@pytest.mark.slow
def test_the_reproduction_script_pairs_reflection_with_plain_retries(server, data):
    def script(request):
        if role(request) == "reflector":
            return "Say yes."
        return f"Finish[{'no' if 'Say yes.' in text_of(request) else 'maybe'}]"

    def reproduce(match):
        words = [sys.executable, ROOT / "scripts/reproduce.py", "reflexion", "--match", match, "--yes", "--model", "m"]
        words += ["--base-url", server.url, "--data", data, "--limit", "2", "--test-trials", "2"]
        return subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    server.script = script
    rows = [line.split(" | ") for line in reproduce("CoT: ").stdout.splitlines() if " logs |" in line]
    assert [(row[1], row[2], row[4][:5]) for row in rows] == [
        ("first attempt", "0.0", ""),
        ("reflection", "50.0", "+50.0"),
        ("plain retry", "0.0", ""),
    ]
    assert "HotpotQA, CoT: plain retry" in reproduce("no such name").stderr
