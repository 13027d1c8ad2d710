import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.loopback import error
from support.scripted import LESSON, NOTE, depot, parcels, role
from typer.main import get_command

from expel.cli import COMMANDS, application

MODEL = ("--model", "scripted")


@pytest.fixture
def train(server, jsonl):
    server.script = depot
    return jsonl("train.jsonl", parcels(4))


@pytest.fixture
def learned(cli, train):
    return cli("learn", train, *MODEL, "--json")


def holds(actual, **expected):
    return {name: actual[name] for name in expected} == expected


@pytest.mark.slow
def test_learn_then_eval(cli, learned, jsonl):
    assert holds(learned["gather"], tasks=4, solved=4, errors=0, solved_by_trial=[0, 4, 4, 4], calls=12, complete=True)
    assert holds(
        learned["extract"], batches=5, failed_batches=0, applied=5, rejected=0, insights=1, calls=5, complete=True
    )
    test = jsonl("test.jsonl", parcels(8, start=4))
    result = cli("eval", test, *MODEL, "--arms", "all", "--json")
    assert holds(result, difference=1, verdict="helps", overlap=0, complete=True)
    assert {name: (arm["solved"], arm["total"]) for name, arm in result["arms"].items()} == {
        "none": (0, 8),
        **dict.fromkeys(("insights", "retrieval", "random", "expel"), (8, 8)),
    }
    assert 0 < result["interval"][0] < result["interval"][1] == 1
    screen = cli("eval", test, *MODEL, "--reuse")
    assert "Verdict: helps" in screen
    assert "from the journal" in screen


def test_gather_status_extract(cli, train):
    assert "0 of 4 tasks at the first attempt, and 4 with retries that knew the verdict" in cli("gather", train, *MODEL)
    assert "5 batches to extract" in cli("status")
    assert "Read 5 batches" in cli("extract", "--insight-model", "sage", "--price", "1/2")
    status = cli("status", "--json")
    assert holds(status, trajectories=8, insights=1, pending_batches=0)
    assert (status["spending"]["scripted"]["cost"], status["spending"]["sage"]["cost"]) == (None, pytest.approx(0.0006))


def test_recall_and_run(cli, learned):
    guidance = cli("recall", "Where do torches go?", "-k", 1, "--json")
    assert guidance["insights"] == [{"id": "i1", "text": LESSON}]
    assert [example["task"] for example in guidance["examples"]] == ["Where does the parcel of lamps go?"]
    assert cli("recall", "Where do torches go?", "-k", 1) == guidance["text"] + "\n"
    result = cli("run", "Where do torches go?", *MODEL, "-k", 1, "--json")
    assert holds(result, answer="north", insights=guidance["insights"], examples=guidance["examples"])


@pytest.mark.slow
def test_trajectories(cli, learned):
    listed = cli("trajectories", "list", "--json")
    assert [(t["task_id"], t["trial"], t["success"]) for t in listed[:3]] == [
        ("p0", 0, False),
        ("p0", 1, True),
        ("p1", 0, False),
    ]
    assert cli("trajectories", "list", "--failed", "--task", "p0", "--json") == listed[:1]
    assert NOTE in cli("trajectories", "show", listed[0]["id"][:8])
    assert holds(cli("trajectories", "show", listed[1]["id"], "--json"), answer="north", success=True)
    assert [t["task_id"] for t in cli("trajectories", "search", "CHEESE", "--limit", 2, "--json")] == ["p2", "p2"]
    assert cli("trajectories", "search", "dairy food", "--json")[0]["task_id"] == "p2"
    assert "No trajectory has" in cli("trajectories", "show", "zzz", status=2)


@pytest.mark.slow
def test_insights(cli, learned):
    shown = cli("insights", "show", "i1", "--json")
    assert shown["history"][0]["trajectories"][0] in {t["id"] for t in cli("trajectories", "list", "--json")}
    assert cli("insights", "add", "Weigh it.", "--json") == {
        "id": "i2",
        "text": "Weigh it.",
        "count": 2,
        "pinned": False,
    }
    assert cli("insights", "edit", "i2", "Weigh it twice.") == "i2 (count 3): Weigh it twice.\nBefore: Weigh it.\n"
    assert [cli("insights", verb, "i2", "--json")["count"] for verb in ("upvote", "downvote", "remove")] == [4, 3, 0]
    assert "i2 (removed): Weigh it twice." in cli("insights", "show", "i2")
    Path("reply.txt").write_text("DOWNVOTE 1\nEDIT 5: Nothing there.")
    assert holds(cli("insights", "apply", "reply.txt", "--json"), applied=1, rejected=1, insights=1)
    assert "rejected: no insight has this number or text" in " ".join(cli("insights", "history").split())
    assert cli("insights", "list", "--json") == [
        {"id": "i1", "text": LESSON, "count": 5, "pinned": False, "left_out": False, "flags": []}
        | {"effect": None, "evidence": None, "suspended": False, "tokens": 10}
    ]


