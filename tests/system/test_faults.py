"""Broken servers, small windows and broken stores. Every fault is seeded."""

import os
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from support.files import contents
from support.loopback import TRANSIENT, error, text_of
from support.scripted import LESSON, depot, parcels

from expel import ExpelError, Experience


@pytest.fixture
def learned(server):
    def learn(store, script, **settings):
        server.script = script
        with Experience(store, model="scripted", base_url=server.url, **settings) as experience:
            assert (report := experience.learn(parcels(12))).complete, report
        return contents(store)

    return learn


def test_a_fifth_of_the_replies_broken_changes_nothing(learned, clock):
    asked, met = Counter(), set()

    def unreliable(request):
        asked[text := text_of(request)] += 1
        dice = random.Random(f"{text} {asked[text]}")
        if dice.random() >= 0.2:
            return depot(request)
        met.add(fault := dice.choice([*TRANSIENT, "hang"]))
        return TRANSIENT.get(fault) or time.sleep(4) or "late"

    assert learned("shaken", unreliable, timeout=3, width=4) == learned("calm", depot, width=4)
    assert len(met) >= 6


@pytest.mark.parametrize("headers", [{"Retry-After": "soon"}, {"Retry-After": "1"}])
def test_an_outage_of_fifteen_seconds_changes_nothing(learned, server, clock, headers):
    began = []

    def down_for_a_while(request):
        began.extend([clock.now] * (len(server.requests) >= 10))
        return error(503, headers=headers) if began and clock.now < began[0] + 15 else depot(request)

    assert learned("shaken", down_for_a_while) == learned("calm", depot)


def test_retry_after_is_waited_out(experience, server, clock):
    times = []
    server.script = lambda _: (
        times.append(clock.now) or ("fine" if times[1:] else error(429, headers={"Retry-After": "1.5"}))
    )
    assert (experience.run("Well?").answer, times[1] - times[0] >= 1.5) == ("fine", True)


def test_concurrency_falls_to_what_the_server_allows(experience, server):
    slots, refusals = threading.Semaphore(4), []

    def limited(request):
        if not slots.acquire(blocking=False):
            refusals.append(request)
            return error(429, headers={"Retry-After": "0.02"})
        time.sleep(0.05)
        slots.release()
        return "north"

    server.script = limited
    tasks = [{"instruction": f"Parcel {number}?", "expected": "north"} for number in range(120)]
    assert experience.gather(tasks, concurrency=32).solved == 120
    assert 0 < len(refusals) < 150, "Without the throttle there are about four hundred."


def small_window(characters, reply):
    return lambda request: error(400, code="context_length_exceeded") if len(text_of(request)) > characters else reply


def test_an_overflow_drops_the_least_similar_examples_and_says_so(experience, server, caplog):
    experience.insights.add(LESSON)
    for task in ("Where do the violins go?", "Where do the tyres go?", "Bake a cake."):
        experience.record(task, [{"thought": "Hm. " * 150, "action": "Finish[west]"}], success=True)
    server.script = small_window(1500, "north")
    for calls in (1, 0):
        tasks = [{"instruction": "Where do cellos go?", "expected": "north"}]
        result = experience.evaluate(tasks, arms="expel", reuse=True)
        assert (result.arms["expel"].solved, result.calls, "were shortened" in str(result)) == (1, calls, True)
    assert [text in text_of(server.requests[-1]) for text in (LESSON, "cellos", "violins", "cake")] == [1, 1, 1, 0]
    assert [message["role"] for message in server.requests[-1]["messages"]] == ["system", "user", "assistant", "user"]
    assert "were shortened" in caplog.text


def test_an_overflow_in_extraction_cuts_the_records(experience, server):
    experience.record("Read the log.", [{"action": "read[]", "observation": "line\n" * 5000}], success=True)
    server.script = small_window(4000, f"ADD: {LESSON}")
    assert experience.extract().applied == 1
    assert server.requests[-1]["messages"][0] == server.requests[0]["messages"][0]
    assert text_of(server.requests[-1]).endswith("Your operations:")


