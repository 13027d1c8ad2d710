"""The suites on the official files, and published work replayed through them. Nothing here shows learning."""

import gzip
import io
import json
import random
import shutil
import zipfile
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pytest
from support.files import ROOT
from support.loopback import Raw, text_of

from expel import ExpelError, Experience, InputError
from expel.journal import scope
from expel.tasks.benchmarks.catalogue import BENCHMARKS

SUITES = ROOT / "tasks"
needs_walls = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def passed(suite, data, solutions, store="store"):
    with Experience(store, data=data) as experience:
        assert experience.gather(SUITES / suite, agent=lambda task, guidance: solutions[task.id]).complete
        return {trial.task.id for trial in experience.trajectories if trial.success and trial.task.id in solutions}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "count", "first_id"),
    [
        ("alfworld", 134, "look_at_obj_in_light-AlarmClock-None-DeskLamp-308/trial_T20190908_222917_366542"),
        ("banking77", 3080, "test-0"),
        ("fever", 100, "143807"),
        ("gsm8k", 300, "test-0"),
        ("hotpotqa", 100, "5a7613c15542994ccc9186bf"),
        ("hotpotqa-cot", 100, "5a7613c15542994ccc9186bf"),
        ("humaneval", 164, "HumanEval/0"),
        ("mbpp", 427, "2"),
        ("webshop", 100, "fixed_0"),
    ],
)
def test_each_suite_reads_its_files_or_says_how_to_get_them(cli, data, suite, count, first_id):
    path = SUITES / f"{suite}.toml"
    tasks = cli("tasks", "show", path, "--data", data, "--json")
    assert (len(tasks), tasks[0]["id"]) == (count, first_id)
    assert not {name for task in tasks for name in task["metadata"]} - {"type", "game"}, "An agent would see these."
    assert cli("gather", path, "--data", data, "--model", "gpt-4.1", "--dry-run", "--json")["estimate"]["cost"] > 0
    assert f"expel tasks fetch {suite.partition('-')[0]}" in cli("tasks", "show", path, status=2)


@pytest.mark.slow
def test_what_the_formats_hold(experience, data):
    def read(suite, **settings):
        return experience.read_tasks(SUITES / f"{suite}.toml", data=data, **settings)

    assert sorted(Counter(task.metadata["type"] for task in read("alfworld")).values()) == [17, 18, 21, 23, 24, 31]
    goals = json.loads((data / "alfworld" / "alfworld_tasks_suffix.json").read_text())
    theirs = {row["gamefile"]: row["goal"].split("is to: ")[1].split("___")[0] for row in goals}
    assert {f"data/{task.metadata['game']}": task.instruction for task in read("alfworld")} == theirs
    assert len(read("alfworld", split="valid_train")) == 119
    assert all(task.expected.lstrip("-").isdigit() for task in read("gsm8k", split="train"))
    assert {len(task.choices) for task in read("banking77", split="train", limit=5)} == {77}
    assert not [task for task in read("mbpp") if "assert" in task.instruction]
    assert not [task for task in read("webshop") if "price lower" in task.instruction]
    with_context = read("hotpotqa-cot", context_column="supporting")[0].instruction
    assert "Context:\nVIVA Media: " in with_context
    assert "Constantin" not in with_context
    with pytest.raises(InputError, match=r"no split 'dev'. It has test, train"):
        read("gsm8k", split="dev")


@pytest.mark.slow
def test_the_whole_files_give_the_papers_samples(experience, data, jsonl):
    sample = json.loads(next((data / "hotpotqa").glob("*.json")).read_text())
    others = [row | {"_id": f"other{number}"} for number, row in enumerate(sample[:9])]
    Path("data/hotpotqa").mkdir(parents=True)
    Path("data/hotpotqa/hotpot_dev_distractor_v1.json").write_text(json.dumps(others + sample[::-1]))
    assert [task.id for task in experience.read_tasks(SUITES / "hotpotqa.toml")] == [row["_id"] for row in sample]

    Path("data/fever").mkdir()
    jsonl("data/fever/paper_dev.jsonl", [{"id": n, "claim": f"Claim {n}", "label": "REFUTES"} for n in range(9999)])
    order = list(range(7405))
    random.Random(233).shuffle(order)
    assert [int(task.id) for task in experience.read_tasks(SUITES / "fever.toml")] == order[:100]