@pytest.mark.slow
def test_a_list_is_exported_and_imported_whole(cli):
    entries = [{"text": "Low first.", "count": 1}, {"text": "先读题。", "count": 7}]
    Path("in.json").write_text(json.dumps(entries))
    cli("insights", "import", "in.json")
    assert holds(cli("insights", "import", "in.json", "--json"), applied=0, rejected=2)
    for name, counts in (("out.json", [1, 7]), ("out.md", [2, 2])):
        cli("insights", "export", name)
        cli("insights", "import", name, "--store", f"from-{name}")
        copied = cli("insights", "list", "--store", f"from-{name}", "--json")
        assert [(i["text"], i["count"]) for i in copied] == list(zip(["Low first.", "先读题。"], counts, strict=True))
    assert "--force" in cli("insights", "export", "out.md", status=2)


def test_a_markdown_list_among_prose(cli):
    Path("notes.md").write_text(
        "# Rules\n\nIntro.\n\n1. One that\n   wraps.\n* Two:\n  - nested\n\n---\n```\n- code\n```\n"
    )
    cli("insights", "import", "notes.md")
    assert [i["text"] for i in cli("insights", "list", "--json")] == ["One that wraps.", "Two: - nested"]


@pytest.mark.parametrize("content", ['[{"text": "Fine."}, {"count": 2}]', '[{"text": "A", "count": 0}]', "{}", "[{"])
def test_a_bad_list_imports_nothing(cli, content):
    Path("in.json").write_text(content)
    assert "in.json" in cli("insights", "import", "in.json", status=2)
    assert not Path("stores").exists()


def test_stored_text_is_neither_markup_nor_control_codes(cli):
    cli("insights", "add", "[bold]Stay[/red] \x1b[2J plain")
    screen = cli("insights", "list")
    assert "[bold]Stay[/red]" in screen
    assert "\x1b" not in screen


@pytest.mark.parametrize("words", ["status", "recall x", "insights list", "insights upvote i1", "trajectories list"])
def test_reading_a_missing_store_says_so(cli, words):
    assert "no store at" in cli(*words.split(), status=2)
    assert not Path("stores").exists()


def test_an_incomplete_command_exits_3_and_still_prints_its_json(cli, train, server):
    assert holds(cli("gather", train, *MODEL, "--max-calls", 5, "--json", status=3), calls=5, complete=False)
    server.play(error(401))
    screen = cli("learn", train, *MODEL, status=3)
    assert "OPENAI_API_KEY" in screen
    assert "Traceback" not in screen


def test_an_agent_in_a_file_may_print(cli, train):
    Path("mine.py").write_text(
        "print('loading')\ndef answer(task, guidance):\n    print('thinking')\n    return 'N'\n"
        "async def judge(task, attempt):\n    return attempt.answer == task.expected[0].upper()\n"
    )
    assert cli("gather", train, "--agent", "mine.py:answer", "--evaluator", "mine.py:judge", "--json")["solved"] == 4


def test_a_dry_run_calls_nothing_and_bounds_the_real_one(cli, train, server):
    estimate = cli("learn", train, *MODEL, "--max-trials", 2, "--price", "1/1", "--dry-run", "--json")["estimate"]
    assert (server.requests, Path("stores").exists(), estimate["cost"] > 0) == ([], False, True)
    cli("learn", train, *MODEL, "--max-trials", 2)
    assert estimate["calls"] == len(server.requests) + 2 * 5  # Each of five batches may be asked for twice more.
    assert cli("learn", train, *MODEL, "--dry-run", "--json")["estimate"]["calls"] == 0
    assert cli("eval", train, *MODEL, "--dry-run", "--json")["estimate"]["calls"] == 12


