"""How long the pages take on a large store of made-up trajectories.

    python scripts/page_speed.py [--trajectories 100000]

The store is kept, so that a second run starts at once. The server's processor time is read as Linux gives it.
"""

import argparse
import json
import random
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

from serving import serving

from expel import Experience

REVISIONS = 10_000


def build(experience: Experience, count: int) -> None:
    """Each task fails once and is then solved, in four steps of about 50 words."""
    draw = random.Random(0)
    vocabulary = ["".join(draw.choices("aeioubdklmnprst", k=draw.randint(3, 8))) for _ in range(5000)]

    def words(length: int) -> str:
        return " ".join(draw.choices(vocabulary, k=length))

    with TemporaryDirectory() as folder:
        with (log := Path(folder, "log.jsonl")).open("w") as file:
            for number in range(experience.status().trajectories // 2, count // 2):
                task = f"Errand {number}: {words(15)}"
                for success in (False, True):
                    steps = [{"thought": words(15), "action": words(3), "observation": words(32)} for _ in range(4)]
                    file.write(json.dumps({"task": task, "steps": steps, "success": success}) + "\n")
        if log.stat().st_size:
            experience.trajectories.import_file(log)
    while len(experience.insights) < 25:
        experience.insights.add(words(20))
    while experience.insights.version < REVISIONS:
        experience.insights.upvote(f"i{draw.randint(1, 25)}")


def processor_time(pid: int) -> float:
    return sum(int(thread.read_text().split()[0]) for thread in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trajectories", type=int, default=100_000)
    parser.add_argument("--store", type=Path, default=Path("stores/page-speed"))
    options = parser.parse_args()
    with Experience(options.store) as experience:
        build(experience, options.trajectories)
        one = experience.trajectories.select(limit=1)[0].id
    pages = {
        "the insight list": "/",
        "an insight": "/insights/i1",
        "the history": "/history",
        "an old version against today's": f"/history/{REVISIONS // 2}",
        "trajectories, first page": "/trajectories",
        "trajectories, last page of the failed": f"/trajectories?result=failed&page={options.trajectories // 100}",
        "a search with many hits": "/trajectories?q=errand",
        "a search with none": "/trajectories?q=nowhere-at-all",
        "a search with none, in common letters": "/trajectories?q=nonsense",
        "one trajectory": f"/trajectories/{one}",
        "before deleting it": f"/trajectories/{one}/delete",
        "review": "/review",
        "rejected candidates": "/rejected",
        "label, with nothing left": "/label",
        "examples": "/examples",
        "examples, a late page": f"/examples?page={options.trajectories // 200}",
        "examples to approve": "/examples?unapproved=true",
        "excluded examples": "/examples?excluded=true",
        "runs": "/runs",
        "skills": "/skills",
        "releases": "/releases",
    }
    with serving(options.store) as (url, pid):
        client = build_opener(ProxyHandler({}))
        print("| Page | First time, ms | Median of 9, ms | Processor, ms |\n|---|---|---|---|")
        for name, path in pages.items():
            times, before = [], processor_time(pid)
            for _ in range(9):
                start = time.perf_counter()
                client.open(url + path).read()
                times.append(time.perf_counter() - start)
            figures = times[0], median(times), (processor_time(pid) - before) / len(times)
            print(f"| {name} |", *(f"{1000 * seconds:.0f} |" for seconds in figures), flush=True)


if __name__ == "__main__":
    main()