@pytest.mark.parametrize("limit", [1, 7, 20])
def test_the_call_limit_is_exact_under_concurrency(experience, server, limit):
    server.script = lambda request: time.sleep(random.random() / 50) or depot(request)
    assert experience.learn(parcels(12), max_calls=limit, concurrency=12).gather.calls == limit == len(server.requests)


def test_tokens_overshoot_by_no_more_than_the_calls_in_flight(experience, server):
    server.script = lambda request: time.sleep(0.02) or depot(request)
    assert 500 <= experience.gather(parcels(12), max_tokens=500, concurrency=4).usage.tokens < 500 + 4 * 110


def expel(server, *words, before=()):
    command = [*before, sys.executable, "-m", "expel", *words, "--model", "scripted", "--base-url", server.url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, " ".join((done.stdout + done.stderr).split())


@pytest.mark.skipif(not shutil.which("bwrap"), reason="the small and the read-only disk are bubblewrap's")
def test_a_full_disk_and_a_read_only_folder(learned, server, jsonl):
    whole, here = learned("calm", depot), str(Path.cwd())
    jsonl("tasks.jsonl", parcels(12))
    Path("disk").mkdir()
    mounts = ["bwrap", "--dev-bind", "/", "/"]
    small = [
        *mounts,
        "--size",
        "700000",
        "--tmpfs",
        f"{here}/disk",
        "sh",
        "-c",
        '"$@"; s=$?; cp -r disk/s rescued; exit $s',
        "-",
    ]
    status, said = expel(server, "learn", "tasks.jsonl", "--store", "disk/s", before=small)
    assert (status, "The disk is full" in said) == (3, True), said
    paid = len(server.requests)
    assert learned("rescued", depot) == whole
    assert len(server.requests) - paid < 12 * 3 + 14

    read_only = [*mounts, "--ro-bind", f"{here}/calm", f"{here}/calm"]
    status, said = expel(server, "gather", "tasks.jsonl", "--store", "calm", "--max-trials", "5", before=read_only)
    assert (status in (2, 3), "Check the permissions" in said, contents("calm")) == (True, True, whole), said


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_database_is_named_and_not_written_to(learned, server, seed):
    learned("store", depot)
    path, dice = Path("store/expel.db"), random.Random(seed)
    data = bytearray(path.read_bytes())
    for page in dice.sample(range(1, len(data) // 4096), len(data) // 4096 // 2):
        data[page * 4096 : page * 4096 + 4096] = dice.randbytes(4096)
    path.write_bytes(data)
    server.requests.clear()
    with (
        Experience("store", model="scripted", base_url=server.url) as experience,
        pytest.raises(ExpelError, match="restore an export"),
    ):
        experience.learn([{"instruction": "A new one?", "expected": "north"}])
    assert (path.read_bytes() == data, server.requests) == (True, [])


def test_two_learners_the_server_and_a_curator_lose_nothing(experience, server, serve, jsonl):
    import httpx2

    server.script = lambda request: time.sleep(0.02) or depot(request)
    url, options = serve(), ["--store", "store", "--model", "m", "--base-url", server.url, "--concurrency", "2"]
    files = [jsonl(f"{start}.jsonl", parcels(6, start)) for start in (0, 6)]
    learners = [subprocess.Popen([sys.executable, "-m", "expel", "learn", f, *options], env=os.environ) for f in files]
    mine, rounds = experience.insights.add("Sign every label."), 0
    while any(learner.poll() is None for learner in learners):
        log = {"task": f"Errand {rounds}", "answer": "Lost.", "success": False}
        assert httpx2.post(f"{url}/api/trajectories", json=log, trust_env=False).is_success
        experience.insights.upvote(mine.id)
        rounds += 1
        time.sleep(0.05)
    status = experience.status()
    assert ([learner.returncode for learner in learners], status.trajectories) == ([0, 0], 24 + rounds)
    by_person = [r for r in experience.insights.history(mine.id) if r.source == "person"]
    assert (len(by_person), status.pending_batches, LESSON in str(experience.recall("x", k=0))) == (1 + rounds, 0, True)
