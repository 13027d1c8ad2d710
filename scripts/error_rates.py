"""How often the verdicts are wrong, and how often they find what is there.

    python scripts/error_rates.py [--runs 2000] [--seed 0] [--table NAME]

No model is involved. Outcomes are drawn at random with a known truth, and go through the functions that `eval` and
`insights audit` use. With errors, a simulated agent goes through the rollouts too.
The last table applies the rule of `learn --validate`.
"""

import argparse
import asyncio
import itertools
from collections.abc import Callable
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.random import Generator

from expel import Guidance, Insight, Task
from expel.evidence import macro_f1, paired, regression
from expel.evidence.audit import coin_flips, first_half
from expel.evidence.comparison import compare
from expel.evidence.paired import Contrast
from expel.evidence.rollouts import Rollout, roll_out
from expel.retry.trials import TrialLoop
from expel.runners.concurrent import Runner

Arms = tuple[np.ndarray, np.ndarray]
Agent = Callable[[int, np.ndarray], bool]
Deal = Callable[..., set[str]]
HEADING = "| Truth | Tasks | helps | hurts | Interval holds the truth |\n|---|---|---|---|---|"
INSIGHTS, WORKING, BASE_RATE = 10, 5, 0.6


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


def of_means(draw: Callable[..., Arms], random: Generator, tasks: int, **options: float) -> Contrast:
    return paired.contrast(*(arm.astype(float).tolist() for arm in draw(random, tasks, **options)))


def rates(draw: Callable[[], Contrast], truth: float, runs: int) -> str:
    results = [draw() for _ in range(runs)]
    helps, hurts = (np.mean([result.finding == name for result in results]) for name in ("helps", "hurts"))
    covered = np.mean([result.interval[0] <= truth <= result.interval[1] for result in results])
    return f"{helps:.1%} | {hurts:.1%} | {covered:.1%}"


def with_errors(random: Generator, tasks: int, raises: Callable[[int, int, bool, bool], bool], gain: float) -> Contrast:
    """`raises` takes the number of the call, the task's, whether it is guided, and whether it would be solved."""
    solved, calls = coins(random, tasks, 0.5, 0.5 + gain), itertools.count()

    async def agent(task: Task, guidance: Guidance) -> str:
        number, guided = int(task.id), bool(guidance.insights)
        if raises(next(calls), number, guided, solved[guided][number]):
            raise ConnectionError
        return "yes" if solved[guided][number] else "no"

    async def evaluator(task: Task, attempt: object) -> bool:
        return str(attempt) == "yes"

    arms = {"none": Guidance(), "expel": Guidance(insights=(Insight(id="i1", text="A rule.", count=1),))}
    plan = [
        Rollout(Task(id=str(number), instruction=f"Task {number}"), arm, (arm,), guidance)
        for start in range(0, tasks, 32)
        for arm, guidance in arms.items()
        for number in range(start, min(start + 32, tasks))
    ]
    unstored = SimpleNamespace(write=lambda key, arm, trial, told: trial)
    with closing(asyncio.new_event_loop()) as loop:
        results = loop.run_until_complete(roll_out(plan, TrialLoop(agent, evaluator), unstored, Runner()))
    return compare(plan, results, list(arms), "success").arms["expel"]


def outage(random: Generator, tasks: int, calls: int) -> Contrast:
    """It begins at a random call."""
    start = random.integers(2 * tasks)
    return with_errors(random, tasks, lambda call, *_: start <= call < start + calls, 0)


def confusion(shares: np.ndarray, recalls: np.ndarray) -> np.ndarray:
    """How often each class gets each answer. A wrong answer names a common class more often."""
    wrong = shares * (1 - np.eye(len(shares)))
    return np.diag(recalls) + wrong / wrong.sum(axis=1, keepdims=True) * (1 - recalls)[:, None]


def true_f1(shares: np.ndarray, recalls: np.ndarray) -> float:
    return float(np.mean(2 * shares * recalls / (shares + shares @ confusion(shares, recalls))))


