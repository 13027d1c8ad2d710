"""Runs a paper's experiments, and prints our table beside the published one.

    python scripts/reproduce.py expel --model gpt-4.1-mini --insight-model gpt-4.1 --fetch --corpus wikipedia

It estimates the cost and asks before it spends anything. Run the same command again to go on after a stop. Any option
of `expel eval` that takes a value may follow, such as --data, --limit 20 or --max-cost 5, and beats the paper's.
"""

import argparse
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from reproduction.experiments import PAPERS, Experiment, Incomplete, Spending
from reproduction.tables import plot, table

from expel import ExpelError, Experience, InputError
from expel.core.records import Usage
from expel.tasks.benchmarks.catalogue import BENCHMARKS


def arguments() -> tuple[argparse.Namespace, dict]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("paper", choices=[*PAPERS, "all"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--only", metavar="A,B", help="these benchmarks alone, such as hotpotqa,humaneval")
    parser.add_argument("--match", default="", help="only experiments whose name matches this regular expression")
    parser.add_argument("--fetch", action="store_true", help="download the benchmarks' files first")
    parser.add_argument("--dry-run", action="store_true", help="only estimate")
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.add_argument("--out", type=Path, default=Path("stores/papers"), help="for stores, tables and plots")
    options, rest = parser.parse_known_args()
    words = [part for word in rest for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if len(words) % 2 or not all(name.startswith("-") for name in words[::2]):
        parser.error(f"each further option needs one value: {' '.join(rest)}")
    given = {name.lstrip("-").replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    if barred := given.keys() & {"store", "arms", "folds"}:
        parser.error(f"the experiments set --{min(barred)} themselves")
    return options, given | {"model": options.model}


def benchmark_of(experiment: Experiment) -> str:
    return experiment.entry["suite"].partition("-")[0]


def chosen(options: argparse.Namespace, given: dict) -> list[Experiment]:
    papers = PAPERS if options.paper == "all" else [options.paper]
    everything = [Experiment(paper, entry, given, options.out) for paper in papers for entry in PAPERS[paper]]
    known = set(map(benchmark_of, everything))
    if not (wanted := set(options.only.split(",")) if options.only else known) <= known:
        raise InputError(f"--only takes some of {','.join(sorted(known))}.")
    kept = [one for one in everything if benchmark_of(one) in wanted and re.search(options.match, one.name)]
    if not kept:
        raise InputError("--match fits no experiment. The names are:\n" + "\n".join(one.name for one in everything))
    return kept


def estimate(experiments: list[Experiment], reasons: dict[str, str]) -> list[Experiment]:
    """Gives those that are left to do, and can be done."""
    ready, total = list[Experiment](), Usage()
    for experiment in experiments:
        try:
            usage = None if experiment.result else experiment.estimate()
        except InputError as error:
            reasons[experiment.name] = str(error)
            say(f"{experiment.name}: cannot run. {error}")
            continue
        say(f"{experiment.name}: {usage or 'done'}")
        if usage:
            ready, total = [*ready, experiment], total + usage
    if ready:
        say(f"At most about {total}, if every task takes every step and trial and no experiment shares a reply.")
    return ready


def run(experiments: list[Experiment], spending: Spending, reasons: dict[str, str]) -> None:
    for number, experiment in enumerate(experiments, 1):
        say(f"[{number}/{len(experiments)}] {experiment.name}")
        try:
            experiment.run(spending)
        except (Incomplete, ExpelError) as error:
            reasons[experiment.name] = str(error).replace("\n", " ")
            say(str(error))
            if "Stopped:" in str(error):
                return


def report(experiments: list[Experiment], given: dict, out: Path, reasons: dict[str, str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    shown = [name for name in sorted(given) if name not in ("api_key", "base_url", "data")]
    how = " ".join(f"--{name.replace('_', '-')} {given[name]}" for name in shown)
    for paper in dict.fromkeys(experiment.paper for experiment in experiments):
        own = [experiment for experiment in experiments if experiment.paper == paper]
        text = f"{table(paper, own, reasons)}\n- Ours: {how}\n"
        (out / f"{paper}.md").write_text(text, encoding="utf-8")
        print(text)
        if not find_spec("matplotlib"):
            say('For the learning curves: pip install ".[plots]"')
        elif plot(own, f"{paper}, with {given['model']}", out / f"{paper}.png"):
            say(f"Learning curves: {out / paper}.png")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def main() -> int:
    (options, given), reasons = arguments(), dict[str, str]()
    experiments, spending = chosen(options, given), Spending(given)
    sources = {experiment.entry.get("transfer", {}).get("source") for experiment in experiments}
    with Experience(options.out, **given) as experience:
        for name in sorted(BENCHMARKS.keys() & {*map(benchmark_of, experiments), *sources}) if options.fetch else ():
            say(f"Fetching {name}.")
            experience.fetch_tasks(name)
    ready = estimate(experiments, reasons)
    if options.dry_run:
        return 0 if len(reasons) < len(experiments) else 2
    if ready and not options.yes and not (sys.stdin.isatty() and input("Go on? [y/N] ").lower().startswith("y")):
        say("Nothing was run. To go on without the question, pass --yes.")
        return 2
    run(ready, spending, reasons)
    report(experiments, given, options.out, reasons)
    say(f"Paid now: {spending.used}.")
    return 0 if all(experiment.result for experiment in experiments) else 3


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ExpelError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        say("Interrupted. The finished work is saved; the same command goes on.")
        sys.exit(130)
