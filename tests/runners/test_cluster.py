"""A real Dask scheduler and worker processes on 127.0.0.1."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support.files import contents
from support.loopback import error, text_of
from support.scripted import LESSON, depot, parcels, role

from expel import Experience, InputError

AGENT = """
import os, pathlib

def act(task, guidance):
    pathlib.Path(f"seen-by-{os.getpid()}").touch()
    if "cheese" in task.instruction:
        raise OSError("The cold store is locked.")
    return "ANSWER" if "north" in str(guidance) else "south"

def check(task, attempt):
    return attempt.answer == task.expected and pathlib.Path(f"seen-by-{os.getpid()}").exists()
"""


@contextmanager
def dask(folder, workers):
    """Gives the scheduler's process, with its `address` and its `workers`."""

    def start(*words, until):
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *words, *quiet]
        process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        process.address = next(found[1] for line in process.stderr if (found := re.search(until, line)))
        threading.Thread(target=process.stderr.read, daemon=True).start()
        return process

    with ExitStack() as stack:
        scheduler = start("scheduler", "--port", "0", until=r"Scheduler at: +(\S+)")
        words = ("worker", scheduler.address, "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        scheduler.workers = [start(*words, until=r"Registered to: +(\S+)") for _ in range(workers)]
        yield scheduler


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask(tmp_path_factory.mktemp("dask"), workers=2) as scheduler:
        yield scheduler


def everything(server, store, **settings):
    """What gathering, an evaluation and an audit come to, and every request that they made."""
    server.requests.clear()
    with Experience(store, model="scripted", base_url=server.url, **settings) as experience:
        learned = experience.learn(parcels(6))
        compared = experience.evaluate(parcels(4, 6), arms=settings.get("arms", "all"))
        audited = experience.audit(parcels(4, 6), rollouts=8)
    assert (learned.complete, compared.complete, audited.complete) == (True, True, True), (learned, compared, audited)
    return learned, compared, audited, contents(store), sorted(map(text_of, server.requests))


def using_a_tool(request):
    if role(request) == "actor" and "Observation" not in text_of(request).rpartition("Where")[2]:
        return "Thought: First the label.\nAction: upper[label]"
    return depot(request)


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": [str.upper], "arms": "none,thought,expel"},
        {"revise": "self-refine:generic", "revisions": 1, "arms": "draft,none,expel"},
    ],
)
def test_the_results_are_those_of_one_process(cluster, server, settings):
    server.script = using_a_tool if "tools" in settings else depot
    alone = everything(server, "alone", **settings)
    assert everything(server, "spread", scheduler=cluster.address, **settings) == alone
    assert (alone[0].gather.solved, alone[1].arms["expel"].solved) == (6, 4)


def test_an_own_agent_runs_on_the_workers_and_is_read_anew_for_each_command(cluster, cli, server, jsonl):
    server.script = depot
    options = [jsonl("tasks.jsonl", parcels(8)), "--agent", "mine.py:act", "--evaluator", "mine.py:check"]
    options += ["--model", "m", "--scheduler", cluster.address, "--max-trials", 2, "--json"]
    for answer, solved in (("nowhere", 0), ("north", 7)):
        Path("mine.py").write_text(AGENT.replace("ANSWER", answer))
        report = cli("gather", *options, "--store", answer, status=3)
        assert (report["solved"], report["errors"]) == (solved, 1)
    assert report["problems"][0]["message"] == "OSError: The cold store is locked. (in act, mine.py:7)"
    assert {path.name for path in Path().glob("seen-by-*")} == {f"seen-by-{one.pid}" for one in cluster.workers}


def test_functions_travel_but_the_model_and_the_key_stay(cluster):
    asked_in = set()

    def model(messages):
        asked_in.add(os.getpid())
        return "Go north."

    def agent(task, guidance):
        return f"{os.getpid()} {'north' in str(guidance)}"

    settings = {"model": model, "agent": agent, "evaluator": lambda task, attempt: "True" in attempt.answer}
    with Experience("store", scheduler=cluster.address, **settings) as experience:
        assert experience.gather(parcels(3)).solved_by_trial == (0, 3, 3, 3)
        assert {int(trial.answer.split()[0]) for trial in experience.trajectories} <= {w.pid for w in cluster.workers}
        held = threading.Lock()
        with pytest.raises(InputError, match="cannot be sent"):
            experience.gather(parcels(1), agent=lambda task, guidance: held.locked())
    assert asked_in == {os.getpid()}