def classified(random: Generator, tasks: int, shares: np.ndarray, *recalls: np.ndarray) -> Contrast:
    truth = random.choice(len(shares), tasks, p=shares)
    answers = (
        (confusion(shares, arm).cumsum(axis=1)[truth] < random.random((tasks, 1))).sum(axis=1) for arm in recalls
    )
    seen = {*truth}
    return macro_f1.contrast([*map(str, truth)], *([[str(n) if n in seen else None] for n in arm] for arm in answers))


def noisy_agent(random: Generator, tasks: int, harm: float) -> Agent:
    """Whenever the first insight is shown, it fails one fixed share of the tasks. The others do nothing."""
    rates = random.beta(BASE_RATE * 5, (1 - BASE_RATE) * 5, tasks)
    spoiled = random.permutation(tasks) < harm * tasks
    return lambda task, shown: random.random() < rates[task] and not (spoiled[task] and shown[0])


def steady_agent(random: Generator, tasks: int, harm: float) -> Agent:
    """As at temperature 0. The first insight breaks a share of the tasks, and the next four each fix as many."""
    decides = np.where(np.arange(tasks) // INSIGHTS < harm * tasks, np.arange(tasks) % INSIGHTS, INSIGHTS)
    solved = random.random(tasks) < BASE_RATE

    def agent(task: int, shown: np.ndarray) -> bool:
        return solved[task] if (insight := decides[task]) >= WORKING else shown[insight] != (insight == 0)

    return agent


def audit(random: Generator, agent: Agent, tasks: int, rollouts: int, deal: Deal) -> list[str]:
    """The insights concern the tasks by turns. For one task in four, the embedder ranks another one first."""
    ids, seed = [f"i{number}" for number in range(INSIGHTS)], int(random.integers(2**32))
    by_fit = [[ids[n] for n in random.permutation(INSIGHTS)] for _ in range(tasks)]
    for task in np.flatnonzero(random.random(tasks) < 0.75):
        by_fit[task].sort(key=ids[task % INSIGHTS].__ne__)
    dealt = [(pair % tasks, pair // tasks) for pair in range(rollouts // 2)]
    halves = [deal(by_fit[task], seed, str(task), turn) for task, turn in dealt]
    shown = np.array([[one in half for one in ids] for half in halves])
    changes = [float(agent(task, row)) - agent(task, ~row) for (task, _), row in zip(dealt, shown, strict=True)]
    effects = regression.effects(shown.tolist(), changes, [task for task, _ in dealt], span=1)
    return [effect.finding for effect in effects] if effects else ["inconclusive"] * INSIGHTS


def audits(random: Generator, agent_of: Callable, harm: float, tasks: int, rollouts: int, deal: Deal, runs: int) -> str:
    verdicts = np.array([audit(random, agent_of(random, tasks, harm), tasks, rollouts, deal) for _ in range(runs)])
    found = verdicts != "inconclusive"
    false = found[:, (WORKING if agent_of is steady_agent else 1) if harm else 0 :]
    named = f"{np.mean(verdicts[:, 0] == 'hurts'):.1%}" if harm else ""
    return f"{named} | {np.mean(false.sum(axis=1) / np.maximum(1, found.sum(axis=1))):.1%}"


def kept(random: Generator, tasks: int, change: float, runs: int) -> str:
    arms = (coins(random, tasks, BASE_RATE, BASE_RATE + change) for _ in range(runs))
    return f"{np.mean([after.sum() >= before.sum() for before, after in arms]):.0%}"


def means_table(random: Generator, runs: int) -> None:
    print(HEADING)
    for name, draw, truth, sizes in (
        ("no effect, 50% in both arms", partial(coins, before=0.5, after=0.5), 0, (20, 100)),
        ("no effect, 5 repeats", repeated, 0, (20, 100)),
        ("no effect, graded scores", graded, 0, (20, 100)),
        ("50% to 70%", partial(coins, before=0.5, after=0.7), 0.2, (50, 100, 200)),
        ("50% to 70%, 5 repeats", partial(repeated, gain=0.2), 0.2, (100,)),
        ("scores from 0.20 to 0.28", partial(graded, gain=0.08), 0.08, (100,)),
    ):
        for tasks in sizes:
            print(f"| {name} | {tasks} | {rates(partial(of_means, draw, random, tasks), truth, runs)} |", flush=True)


def errors_table(random: Generator, runs: int) -> None:
    """The truth takes an error that follows the guidance for a failure, and ignores any other."""
    print(HEADING)
    draw = partial(with_errors, random, 60)
    for name, case, truth in (
        ("no effect; one call in ten raises", partial(draw, lambda *_: random.random() < 0.1, 0), 0),
        ("no effect; an outage of 30 calls", partial(outage, random, 60, 30), 0),
        ("no effect; an outage until the end", partial(outage, random, 60, 10**6), 0),
        ("no effect; with guidance, every failure raises", partial(draw, lambda c, n, g, ok: g and not ok, 0), 0),
        ("no effect; without it, every failure raises", partial(draw, lambda c, n, g, ok: not (g or ok), 0), 0),
        ("50% to 90%, but with guidance 2 in 3 raise", partial(draw, lambda c, n, g, ok: g and n % 3, 0.4), -0.2),
        ("50% to 80%; one call in 20 raises", partial(draw, lambda *_: random.random() < 0.05, 0.3), 0.3),
    ):
        print(f"| {name} | 60 | {rates(case, truth, runs)} |", flush=True)


def classes_table(random: Generator, runs: int) -> None:
    print(HEADING)
    rare, many = np.array([0.95, 0.05]), (zipf := 1 / np.arange(1, 21)) / zipf.sum()
    for name, shares, before, after, sizes in (
        ("no effect; 2 classes, one of 5%", rare, [0.9, 0.7], [0.9, 0.7], (100, 400)),
        ("no effect; 20 classes of uneven size", many, [0.6] * 20, [0.6] * 20, (200,)),
        ("the same macro F1 from other mistakes", rare, [0.9, 0.9], [0.98, 0.394], (100, 400)),
        ("the class of 5% is lost", rare, [0.95, 0.9], [1, 0], (100, 400)),
        ("20 classes, 60% to 75%", many, [0.6] * 20, [0.75] * 20, (200,)),
    ):
        recalls = np.array([before, after], dtype=float)
        truth = true_f1(shares, recalls[1]) - true_f1(shares, recalls[0])
        for tasks in sizes:
            found = rates(partial(classified, random, tasks, shares, *recalls), truth, runs)
            print(f"| {name} ({round(truth, 2) + 0:+.2f}) | {tasks} | {found} |", flush=True)


def audit_table(random: Generator, runs: int) -> None:
    print("| Of 10 insights | Tasks | Rollouts | It is named | False discovery rate |\n|---|---|---|---|---|")
    for name, agent, harm, tasks, rollouts, deal in (
        ("none matters", noisy_agent, 0, 20, 200, first_half),
        ("none matters", noisy_agent, 0, 200, 1200, first_half),
        ("one fails a quarter of the tasks", noisy_agent, 0.25, 200, 600, first_half),
        ("one fails a quarter of the tasks", noisy_agent, 0.25, 200, 1200, first_half),
        ("five each decide a tenth of the tasks", steady_agent, 0.1, 100, 600, first_half),
        ("the same, dealt by plain coin flips", steady_agent, 0.1, 100, 600, coin_flips),
    ):
        found = audits(random, agent, harm, tasks, rollouts, deal, runs)
        print(f"| {name} | {tasks} | {rollouts:,} | {found} |", flush=True)


def validation_table(random: Generator, runs: int) -> None:
    print("| The new list is kept, if it is | 20 points worse | 10 worse | the same | 10 better |\n" + "|---" * 5 + "|")
    for tasks in (20, 100):
        print(
            f"| {tasks} tasks held back | "
            + " | ".join(kept(random, tasks, c, runs) for c in (-0.2, -0.1, 0, 0.1))
            + " |"
        )


def main() -> None:
    tables = {
        "means": means_table,
        "errors": errors_table,
        "classes": classes_table,
        "audit": audit_table,
        "validation": validation_table,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--table", choices=tables, help="Print only this one.")
    options = parser.parse_args()
    for name in [options.table] if options.table else tables:
        tables[name](np.random.default_rng(options.seed), options.runs)
        print()


if __name__ == "__main__":
    main()
