"""What Dask's workers gain on an environment that keeps a core busy, and what an attempt on them costs.

    python scripts/cluster_speed.py

The scheduler and one worker a core run on 127.0.0.1. The model is scripted, and answers at once.
"""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from tempfile import TemporaryDirectory
from typing import Any

from distributed import LocalCluster

from expel import Experience

TASKS, STEPS, SQUARES = 32, 3, 4_000_000


def busy(squares: int) -> int:
    return sum(number * number for number in range(squares))


class Mill:
    """Its steps are pure Python, so threads cannot share them out."""

    squares, turns = SQUARES, 0

    def reset(self) -> str:
        return "A mill."

    def step(self, command: str) -> tuple[str, float, bool, bool, dict]:
        busy(self.squares)
        self.turns += 1
        return f"Turn {self.turns}.", float(self.turns == STEPS), self.turns == STEPS, False, {}


class IdleMill(Mill):
    squares = 0


def seconds(environment: type, tasks: int, **settings: Any) -> float:
    with TemporaryDirectory() as store, Experience(store, model=lambda messages: "Action: turn") as experience:
        started = time.perf_counter()
        report = experience.gather([f"Grind sack {n}." for n in range(tasks)], environment=environment, **settings)
        assert report.solved == tasks, report
        return time.perf_counter() - started


def main() -> None:
    cores = os.cpu_count() or 1
    alone = seconds(Mill, TASKS)
    with ProcessPoolExecutor(cores) as pool:
        started = time.perf_counter()
        list(pool.map(busy, [SQUARES] * TASKS * STEPS))
        bare = time.perf_counter() - started
    with LocalCluster(n_workers=cores, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        scheduler = {"scheduler": cluster.scheduler_address}
        seconds(IdleMill, 8 * cores, **scheduler)  # The workers import expel.
        spread, idle = seconds(Mill, TASKS, **scheduler), seconds(IdleMill, 300, concurrency=32, **scheduler)
    print(f"One process: {alone:.1f} s. {cores} workers: {spread:.1f} s, {alone / spread:.2f} times as fast.")
    print(f"The steps alone, in {cores} bare processes: {bare:.1f} s, {alone / bare:.2f} times.")
    print(f"With no work in the steps, the cluster makes {300 * STEPS / idle:.0f} model calls a second.")


if __name__ == "__main__":
    main()
