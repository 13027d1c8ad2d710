"""Wall time, calls and prompt tokens to learn 40 tasks, beside ace-framework, GEPA and DSPy.

    python scripts/peers_speed.py --python python3.12

The model is scripted and takes 100 ms: this measures mechanics, and no learning. It routes the demo's tickets of half
of the teams, and the others once its prompt holds their rule. Asked for a lesson, it gives the rule of every ticket
shown. Each peer is installed into its own folder under --environments, and tried with each of its settings below.
"""

import argparse
import json
import time
from pathlib import Path

from contenders.referee import contest, python_of
from endpoint import Response, calling, text_of

import expel.tasks

LATENCY, TASKS, VALIDATION, METRIC_CALLS, RUNS = 0.1, 40, 20, 200, 3
_GEPA = [{"workers": 64, "proposals": count} for count in (1, 4, 8, 16)]
ENTRIES = [
    ("expel", [{"concurrency": TASKS, "width": width} for width in (1, 32)]),
    ("ace", [{}, {"workers": TASKS}]),
    ("gepa", _GEPA),
    ("dspy", _GEPA),
]


def tickets(name: str) -> list[tuple[str, str]]:
    lines = (Path(expel.tasks.__file__).parent / "demo" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [(row["instruction"], row["expected"]) for row in map(json.loads, lines)]


TRAIN, TEST = tickets("train"), tickets("test")[:20]
TEAMS = sorted({team for _, team in TRAIN})


def rule(team: str) -> str:
    return f"Send what reads like {team} to {team}."


def model(request: dict) -> str | Response:
    time.sleep(LATENCY)
    prompt, tools = text_of(request), [tool["function"]["name"] for tool in request.get("tools") or ()]
    shown = sorted((prompt.rfind(text), team) for text, team in TRAIN + TEST if text in prompt)
    if request["model"] == "actor":
        team = shown[-1][1]
        answer = team if team in TEAMS[::2] or rule(team) in prompt else TEAMS[0]
        return calling((tools[0], {"reasoning": "", "final_answer": answer})) if tools else f'{{"answer": "{answer}"}}'
    rules = [rule(team) for team in TEAMS if rule(team) in prompt or team in dict(shown).values()]
    if tools:
        return _for_ace(request, tools, rule(shown[-1][1]) if shown else rules[0])
    if request["model"] == "writer":
        return "\n".join(f"ADD: {text}" for text in rules if text not in prompt) or "UPVOTE 1"
    if "new_instruction" in prompt:
        return json.dumps({"new_instruction": " ".join(rules)})
    return f"```\n{' '.join(rules)}\n```"


def _for_ace(request: dict, tools: list[str], lesson: str) -> str | Response:
    if "add_skill" not in tools:
        return calling((tools[0], dict.fromkeys(("reasoning", "correct_approach", "key_insight"), lesson)))
    if request["messages"][-1]["role"] == "tool":
        return calling(("final_result", {"reasoning": "It is added."}))
    return calling(("add_skill", {"section": "context", "issue": "Routing", "keywords": ["teams"], "insight": lesson}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default="python3.12", help="for the peers; ace-framework needs 3.12")
    parser.add_argument("--environments", type=Path, default=Path("stores/peers"))
    parser.add_argument("--only", nargs="+", default=[name for name, _ in ENTRIES])
    options = parser.parse_args()
    job = {"instructions": "Route the ticket.", "choices": TEAMS, "test": TEST, "testers": len(TEST)}
    job |= {"validation": VALIDATION, "budget": METRIC_CALLS}
    print(f"| | Settings | Median of {RUNS} | Calls | Prompt tokens | Right of {len(TEST)} |\n" + "|---" * 6 + "|")
    for name, choices in (entry for entry in ENTRIES if entry[0] in options.only):
        python = python_of(name, options.environments, options.python)
        train = TRAIN[: TASKS + VALIDATION * (choices is _GEPA)]
        for settings in choices:
            whole = job | {"train": train, "options": settings}
            runs = sorted(
                (contest(name, python, whole, model, float("inf")) for _ in range(RUNS)), key=lambda r: r.seconds
            )
            run, said = runs[RUNS // 2], ", ".join(f"{key} {value}" for key, value in settings.items()) or "default"
            cells = (
                f"{run.seconds:.2f} s | {run.calls} | {run.prompt_tokens:,} | {sum(run.before)}, then {sum(run.after)}"
            )
            print(f"| {name} | {said} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
