"""How long the frequent calls take, from Python, over HTTP, as commands and as pages, on a store of a given size.

    python scripts/page_speed.py [--trajectories 100000] [--only python http commands pages]

The store is made up, and is kept, so that a second run starts at once. Times are the processor's, as Linux gives them.
"""

import argparse
import json
import multiprocessing
import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
import numpy as np
from scale import tickets
from serving import serving
from speed import endpoint

from expel import Experience, Trigger

DRAW = random.Random(0)
VOCABULARY = ["".join(DRAW.choices("aeioubdklmnprst", k=DRAW.randint(3, 8))) for _ in range(5000)]
TICKETS = tickets("train") + tickets("test")
INSIGHTS, EMBEDDED, OFTEN = 25, 64, 200


def words(length: int) -> str:
    return " ".join(DRAW.choices(VOCABULARY, k=length))


def ticket() -> str:
    return " ".join([*DRAW.choice(TICKETS)[:8], *DRAW.choice(TICKETS)[-8:], f"(order {DRAW.randrange(10**6)})"])


def customer() -> dict[str, Any]:
    """A record in English, with personal data in each of its four steps."""
    who = f"Dana Reyes, dana{DRAW.randrange(10**6)}@mail.org, phone +1 415 555 0132, card 4111 1111 1111 1111"
    steps = [{"thought": ticket(), "action": "lookup[order]", "observation": f"{who}. {ticket()}"} for _ in range(4)]
    return {"task": ticket(), "steps": steps, "success": True}


