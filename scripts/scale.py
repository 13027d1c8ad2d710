"""Import, export, batching and recall on a store of 10,000 trajectories, and of 100,000.

    python scripts/scale.py [--sizes 10000 100000]

Each task fails once and is then solved, in four steps of about 50 words. Its text joins halves of the demo's tickets.
Each step runs in a new process, whose peak memory is shown.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median, quantiles
from tempfile import TemporaryDirectory

import expel.tasks
from expel import Experience

DEMO = Path(expel.tasks.__file__).parent / "demo"
QUERIES, TOP = 200, 10


def tickets(name: str) -> list[list[str]]:
    rows = map(json.loads, (DEMO / f"{name}.jsonl").read_text(encoding="utf-8").splitlines())
    return [row["instruction"].split() for row in rows]


def write_log(path: Path, count: int) -> None:
    dice, texts = random.Random(0), tickets("train") + tickets("test")
    vocabulary = [word for text in texts for word in text]

    def words(length: int) -> str:
        return " ".join(dice.choices(vocabulary, k=length))

    with path.open("w", encoding="utf-8") as file:
        for number in range(count // 2):
            task = " ".join([*dice.choice(texts)[:8], *dice.choice(texts)[-8:], f"(order {number})"])
            for success in (False, True):
                steps = [{"thought": words(15), "action": words(3), "observation": words(32)} for _ in range(4)]
                file.write(json.dumps({"task": task, "steps": steps, "success": success}) + "\n")


def step(name: str, folder: Path) -> tuple[float, float, str]:
    with Experience(folder / "store", model=lambda messages: "NONE") as experience:
        started, said = time.perf_counter(), ""
        if name == "import":
            experience.trajectories.import_file(folder / "log.jsonl")
        elif name == "export":
            experience.trajectories.export_file(folder / "out.jsonl")
        elif name == "batching":
            experience.extract(max_calls=0)
        elif name == "embedding and indexing":
            experience.recall("The first recall catches up.")
        else:
            said = recalls(experience)
        return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, said


def recalls(experience: Experience) -> str:
    dice, texts, times, shares = random.Random(1), tickets("test"), [], []
    queries = [" ".join([*dice.choice(texts)[:10], *dice.choice(texts)[-5:]]) for _ in range(QUERIES)]
    experience.recall("This loads the embedder and the index.")
    for query in queries:
        started = time.perf_counter()
        experience.recall(query)
        times.append(1000 * (time.perf_counter() - started))
    store = experience._store
    for query in queries:
        exact = set(islice(store.vectors.ranked(store.index.embed([query])[0]), TOP))
        shares.append(len(exact & set(islice(store.index.nearest(query), TOP))) / TOP)
    slow = quantiles(times, n=20)[-1]
    return f"median {median(times):.0f} ms, p95 {slow:.0f} ms, {fmean(shares):.3f} of the exact top {TOP}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    for size in parser.parse_args().sizes:
        with TemporaryDirectory() as name:
            write_log((folder := Path(name)) / "log.jsonl", size)
            for what in ("import", "export", "batching", "embedding and indexing", "recall"):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, megabytes, said = fresh.submit(step, what, folder).result()
                print(f"{size:,} {what}: {said or f'{seconds:.1f} s'}, {megabytes:.0f} MB", flush=True)
            started = time.perf_counter()
            words = [sys.executable, "-m", "expel", "recall", "My parcel is late.", "--store", f"{folder}/store"]
            subprocess.run(words, check=True, capture_output=True)
            print(f"{size:,} a cold `expel recall`: {time.perf_counter() - started:.1f} s")
            sizes = [(path.name, path.stat().st_size / 2**20) for path in folder.glob("store/**/*") if path.is_file()]
            database = sum(megabytes for file, megabytes in sizes if file.startswith("expel.db"))
            print(f"{size:,} on disk: {database:.0f} MB, and {sum(dict(sizes).values()) - database:.0f} MB of index")


if __name__ == "__main__":
    main()