def test_a_file_in_another_format_is_named(cli, jsonl):
    path = jsonl("mine.jsonl", [{"question": "How many?", "answer": "So #### 1,200"}, {"question": "And?"}])
    assert "line 2 is not in the format of gsm8k: it lacks 'answer'" in " ".join(
        cli("tasks", "show", path, "--benchmark", "gsm8k", status=2).split()
    )


@pytest.mark.slow
@needs_walls
@pytest.mark.parametrize(
    ("run", "count"),
    [
        ("gpt4_reflexion", 150),
        ("gpt4_single", 134),
        ("gpt4_single_rerun", 140),
        ("davinci003_single", 93),
        ("gpt35_single", 42),
    ],
)
def test_published_solutions_score_as_verified(conformance, data, run, count):
    rows = [row for row in conformance("humaneval_solutions") if row["run"] == run]
    assert len(rows) == 164
    ours = passed("humaneval.toml", data, {row["task_id"]: row["solution"] for row in rows})
    assert ours == {row["task_id"] for row in rows if row["verified"]}
    assert len(ours) == count


@pytest.mark.slow
@needs_walls
def test_reference_solutions_pass(conformance, data):
    humaneval = {row["task_id"]: row["canonical_solution"] for row in conformance("humaneval_problems")}
    mbpp = {str(row["task_id"]): row["code"] for row in json.loads((data / "mbpp/sanitized-mbpp.json").read_text())}
    assert len(passed("humaneval.toml", data, humaneval, "humaneval")) == 164
    assert len(passed("mbpp.toml", data, mbpp, "mbpp")) == 427


@pytest.mark.slow
def test_published_hotpotqa_episodes_solve_50_through_react(conformance, data):
    """Each turn is replayed, and Search and Lookup run on the local pages."""
    episodes = {(row["question"].strip(), row["trial"]): row["steps"] for row in conformance("hotpotqa_episodes")}
    turns = {}

    async def replay(messages):
        if "and failed" in messages[0]["content"]:
            return "I will try again."
        *_, key, trial = scope.current().place
        left = turns.setdefault((key, trial), iter(episodes.get((questions[key], trial), ())))
        step = next(left, {"thought": "The log ends here.", "action": "Lookup[nothing]"})
        return f"Thought: {step['thought']}\nAction: {step['action']}"

    with Experience("store", data=data, model=replay) as experience:
        questions = {task.key: task.instruction for task in experience.read_tasks(SUITES / "hotpotqa.toml")}
        report = experience.gather(SUITES / "hotpotqa.toml", max_steps=6)
        assert (report.tasks, report.solved_by_trial, report.complete) == (100, (32, 42, 48, 50), True)
        assert "not comparable" in str(report)
        assert experience.trajectories.select(containing='"originated in 1996 at Indiana University"')


