"""What ten times the size costs in time, and what 1,000 scopes cost one server in memory.

    python scripts/growth.py [--scopes 1000]

No chat model is called. The server's memory is read from /proc, so that part needs Linux.
"""

import argparse
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
import numpy as np
from serving import serving

from expel import Attempt, Experience, Task, Trajectory, Verdict
from expel.learners.verified.grouping import Neighbours

_dice = random.Random(0)
_VOCABULARY = ["".join(_dice.choices("aeioubdklmnprst", k=_dice.randint(3, 8))) for _ in range(5000)]


def words(count: int) -> str:
    return " ".join(_dice.choices(_VOCABULARY, k=count))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def client_of(store: Path) -> Iterator[tuple[httpx2.Client, int]]:
    with serving(store) as (url, pid), httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
        yield client, pid


def status(experience: Experience, trials: int) -> float:
    for number in range(trials):
        experience.record("One task, tried again and again.", f"Answer {number}", success=number % 2 == 1)
    return median(seconds(experience.status) for _ in range(5))


def adding_skills(experience: Experience, skills: int) -> float:
    files = [experience.folder.parent / f"skill_{number}.py" for number in range(skills)]
    for file in files:
        file.write_text(f'def {file.stem}():\n    """{words(8)}."""\n    act("{words(3)}")\n')
    return seconds(lambda: [experience.skills.add(file) for file in files])


def list_page(experience: Experience, insights: int) -> float:
    """The slower case: the page after a change, when the list's flags must be found anew."""
    for _ in range(insights):
        experience.insights.add(f"{words(12)}.")
    times = []
    with client_of(experience.folder) as (client, _):
        for _ in range(5):
            experience.insights.add(f"{words(12)}.")
            times.append(seconds(lambda: client.get("/").raise_for_status()))
    return median(times)


def columns(experience: Experience, count: int) -> float:
    header = ["question", "answer", *(f"column {number}" for number in range(count))]
    rows = [header, *([words(5), *["1"] * (count + 1)] for _ in range(5))]
    (file := experience.folder.parent / "wide.csv").write_text("\n".join(map(",".join, rows)))
    return seconds(lambda: experience.read_tasks(file))


def grouping(experience: Experience, count: int) -> float:
    """The slower case: no failure is like another, so each is compared with all that are in reach."""
    tasks = [Task(instruction=words(12)) for _ in range(count)]
    vectors = np.random.default_rng(0).normal(0, 384**-0.5, (count, 384)).astype(np.float32)
    verdict = Verdict(success=False, feedback="The answer is wrong.")
    failures = [Trajectory(id=task.key, task=task, attempt=Attempt(), verdict=verdict) for task in tasks]
    return seconds(lambda: Neighbours(tasks, vectors, {}).groups(failures))


def growth() -> None:
    print("| | Size | Time | Ten times the size | Ratio |\n|---|---|---|---|---|")
    for measure, size in ((status, 500), (adding_skills, 40), (list_page, 100), (columns, 2000), (grouping, 2250)):
        times = []
        for count in (size, size, 10 * size):  # The first run only warms the process up.
            with TemporaryDirectory() as folder, Experience(Path(folder, "store")) as experience:
                times.append(1000 * measure(experience, count))
        _, small, large = times
        print(f"| {measure.__name__} | {size} | {small:,.0f} ms | {large:,.0f} ms | {large / small:.1f} |", flush=True)


def scopes(count: int) -> None:
    """Each tenant records three successes and recalls. It must get its own examples, and no others."""
    print("\n| Scopes | Server memory | Open files | Median recall |\n|---|---|---|---|")
    with TemporaryDirectory() as folder, client_of(Path(folder, "store")) as (client, pid):
        times = []
        for number in range(1, count + 1):
            client.headers["X-Expel-Scope"] = tenant = f"tenant {number}"
            for _ in range(3):
                record = {"task": words(12), "answer": f"For {tenant}.", "success": True}
                client.post("/api/trajectories", json=record).raise_for_status()
            reply = client.post("/api/recall", json={"task": words(12)}).raise_for_status()
            assert re.findall(r"For (tenant \d+)", reply.json()["text"]) == [tenant] * 3
            times.append(1000 * reply.elapsed.total_seconds())
            if number in (1, 100, count // 2, count):
                kilobytes = int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
                files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
                print(f"| {number:,} | {kilobytes / 1024:.0f} MB | {files} | {median(times):.0f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scopes", type=int, default=1000)
    count = parser.parse_args().scopes
    growth()
    scopes(count)


if __name__ == "__main__":
    main()
