"""Life in a web server: forks, SIGTERM, kills, and a store that fails in the background."""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither fork nor SIGTERM")

OPENING = """
import multiprocessing, os, signal, sys
from expel import Experience, Release
experience = Experience("store")
experience.record("Where do lamps go?", "north", success=True)
os.makedirs("store/chroma", exist_ok=True)  # So few tasks would not start an index.

def status_of_child(work):
    if not (child := os.fork()):
        signal.alarm(30)  # A child that hangs is ended, and its status shows that.
        work()
        sys.exit()
    return os.waitpid(child, 0)[1]
"""


def python(program):
    done = subprocess.run([sys.executable, "-c", OPENING + program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_children_of_a_process_that_has_recalled_work_and_end(experience):
    program = """
experience.recall("Lamps?")
experience.release("v1")
release = Release("v1")
release.recall("Lamps?")
experience.learn_in_background(99, model=lambda messages: "NONE")

def work(number):
    experience.record(f"Where does crate {number} go?", str(number), success=True)
    own = experience.recall(f"Where does crate {number} go?").examples[0]
    return own.answer + release.recall("?").examples[0].answer

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(work, range(3)), flush=True)
if not (child := os.fork()):
    print(work(3))
    experience.close()
    sys.exit()
print(os.waitpid(child, 0)[1], work(4))
"""
    assert python(program) == ["0north", "1north", "2north", "3north", "0", "4north"]
    assert len(list(Path("store").glob("chroma/*/closed-cleanly"))) == 1


def test_a_child_that_inherited_the_embedder_and_the_index_exits_normally():
    program = """
experience.recall("Lamps?")
statuses = [status_of_child(work) for work in (list, lambda: experience.recall("Crates?"), experience.close)]
experience.close()
print(*statuses, status_of_child(list))
"""
    assert python(program) == ["0", "0", "0", "0"]


def test_a_child_embeds_with_the_torch_model_that_its_parent_has_used():
    program = """
import torch
from expel.models.embedders import sentence_transformer

torch.set_num_threads(2)
embed = sentence_transformer("sentence-transformers/all-MiniLM-L6-v2")
embed(["Where do lamps go?"])
print(status_of_child(lambda: print(*embed(["Where do crates go?"]).shape)))
"""
    assert python(program) == ["1", "384", "0"]


@pytest.mark.real_model
def test_a_child_gets_replies_from_the_local_model_that_its_parent_has_used():
    program = """
import torch

torch.set_num_threads(2)
settings = {"model": "local:HuggingFaceTB/SmolLM2-135M-Instruct", "choices": ["Paris", "Rome"]}
experience.run("What is the capital of Italy?", **settings)
print(status_of_child(lambda: print(experience.run("What is the capital of France?", **settings).answer)))
"""
    assert python(program) == ["Paris", "0"]


def test_a_child_keeps_its_records_after_its_parent_has_closed(experience):
    program = """
read, write = os.pipe()
if not (child := os.fork()):
    os.read(read, 1)
    for number in range(50):
        experience.record(f"Task {number}", "Done.")
    os._exit(0)
experience.close()
os.write(write, b"!")
os.waitpid(child, 0)
"""
    python(program)
    assert experience.status().waiting == 50


def test_sigterm_stops_the_server_cleanly(experience):
    experience.record("Where do lamps go?", "north", success=True)
    Path("store/chroma").mkdir()
    words = [sys.executable, "-m", "expel", "serve", "--store", "store", "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert httpx2.post(f"{url}/api/recall", json={"task": "Lamps?"}, timeout=60).json()["examples"]
        finally:
            process.send_signal(signal.SIGTERM)
    assert (process.returncode, len(list(Path("store").glob("chroma/*/closed-cleanly")))) == (0, 1)


@pytest.mark.parametrize("work", ['export_store("all.jsonl", replace=True)', 'import_store("all.jsonl")'])
def test_the_next_run_removes_what_a_killed_export_or_import_left(experience, work):
    experience.insights.add("Be brief with everyone.")
    experience.export_store("all.jsonl")
    program = f'Experience("{"store" if "export" in work else "copy"}").{work}'
    killed = "import pathlib\npathlib.Path.replace = pathlib.Path.rename = lambda *paths: os._exit(0)\n"
    python(killed + program)
    assert list(Path().rglob(".expel-partial-*"))
    python(program)
    assert not list(Path().rglob(".expel-partial-*"))


def test_a_store_that_fails_in_the_background_is_logged_and_shown(experience, caplog):
    experience.record("Where do lamps go?", "north", success=True)
    with closing(sqlite3.connect("store/expel.db", isolation_level=None)) as db:
        experience.learn_in_background(5)
        db.execute("ALTER TABLE meta RENAME TO gone")
        deadline = time.monotonic() + 30
        while "background failed" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.05)
        db.execute("ALTER TABLE gone RENAME TO meta")
    assert caplog.text.count("background failed") == 1
    assert "no such table" in experience.status().problems[0].message
