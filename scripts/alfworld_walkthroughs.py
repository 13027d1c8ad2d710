"""Plays the planner's solution of each ALFWorld game through our ReAct actor, trial loop and engine workers.

    python scripts/alfworld_walkthroughs.py --data DIR

The model is scripted, so this checks the harness and shows no learning. It exits with 1 unless every game is won.
"""

import argparse
import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from expel import Experience, Task
from expel.environments.alfworld import AlfWorld
from expel.journal import scope

SUITE = Path(__file__).parent.parent / "tasks" / "alfworld.toml"


async def planner(tasks: list[Task], data: Path) -> Callable[[list[dict]], Awaitable[str]]:
    """A chat model that knows each game's solution. Twin games read alike, so it asks where in the run it stands."""
    engine = AlfWorld(data, workers=os.cpu_count() or 1)
    try:
        plans = {task.key: asyncio.ensure_future(engine.walkthrough(task)) for task in tasks}
        left = {key: iter(await plan) for key, plan in plans.items()}
    finally:
        await engine.close()

    async def reply(messages: list[dict]) -> str:
        [key] = left.keys() & set(scope.current().place)
        return f"Thought: I follow the plan.\nAction: {next(left[key], 'look')}"

    return reply


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("EXPEL_DATA", "data"))
    parser.add_argument("--limit", type=int)
    options = parser.parse_args()
    with TemporaryDirectory() as store, Experience(store, **vars(options)) as experience:
        model = await planner(experience.read_tasks(SUITE), options.data)
        started = time.monotonic()
        report = await experience.agather(SUITE, model=model, max_trials=1)
        longest = max(len(trial.steps) - 1 for trial in experience.trajectories)
    print(f"{report}\nPlaying took {time.monotonic() - started:.0f} s. The longest game had {longest} actions.")
    raise SystemExit(report.solved < report.tasks)


if __name__ == "__main__":
    asyncio.run(main())
