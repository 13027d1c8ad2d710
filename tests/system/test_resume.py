"""Real processes, really stopped."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from support.files import contents
from support.forked import forked
from support.scripted import depot, parcels

from expel import Experience, InputError

CALLS = 6 * 3 + 7


@pytest.fixture
def start(server):
    """Starts a command in a process of its own, and gives the process and its stderr."""
    with ExitStack() as stack:
        yield lambda *words: stack.enter_context(forked([*words, "--model", "scripted", "--base-url", server.url]))


def status_of(process):
    process.join(90)
    return process.exitcode


@pytest.fixture
def uninterrupted(server, experience, jsonl):
    server.script = depot
    experience.learn(jsonl("tasks.jsonl", parcels(6)))
    assert len(server.requests) == CALLS
    server.requests.clear()
    return contents("store")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("name", "at_call"), [("SIGKILL", 2), ("SIGKILL", 12), ("SIGKILL", 22), ("SIGINT", 8), ("SIGINT", 25)]
)
def test_the_same_command_repeats_only_the_call_in_flight(server, start, uninterrupted, name, at_call):
    ended = threading.Event()

    def interrupting(request):
        if len(server.requests) == at_call:
            os.kill(process.pid, signal.Signals[name])
            ended.wait(30)
        return depot(request)

    server.script = interrupting
    process, errors = start("learn", "tasks.jsonl", "--store", "stopped", "--concurrency", "1")
    assert status_of(process) == {"SIGKILL": -9, "SIGINT": 130}[name]
    ended.set()
    assert "Traceback" not in errors.read()

    with Experience("stopped", model="scripted", base_url=server.url) as experience:
        assert experience.learn("tasks.jsonl").complete
    assert len(server.requests) == CALLS + 1
    assert contents("stopped") == uninterrupted


def test_a_react_attempt_resumes_in_the_middle(experience, server):
    server.play("Action: upper[a]", "Action: upper[b]", "Action: Finish[north]")
    assert not experience.gather(parcels(1), tools=[str.upper], max_calls=2).complete
    assert experience.gather(parcels(1), tools=[str.upper]).calls == 1
    [trajectory] = experience.trajectories
    assert ([step.observation for step in trajectory.steps], trajectory.usage.calls) == (["A", "B", ""], 3)


def test_several_learners_on_one_new_store_count_nothing_twice(start, uninterrupted):
    learners = [start("learn", "tasks.jsonl", "--store", "shared") for _ in range(3)]
    assert [status_of(process) for process, _ in learners] == [0] * 3
    said = [line for _, errors in learners for line in errors]
    assert [line for line in said if "as the instruction" not in line and "Reused from" not in line] == []
    assert contents("shared") == uninterrupted


def test_two_processes_learn_one_insight_while_a_person_edits_another(server, start, experience):
    experience.insights.add("Old.")
    both_writing = threading.Barrier(2, lambda: experience.insights.edit("i1", "Mine."), timeout=60)

    def writer(request):
        both_writing.wait()
        return "ADD: Go north.\nEDIT 1: Theirs."

    server.script = writer
    experience.record("Where do lamps go?", "north", success=True)
    extractors = [start("extract", "--store", "store") for _ in range(2)]
    assert [status_of(process) for process, _ in extractors] == [0, 0]
    assert [(insight.text, insight.count) for insight in experience.insights] == [("Mine.", 3), ("Go north.", 2)]


def test_a_store_from_a_newer_release_is_left_alone(experience):
    experience.insights.add("Kept.")
    experience.close()
    with closing(sqlite3.connect("store/expel.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        database.execute("PRAGMA user_version = 99")
    before = Path("store/expel.db").read_bytes()
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        experience.insights.add("New.")
    assert Path("store/expel.db").read_bytes() == before


def test_a_file_that_is_no_database_gets_a_clear_error(experience):
    Path("store").mkdir()
    Path("store/expel.db").write_text("Not a database. " * 50)
    with pytest.raises(InputError, match="not a database"):
        experience.status()


def test_a_record_outlasts_a_process_that_exits_at_once(experience, server):
    code = "import os, expel; expel.Experience('store').record('Errand.', 'done', success=True); os._exit(0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    server.play("NONE")
    assert (experience.status().pending_batches, experience.extract().batches) == (1, 1)
