"""The time that `expel hook` takes, and the memory that importing and syncing a large folder of transcripts take.

    python scripts/coding_agents_speed.py hook [--instructions]
    python scripts/coding_agents_speed.py memory TRANSCRIPTS [--megabytes 1024]

`--instructions` also counts instructions, with Valgrind. `memory` fills a temporary folder with copies of the given
transcripts, each under new ids. The model is scripted. It needs Linux.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

from endpoint import Server

from expel import Experience

EXPEL = str(Path(sysconfig.get_path("scripts"), "expel"))
BASELINE = [sys.executable, "-c", "import json, re, sqlite3"]


def used(command: Sequence[str], given: str = "") -> tuple[float, float, str]:
    """Seconds of CPU time, the peak of memory in megabytes, and the output."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin
        assert process.stdout
        process.stdin.write(given)
        process.stdin.close()
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output


def instructions(command: Sequence[str], given: str = "") -> int:
    counting = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null", *command]
    report = subprocess.run(counting, input=given, capture_output=True, text=True).stderr
    return int(re.findall(r"refs: +([\d,]+)", report)[0].replace(",", ""))


def event(kilobytes: int) -> str:
    output = "compiling one more module of the project: ok\n" * 23 * kilobytes + "no rule 7 to make target"
    call = {"tool_name": "Bash", "tool_input": {"command": "make test"}, "tool_response": {"stdout": output}}
    return json.dumps({"hook_event_name": "PostToolUse", "session_id": uuid4().hex, **call})


def hook(folder: Path, counted: bool) -> None:
    for triggers, kilobytes in ((20, 1), (20, 1000), (200, 30), (1000, 30)):
        listed = [
            {"text": f"Run just {{target}} {n}.", "trigger": {"action": "make {target}", "result": f"no rule {n} to"}}
            for n in range(triggers)
        ]
        (file := folder / "insights.json").write_text(json.dumps(listed))
        with Experience(store := folder / str(triggers)) as experience:
            experience.insights.import_file(file)
        command = [EXPEL, "hook", "--store", str(store)]
        runs = [(used(command, event(kilobytes)), used(BASELINE)) for _ in range(21)]
        assert all("just test 7" in own[2] for own, _ in runs)
        ours, base = (median(run[side][0] for run in runs) * 1000 for side in (0, 1))
        line = f"{triggers} triggers, {kilobytes} KB: {ours:.1f} ms against {base:.1f} ms, {ours / base:.2f} times"
        if counted:
            line += f"; {instructions(command, event(kilobytes)) / instructions(BASELINE):.2f} times the instructions"
        print(line)


def memory(folder: Path, samples: Path, megabytes: int) -> None:
    texts, size = [file.read_bytes() for file in sorted(samples.rglob("*.jsonl"))], 0
    (transcripts := folder / "transcripts").mkdir()
    while size < megabytes * 2**20:
        for text in texts:
            copy = re.sub(rb'("(?:uuid|sessionId|id)": ?")', rb"\g<1>" + (name := uuid4().hex).encode(), text)
            size += (transcripts / f"{name}.jsonl").write_bytes(copy)
    model = ["--model", "scripted", "--base-url", Server(lambda request: '{"causes": []}').url]
    sync = ["sync", "--project", "/", "--to", str(folder / "AGENTS.md"), *model]
    with Experience(store := folder / "store") as experience:
        experience.insights.add("Install Go.", trigger={"result": "command not found: go"})
    for words in (["trajectories", "import"], sync):
        seconds, peak, output = used([EXPEL, *words, str(transcripts), "--store", str(store)])
        print(f"{words[0]}, {size / 2**20:,.0f} MB: {seconds:.1f} s of CPU time, {peak:.0f} MB at the peak\n{output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["hook", "memory"])
    parser.add_argument("transcripts", type=Path, nargs="?")
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--instructions", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if options.what == "hook":
            hook(Path(scratch), options.instructions)
        else:
            memory(Path(scratch), options.transcripts, options.megabytes)