def build(experience: Experience, count: int) -> None:
    """Each task fails once and is then solved, in four steps of about 50 words."""
    with TemporaryDirectory() as folder:
        with (log := Path(folder, "log.jsonl")).open("w") as file:
            for number in range(experience._store.pool.counts()["tasks"], count // 2):
                task = f"Errand {number}: {words(15)}"
                for success in (False, True):
                    steps = [{"thought": words(15), "action": words(3), "observation": words(32)} for _ in range(4)]
                    file.write(json.dumps({"task": task, "steps": steps, "success": success}) + "\n")
        if log.stat().st_size:
            experience.trajectories.import_file(log)
    while len(experience.insights) < INSIGHTS:
        experience.insights.add(words(20))
    while experience.insights.version < count // 10:
        experience.insights.upvote(f"i{DRAW.randint(1, INSIGHTS)}")
    if not experience._store.vectors.count():
        blend_vectors(experience)
    experience.recall("The first recall builds the index.")


def blend_vectors(experience: Experience) -> None:
    """Embedding every task would take minutes, so each gets a random blend of the real vectors of a few."""
    store = experience._store
    keys, texts = zip(*store.vectors.missing(), strict=True)
    real = store.index.embed(texts[:EMBEDDED])
    weights = np.random.default_rng(0).normal(size=(len(keys), len(real))) / len(real) ** 0.5
    blends = real.mean(axis=0) + weights @ (real - real.mean(axis=0))
    store.vectors.add(store.index.embedder_name, keys, texts, blends / np.linalg.norm(blends, axis=1, keepdims=True))


def processor_time(pid: int) -> float:
    """On the clock that C's `clock_getcpuclockid` names, which also counts the threads that have ended."""
    return time.clock_gettime(~pid << 3 | 2)


def childrens_time() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(clock: Callable[[], float], name: str, call: Callable[[], object], repeats: int = 5) -> None:
    """The first call is shown apart. A p95 is given only for many calls."""
    busy, waited = [], []
    for _ in range(repeats + 1):
        before, started = clock(), time.perf_counter()
        call()
        waited.append(1000 * (time.perf_counter() - started))
        busy.append(1000 * (clock() - before))
    slow = [f"{quantiles(times[1:], n=20)[-1]:.1f}" if repeats >= OFTEN else "" for times in (busy, waited)]
    print(f"| {name} | {busy[0]:.0f} | {median(busy[1:]):.1f} | {slow[0]} | {slow[1]} |", flush=True)


def python(store: Path, one: str, count: int) -> None:
    def recall(task: str) -> None:
        guidance = experience.recall(task)
        assert guidance.examples
        assert "@mail.org" not in str(guidance)

    def record() -> None:
        made = customer()
        experience.record(made["task"], made["steps"], success=True)

    def both() -> None:
        record()
        recall(ticket())

    with Experience(store) as experience:
        row, pool = partial(timed, time.process_time), experience.trajectories
        row("recall", lambda: recall(f"Errand: {words(15)}"), OFTEN)
        row("record", record, OFTEN)
        row("recall, of examples with personal data", lambda: recall(ticket()), OFTEN)
        row("record, then recall", both)
        row("status", experience.status, 3)
        row("insights list", experience.insights.overview)
        row("insights add", lambda: experience.insights.add(words(20)))
        row("insights show", lambda: (experience.insights.status("i1"), experience.insights.history("i1")))
        row("trajectories list", lambda: pool.select(limit=50))
        row("trajectories search", lambda: pool.search(words(2)))
        row("trajectories show", lambda: pool.get(one))
        row("feedback", lambda: experience.feedback(one, success=False, feedback=words(5)))
        experience.insights.add("Check the order's number.", trigger=Trigger(result=("no such order",)))
        guidance = experience.recall(ticket())
        row("for_step", lambda: guidance.for_step(customer()["steps"]), OFTEN)


def http(store: Path, one: str, count: int) -> None:
    ports: multiprocessing.Queue[int] = multiprocessing.Queue()
    multiprocessing.Process(target=endpoint, args=(ports,), daemon=True).start()
    with (
        serving(store, "--base-url", f"http://127.0.0.1:{ports.get()}/v1") as (url, pid),
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):

        def row(name: str, path: str, body: Callable[[], object] | None = None, repeats: int = 5) -> None:
            def call() -> None:
                (client.post(path, json=body()) if body else client.get(path)).raise_for_status()

            timed(partial(processor_time, pid), name, call, repeats)

        def turn() -> object:
            return {"model": "instant", "messages": [{"role": "user", "content": f"Errand: {words(15)}"}]}

        row("recall", "/api/recall", lambda: {"task": f"Errand: {words(15)}"}, OFTEN)
        row("the proxy's first turn", "/v1/chat/completions", turn, OFTEN)
        row("record", "/api/trajectories", customer)
        row("status", "/api/status", repeats=3)
        row("insights list", "/api/insights")
        row("insights add", "/api/insights", lambda: {"text": words(20)})
        row("trajectories list", "/api/trajectories?limit=50")
        row("trajectories search", "/api/trajectories?q=nonsense")
        row("trajectories show", f"/api/trajectories/{one}")
        row("feedback", "/api/feedback", lambda: {"trajectory": one, "success": False, "feedback": words(5)})


def commands(store: Path, one: str, count: int) -> None:
    def row(name: str, *arguments: str) -> None:
        def call() -> None:
            given = [argument or words(15) for argument in arguments]
            command = [sys.executable, "-m", "expel", *name.split(), *given, "--store", str(store)]
            subprocess.run(command, check=True, capture_output=True)

        timed(childrens_time, name, call, 3)

    row("recall", "")
    row("status")
    row("insights list")
    row("insights add", "")
    row("insights show", "i1")
    row("trajectories list")
    row("trajectories search", "nonsense")
    row("trajectories show", one)
    row("trajectories feedback", one, "--failed")


def pages(store: Path, one: str, count: int) -> None:
    paths = {
        "the insight list": "/",
        "an insight": "/insights/i1",
        "the history": "/history",
        "an old version against today's": f"/history/{count // 20}",
        "trajectories, first page": "/trajectories",
        "trajectories, last page of the failed": f"/trajectories?result=failed&page={count // 100}",
        "a search with many hits": "/trajectories?q=errand",
        "a search with none": "/trajectories?q=nowhere-at-all",
        "a search with none, in common letters": "/trajectories?q=nonsense",
        "one trajectory": f"/trajectories/{one}",
        "before deleting it": f"/trajectories/{one}/delete",
        "review": "/review",
        "rejected candidates": "/rejected",
        "label, with nothing left": "/label",
        "examples": "/examples",
        "examples, a late page": f"/examples?page={count // 200}",
        "examples to approve": "/examples?unapproved=true",
        "excluded examples": "/examples?excluded=true",
        "runs": "/runs",
        "skills": "/skills",
        "releases": "/releases",
    }
    with serving(store) as (url, pid), httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:

        def show(path: str) -> None:
            client.get(path).raise_for_status()

        for name, path in paths.items():
            timed(partial(processor_time, pid), name, partial(show, path))


def main() -> None:
    ways = {way.__name__: way for way in (python, http, commands, pages)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trajectories", type=int, default=100_000)
    parser.add_argument("--store", type=Path)
    parser.add_argument("--only", nargs="+", choices=ways, default=ways)
    options = parser.parse_args()
    with Experience(options.store or f"stores/speed-{options.trajectories}") as experience:
        build(experience, options.trajectories)
        one = experience.trajectories.select(limit=1)[0].id
    for name in options.only:
        print(f"\n| {name}, ms | First | Median | p95 | p95 by the clock |\n|---|---|---|---|---|")
        DRAW.seed(name)
        with TemporaryDirectory() as folder:
            ways[name](shutil.copytree(experience.folder, Path(folder, "store")), one, options.trajectories)


if __name__ == "__main__":
    main()
