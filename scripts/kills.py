"""Kills a learner at random moments, runs it again until it is done, and compares the store with an undisturbed one.

    python scripts/kills.py [--kills 100] [--seed 0] [--phases verify regrade]

The model is scripted. Each pass imports a log, learns, writes the index, evaluates and audits. In a scope of the same
store it then runs the verified learner, regrades every attempt under a new policy, and writes a release. A kill aims at
one of these phases, and one in four is a Ctrl-C.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from endpoint import Server
from speed import reply_to

from expel import Experience, Release

CONCURRENCY, TASKS, QUESTION = 4, 40, "Where does parcel 7 go?"
SECONDS = {
    "import": 0.5,
    "learn": 1.5,
    "index": 2,
    "eval": 1.2,
    "audit": 0.6,
    "verify": 2,
    "regrade": 1,
    "release": 0.1,
}
"""About how long each phase takes."""
LEARNER = """
import sys
import time
from pathlib import Path
from expel import Experience

def policy(task, attempt):
    time.sleep(0.05)
    return attempt.answer == "north" and "7" not in task.instruction

with Experience(sys.argv[1], model="scripted", base_url=sys.argv[2], concurrency=4, width=4) as experience:
    print("import", flush=True)
    experience.trajectories.import_file(f"{sys.argv[3]}/log.jsonl")
    print("learn", flush=True)
    assert experience.learn(f"{sys.argv[3]}/train.jsonl").complete
    print("index", flush=True)
    experience.recall("A parcel")
    print("eval", flush=True)
    assert experience.evaluate(f"{sys.argv[3]}/test.jsonl", reuse=True).complete
    print("audit", flush=True)
    assert experience.audit(f"{sys.argv[3]}/test.jsonl", rollouts=40, reuse=True).complete
    tenant, verified = experience.scoped("tenant"), Path(sys.argv[1], "verified")
    print("verify", flush=True)
    if not verified.exists():  # Learning again would undo the new policy's verdicts.
        assert tenant.learn(f"{sys.argv[3]}/train.jsonl", learner="verified").complete
        verified.touch()
    print("regrade", flush=True)
    assert tenant.regrade(evaluator=policy).complete
    print("release", flush=True)
    Path(sys.argv[1], "releases").mkdir(exist_ok=True)
    tenant.release(f"{sys.argv[1]}/releases/v1.release", replace=True)
"""


def learned(experience: Experience) -> object:
    log = [revision.model_dump(exclude={"created"}) for revision in experience.insights.history()]
    trials = [trial.model_dump(exclude={"created"}) for trial in experience.trajectories]
    return trials, log, str(experience.recall(QUESTION)), experience.status().usage


def contents(store: Path) -> object:
    with Experience(store) as experience:
        last = {run.command: run.report or {} for run in reversed(experience.runs())}
        results = last["eval"]["arms"], [(one["effect"], one["interval"]) for one in last["audit"]["insights"]]
        releases = {path.name: str(Release(path).recall(QUESTION)) for path in (store / "releases").iterdir()}
        return learned(experience), results, learned(experience.scoped("tenant")), releases


def one_run(store: Path, server: Server, dice: random.Random | None, aims: list[str]) -> str | None:
    """The phase that it was killed in, or None if it came to its end."""
    words = [sys.executable, "-c", LEARNER, str(store), server.url, str(store.parent)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as learner:
        if dice:
            assert learner.stdout
            aim = dice.choice(aims)
            while (phase := learner.stdout.readline().strip()) not in (aim, ""):
                pass
            time.sleep(dice.uniform(0, SECONDS[aim]))
            learner.send_signal(dice.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
        later, errors = learner.communicate()
    if learner.returncode > 0 and "KeyboardInterrupt" not in errors:
        raise SystemExit(f"The learner failed:\n{errors}")
    return [phase, *later.split()][-1] if learner.returncode else None


def slowly(request: dict) -> str:
    time.sleep(0.05)
    return reply_to(request)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--phases", nargs="+", choices=SECONDS, default=list(SECONDS))
    options, phases, repeated = parser.parse_args(), Counter[str](), 0
    dice = random.Random(options.seed)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would the learners.
    with TemporaryDirectory() as name, Server(slowly) as server:
        folder = Path(name)
        for file, first in (("train", 0), ("test", TASKS)):
            rows = ({"task": f"Where does parcel {n} go?", "answer": "north"} for n in range(first, first + TASKS))
            (folder / f"{file}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        errands = ({"task": f"Errand {n}", "answer": "Lost.", "success": False} for n in range(1000))
        (folder / "log.jsonl").write_text("\n".join(map(json.dumps, errands)))
        one_run(folder / "calm", server, None, [])
        expected, calls = contents(folder / "calm"), len(server.requests)
        for number in count():
            if phases.total() >= options.kills:
                break
            store, before, kills = folder / str(number), len(server.requests), 0
            while phase := one_run(store, server, dice if kills < 6 else None, options.phases):
                phases[phase], kills = phases[phase] + 1, kills + 1
            again = len(server.requests) - before - calls
            repeated += again
            if contents(store) != expected or again > kills * CONCURRENCY:
                raise SystemExit(f"Pass {number} differs, or repeated {again} calls after {kills} kills.")
    print(f"{phases.total()} kills ({dict(phases)}) in {number} passes of {calls} calls. Every store was the same.")
    print(f"Calls repeated: {repeated}, of at most {phases.total() * CONCURRENCY} that could be in flight.")


if __name__ == "__main__":
    main()