@pytest.mark.slow
def test_published_fever_answers_score_165(cli, server, data):
    rows = [json.loads(line) for line in (data / "fever/react_episodes.jsonl").read_text().splitlines()]
    answers = {str(row["id"]): row["answer"] or "" for row in rows}
    with Experience("store", data=data, first=300, max_trials=1) as experience:
        assert experience.gather(SUITES / "fever.toml", agent=lambda task, guidance: answers[task.id]).solved == 165
    server.play("Action: Search[paramore]", "Action: Finish[REFUTES]")
    cli("eval", SUITES / "fever.toml", "--data", data, "--first", 1, "--model", "m", "--arms", "none")
    assert "Observation: Paramore is an American rock band" in text_of(server.requests[-1])


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_fetch_from_a_mirror(cli, site):
    problem = {"task_id": "HumanEval/0", "prompt": "def f(): ...", "test": "def check(f): pass", "entry_point": "f"}
    game = json.dumps({"grammar": '"Your task is to: tidy up."', "solvable": True})
    games = {
        "json_2.1.1/valid_unseen/pick-Mug/trial_1/game.tw-pddl": game,
        "json_2.1.1/valid_unseen/pick-AppleSliced/trial_2/game.tw-pddl": game,
        "json_2.1.1/valid_unseen/pick-Pan/trial_3/game.tw-pddl": game.replace("true", "false"),
        "../../escaped/game.tw-pddl": game,
    }
    files = {
        "/humaneval/HumanEval.jsonl.gz": gzip.compress(json.dumps(problem).encode()),
        "/alfworld/json_2.1.3_tw-pddl.zip": zipped(games),
    }
    site.script = lambda path, query: files[path]
    assert cli("tasks", "fetch", "humaneval", "alfworld", "--mirror", site.url, "--json")["complete"]
    assert [task["id"] for task in cli("tasks", "show", SUITES / "humaneval.toml", "--json")] == ["HumanEval/0"]
    assert [task["instruction"] for task in cli("tasks", "show", SUITES / "alfworld.toml", "--json")] == ["tidy up."]
    assert [path.name for path in Path().iterdir()] == ["data"]
    assert sorted(path.name for path in Path("data").iterdir()) == ["alfworld", "humaneval"]
    assert "here already" in cli("tasks", "fetch", SUITES / "humaneval.toml", "--mirror", site.url)
    assert len(site.requests) == 2


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Raw("", 404), "HTTP 404"),
        ("<html>Please sign in</html>", "nothing was kept"),
        ("", "nothing was kept"),
        (Raw('{"question": "A?", "answer": "#### 1"}\n', headers={"Content-Length": 999}), "Could not get"),
    ],
)
def test_a_failed_fetch_keeps_nothing(cli, site, reply, message):
    site.script = lambda path, query: reply if "train" in path else '{"question": "A?", "answer": "#### 1"}'
    assert message in cli("tasks", "fetch", "gsm8k", "--mirror", site.url, status=3)
    assert not list(Path("data").rglob("*"))
    assert "no benchmark 'gsm9k'" in cli("tasks", "fetch", "gsm9k", "--mirror", site.url, status=2)


@pytest.mark.parametrize("tampered", [False, True])
def test_a_second_source_is_taken_only_if_it_is_the_same_file(experience, site, monkeypatch, tampered):
    content = json.dumps({"question": "A?", "answer": "#### 1"})
    site.script = lambda path, query: content + " " * tampered if path == "/copy" else Raw("down", 503)
    sources = {
        "urls": [f"{site.url}/test.jsonl"],
        "second_source": (f"{site.url}/copy", sha256(content.encode()).hexdigest()),
    }
    monkeypatch.setitem(BENCHMARKS, "gsm8k", replace(BENCHMARKS["gsm8k"], **sources))
    with pytest.raises(ExpelError, match="differs from the original") if tampered else nullcontext():
        experience.fetch_tasks("gsm8k")
    assert Path("data/gsm8k/test.jsonl").exists() != tampered


@pytest.mark.parametrize(
    ("form", "score"), [("We packed {}.", 1), ("We packed {}s.", 1), ("We packed {}er.", 11 / 12), ("Look. {}.", 0)]
)
def test_the_keywords_suite_wants_every_word_in_one_sentence(experience, server, form, score):
    server.script = lambda request: form.format(request["messages"][-1]["content"])
    result = experience.evaluate(SUITES / "keywords.toml", first=1, revise="none", arms="none")
    assert (result.arms["none"].score, result.arms["none"].solved) == (pytest.approx(score), score == 1)