def test_budgets_hold_and_the_run_resumes_in_one_process(cluster, experience, server):
    server.script = lambda request: time.sleep(0.02) or depot(request)
    stopped = experience.gather(parcels(12), scheduler=cluster.address, max_calls=17, concurrency=12)
    assert (stopped.calls, len(server.requests), "--max-calls" in stopped.stopped) == (17, 17, True)
    assert (experience.gather(parcels(12)).solved, len(server.requests)) == (12, 36)


def test_attempts_that_wait_for_a_model_hold_no_thread(cluster, experience, server):
    all_asking = threading.Barrier(10, timeout=30)
    server.script = lambda request: (all_asking.wait(), "north")[1]
    assert experience.gather(parcels(10), scheduler=cluster.address, concurrency=10, retries=0).solved == 10


def test_a_bad_key_stops_the_workers_too(cluster, experience, server):
    server.play(error(401))
    report = experience.gather(parcels(12), scheduler=cluster.address, concurrency=2)
    assert ("key was refused" in report.stopped, len(server.requests) <= 2) == (True, True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_killed_worker_costs_no_call_and_a_killed_scheduler_stops_the_run(server, tmp_path):
    def killing(request):
        if len(server.requests) == 9:
            victim.send_signal(signal.SIGKILL)
        return using_a_tool(request)

    server.script = using_a_tool
    alone = everything(server, "alone", tools=[str.upper])
    with dask(tmp_path, workers=2) as scheduler:
        server.script, victim = killing, scheduler.workers[0]
        assert everything(server, "spread", tools=[str.upper], scheduler=scheduler.address) == alone
        assert victim.poll() == -signal.SIGKILL

        victim = scheduler
        server.requests.clear()
        with Experience("cut", model="scripted", base_url=server.url, tools=[str.upper]) as experience:
            assert "Lost the connection" in experience.gather(parcels(6), scheduler=scheduler.address).stopped
            assert experience.learn(parcels(6)).complete
            assert [insight.text for insight in experience.insights] == [LESSON]
        assert len(server.requests) == alone[0].gather.calls + alone[0].extract.calls


@pytest.mark.slow
def test_no_scheduler_and_no_worker_are_named(cli, jsonl, tmp_path):
    options = ["gather", jsonl("tasks.jsonl", parcels(2)), "--model", "m", "--timeout", 1, "--scheduler"]
    assert "tcp://HOST:PORT" in cli(*options, "somewhere", status=2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Could not connect" in cli(*options, f"127.0.0.1:{closed.getsockname()[1]}", status=3)
    with dask(tmp_path, workers=0) as scheduler:
        assert "dask worker tcp://" in cli(*options, scheduler.address, status=3)


def test_runs_of_your_own_agent_on_the_workers_count_as_calls(experience, cluster):
    report = experience.gather(parcels(6), agent=lambda task, guidance: "north", scheduler=cluster.address, max_calls=2)
    assert (report.solved, "--max-calls" in report.stopped) == (2, True)


def test_a_score_on_another_scale_from_a_worker_withdraws_the_successes_before_it(experience, cluster):
    Path("rating.py").write_text("def act(task, guidance): return 'x'\ndef stars(task, _): return int(task.expected)")
    tasks = [{"question": f"Poem {n}", "answer": mark} for n, mark in enumerate("114")]
    parts = {"agent": f"{Path('rating.py').absolute()}:act", "evaluator": f"{Path('rating.py').absolute()}:stars"}
    with pytest.raises(InputError, match="Withdrew 2 earlier successes"):
        experience.gather(tasks, **parts, scheduler=cluster.address, concurrency=1)
    assert experience.status().successes == 0


def test_a_worker_gives_an_insight_at_its_step(cluster, experience, server):
    experience.insights.add(LESSON, trigger={"action": "upper", "result": "label"})
    server.script = using_a_tool
    report = experience.evaluate(parcels(2), tools=[str.upper], scheduler=cluster.address)
    assert [arm.solved for arm in report.arms.values()] == [0, 2]
