"""How often the verdicts are wrong, and how often they find what is there.

    python scripts/error_rates.py [--runs 2000] [--seed 0]

No model is involved. Outcomes are drawn at random with a known truth, and go through the functions that `eval` and
`insights audit` use. The last table applies the rule of `learn --validate`.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from expel.evidence import paired, regression
from expel.evidence.audit import subset

Arms = tuple[np.ndarray, np.ndarray]
INSIGHTS, TASKS, BASE_RATE = 10, 200, 0.6


def coins(random: Generator, tasks: int, before: float, after: float) -> Arms:
    """All tasks are alike, which is the hardest case: pairing gains nothing."""
    return random.random(tasks) < before, random.random(tasks) < after


def repeated(random: Generator, tasks: int, gain: float = 0) -> Arms:
    """Five attempts each. A task is easier in one arm or the other, so its attempts are not independent."""
    rates = random.beta(0.5, 0.5, (2, tasks))
    rates[1] += 2 * gain * (1 - rates[1])
    return tuple(random.binomial(5, rates) / 5)


def graded(random: Generator, tasks: int, gain: float = 0) -> Arms:
    """Skewed scores between 0 and 1."""
    before, after = random.beta(1, 4, (2, tasks))
    return before, after + gain * (1 - after) / 0.8


def comparisons(draw: Callable[[], Arms], truth: float, runs: int) -> str:
    results = [paired.contrast(*(arm.astype(float).tolist() for arm in draw())) for _ in range(runs)]
    helps, hurts = (np.mean([result.finding == name for result in results]) for name in ("helps", "hurts"))
    covered = np.mean([result.interval[0] <= truth <= result.interval[1] for result in results])
    return f"{helps:.1%} | {hurts:.1%} | {covered:.1%}"


def audit(random: Generator, rollouts: int, harm: float, tasks: int = TASKS) -> list[str]:
    """Whenever the first insight is shown, it fails one fixed share of the tasks. The others do nothing."""
    rates = random.beta(BASE_RATE * 5, (1 - BASE_RATE) * 5, tasks)
    spoiled = random.permutation(tasks) < harm * tasks
    task, seed = np.arange(rollouts // 2) % tasks, random.integers(2**32)
    ids = [f"i{number}" for number in range(INSIGHTS)]
    shown = np.array([subset(ids, seed, pair) for pair in range(len(task))])
    first, second = (
        (random.random(len(task)) < rates[task]) & ~(spoiled[task] & side[:, 0]) for side in (shown, ~shown)
    )
    effects = regression.effects(shown.tolist(), (first.astype(float) - second).tolist(), task.tolist(), span=1)
    return [effect.finding for effect in effects] if effects else ["inconclusive"] * INSIGHTS


def audits(random: Generator, rollouts: int, harm: float, tasks: int, runs: int) -> str:
    verdicts = np.array([audit(random, rollouts, harm, tasks) for _ in range(runs)])
    found = verdicts != "inconclusive"
    false = found[:, 1:] if harm else found
    named = f"{np.mean(verdicts[:, 0] == 'hurts'):.1%}" if harm else ""
    return f"{named} | {np.mean(false.sum(axis=1) / np.maximum(1, found.sum(axis=1))):.1%}"


def kept(random: Generator, tasks: int, change: float, runs: int) -> str:
    arms = (coins(random, tasks, BASE_RATE, BASE_RATE + change) for _ in range(runs))
    return f"{np.mean([after.sum() >= before.sum() for before, after in arms]):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, runs = np.random.default_rng(options.seed), options.runs

    print("| Truth | Tasks | helps | hurts | Interval holds the truth |\n|---|---|---|---|---|")
    for name, draw, truth, sizes in (
        ("no effect, 50% in both arms", partial(coins, before=0.5, after=0.5), 0, (20, 100)),
        ("no effect, 5 repeats", repeated, 0, (20, 100)),
        ("no effect, graded scores", graded, 0, (20, 100)),
        ("50% to 70%", partial(coins, before=0.5, after=0.7), 0.2, (50, 100, 200)),
        ("50% to 70%, 5 repeats", partial(repeated, gain=0.2), 0.2, (100,)),
        ("scores from 0.20 to 0.28", partial(graded, gain=0.08), 0.08, (100,)),
    ):
        for tasks in sizes:
            print(f"| {name} | {tasks} | {comparisons(partial(draw, random, tasks), truth, runs)} |", flush=True)

    print("\n| Of 10 insights | Tasks | Rollouts | It is named | False discovery rate |\n|---|---|---|---|---|")
    for harm, tasks, rollouts in ((0, 20, 200), (0, TASKS, 1200), (0.25, TASKS, 600), (0.25, TASKS, 1200)):
        name = "one fails a quarter of the tasks" if harm else "none matters"
        print(f"| {name} | {tasks} | {rollouts:,} | {audits(random, rollouts, harm, tasks, runs)} |", flush=True)

    print(
        "\n| The new list is kept, if it is | 20 points worse | 10 worse | the same | 10 better |\n" + "|---" * 5 + "|"
    )
    for tasks in (20, 100):
        print(
            f"| {tasks} tasks held back | "
            + " | ".join(kept(random, tasks, c, runs) for c in (-0.2, -0.1, 0, 0.1))
            + " |"
        )


if __name__ == "__main__":
    main()
