"""How often the verified learner admits a rule that does nothing, and one that works. The agent is simulated.

    python scripts/noise.py [--runs 100] [--tasks 60] [--small]

Each run goes through `learn`. Beside any true rule, the scripted writer proposes a new useless one for each topic.
"""

import argparse
import json
import random
from itertools import count
from tempfile import TemporaryDirectory

from expel import Experience, Guidance, Task

TRUE_RULE = "A fragile parcel goes north."
TOPICS = ("fragile glass", "frozen fish", "garden tools", "school books", "winter coats")
CASES = {
    "a coin flip for every attempt": (False, "fresh"),
    "a coin flip for every prompt, as at temperature 0": (False, "by prompt"),
    "the rule fixes a fifth, and the rest always succeed": (True, "none"),
    "the rule fixes a fifth, and the rest are coin flips": (True, "fresh"),
}
"""Whether a rule works, and how the other tasks go."""


def admits(works: bool, noise: str, seed: int, size: int, small: bool) -> tuple[bool, int]:
    """Whether the true rule ends on the list, or any rule where there is none; and how often the agent ran."""
    rng, numbers, runs = random.Random(seed), count(), count()
    tasks = [
        Task(id=str(n), instruction=f"Where does parcel {n} of {TOPICS[n % 5]} go?", expected="north")
        for n in range(size)
    ]

    async def agent(task: Task, guidance: Guidance) -> str:
        next(runs)
        if works and "fragile" in task.instruction:
            return "north" if TRUE_RULE in str(guidance) else "south"
        coin = random.Random(f"{seed} {task.id} {guidance}") if noise == "by prompt" else rng
        return "north" if noise == "none" else coin.choice(["north", "south"])

    def fix(failure: str) -> str:
        sign = "".join(chr(97 + int(digit)) for digit in str(next(numbers)))
        return TRUE_RULE if works and "fragile" in failure else f"Mind the sign {sign}x at the gate."

    async def writer(messages: list[dict[str, str]]) -> str:
        if '"causes"' not in messages[0]["content"]:  # A writer whose causes fix little gets the short prompt too.
            return f"ADD: {fix(messages[-1]['content'])}"
        failures = messages[-1]["content"].split("Solved:")[0].split("This fix was")[0].split("Failure ")[1:]
        found = {topic: [n for n, text in enumerate(failures, 1) if topic in text] for topic in TOPICS}
        causes = [{"cause": topic, "failures": own, "fix": fix(topic)} for topic, own in found.items() if own]
        return json.dumps({"causes": causes})

    with TemporaryDirectory() as store, Experience(store, agent=agent, insight_model=writer) as experience:
        assert experience.learn(tasks, learner="verified", k=0, concurrency=1, small_batches=small).complete
        return any(insight.text == TRUE_RULE or not works for insight in experience.insights), next(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--tasks", type=int, default=60)
    parser.add_argument("--small", action="store_true", help="a writer that gives one rule for a few failures")
    options = parser.parse_args()
    print("| The agent | Runs that admit | Most runs of the agent |\n|---|---|---|")
    for title, case in CASES.items():
        results = [admits(*case, seed, options.tasks, options.small) for seed in range(options.runs)]
        admitted, costs = zip(*results, strict=True)
        print(f"| {title} | {sum(admitted)} of {options.runs} | {max(costs):,} |", flush=True)


if __name__ == "__main__":
    main()