def test_an_option_that_takes_a_list_can_be_repeated(cli, jsonl):
    log = jsonl("log.jsonl", [{"task": "Is CUST-1234 at DESK-77?", "steps": [{"action": "look"}], "success": True}])
    cli("trajectories", "import", log, "--redact", r"CUST-\d{2,4}", "--redact", r"DESK-\d+")
    [stored] = cli("trajectories", "list", "--json")
    assert (stored["task"].startswith("Is "), "CUST" in stored["task"], "DESK" in stored["task"]) == (
        True,
        False,
        False,
    )
    tasks = jsonl("tasks.jsonl", [{"question": "Where?", "answer": "north"}])
    report = cli("eval", tasks, "--agent", "shell:echo north", "--arms", "none,insights", "--arms", "expel", "--json")
    assert [*report["arms"]] == ["none", "insights", "expel"]


def test_init_writes_files_that_work_and_overwrites_nothing(cli):
    cli("init", "--prompts")
    assert len(cli("tasks", "show", "tasks.jsonl", "--json")) == 8
    assert cli("gather", "tasks.jsonl", *MODEL, "--prompts", "prompts", "--max-trials", 1, "--json")["complete"]
    Path("expel.toml").write_text("k = 1")
    assert cli("init", "--json") == {"written": []}
    assert Path("expel.toml").read_text() == "k = 1"


@pytest.mark.slow
def test_the_demo_on_a_users_model_under_one_budget(cli, server):
    server.script = lambda request: "ADD: Billing is popular." if role(request) == "writer" else "billing"
    options = ("demo", *MODEL, "--limit", 20, "--json")
    learning = cli(*options, "--max-calls", 3, status=3)
    assert learning["learn"]["gather"]["calls"] == 3
    result = cli(*options)
    assert (list(result["arms"]), result["store"]) == (
        ["none", "insights", "retrieval", "random", "expel"],
        str(Path("stores/demo-scripted")),
    )
    assert result["calls"] + 3 == len(server.requests)
    assert cli("run", "Hello", *MODEL, "--config", "stores/demo-scripted/demo.toml", "--json")["insights"]
    assert (
        cli(*options, "--store", "other", "--max-calls", len(server.requests) - 9, status=3)["calls"]
        == result["calls"] - 5
    )


@pytest.mark.slow
def test_only_the_named_command_is_built_and_a_group_still_knows_all_of_its_own(cli):
    built = get_command(application("insights", "history", "--json"))
    assert {name: list(group.commands) for name, group in built.commands.items()} == {"insights": ["history"]}
    assert "rollback" in cli("insights", "--help", "list")
    assert "Did you mean 'list'" in cli("insights", "lst", status=2)
    assert "There is no store" in cli("--", "insights", "list", status=2)


@pytest.mark.slow
def test_help_shows_only_the_options_that_a_command_uses(cli):
    assert "--max-trials" in cli("gather", "--help")
    assert "--max-trials" not in cli("recall", "--help")
    assert "expel demo" in cli("--help")
    for name in (name for panel in COMMANDS.values() for name in panel):
        assert f" {name} [OPTIONS]" in cli(name, "--help")


def test_a_new_store_gets_a_warning_where_guidance_is_expected(cli):
    assert "no store at" in cli("run", "Hello", *MODEL, "--store", "typo")


@pytest.mark.slow
def test_an_edited_agent_is_evaluated_afresh_and_its_children_stay_off_stdout(train):
    def evaluate(helper):
        Path("mine.py").write_text(
            f"import os\ndef helper(task): return {helper}\n"
            "def answer(task, guidance):\n    os.system('echo child')\n    return helper(task)\n"
        )
        command = [sys.executable, "-m", "expel", "eval", train, "--agent", "mine.py:answer", "--json"]
        return json.loads(subprocess.run(command, capture_output=True).stdout)

    assert evaluate("1 / 0 if task.id == 'p0' else 'south'")["complete"] is False
    assert evaluate("'north'")["arms"]["none"]["solved"] == 4


@pytest.mark.slow
def test_a_pipe_gets_utf_8_whatever_its_code_page(experience):
    experience.insights.add("Answer 東京 for the capital.")
    words = [sys.executable, "-m", "expel", "recall", "Where?", "--store", "store"]
    assert "東京".encode() in subprocess.check_output(words, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
