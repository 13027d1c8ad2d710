"""Runs each guide's examples from top to bottom, as a reader who has followed the tutorial would."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.coding_agents import Claude
from support.files import ROOT
from support.loopback import text_of
from support.scripted import depot, parcels, role

from expel import Experience

GUIDES = sorted(f"guides/{page.stem}" for page in (ROOT / "docs" / "guides").glob("*.md") if page.stem != "programming")
PAGES = [*GUIDES, "reference/store", "tutorial"]
NOT_RUN = {"--scheduler": "needs a cluster"}
PROVIDERS = ("https://api.openai.com/v1", "http://127.0.0.1:8080/v1")
OUR_SERVER, A_TRAJECTORY = "http://127.0.0.1:8765", "4be1a7c0"
CHAT = [{"role": "user", "content": "A refund, please."}, {"role": "assistant", "content": "I have refunded 12 euros."}]
LOGS = {
    "checked.jsonl": {"messages": CHAT, "success": True},
    "calls.jsonl": {"data": {"turns": CHAT}, "review": {"ok": True, "reason": "The amount is right."}},
    "export.jsonl": {
        "input": {"question": "Where is my parcel?"},
        "output": {"team": "shipping"},
        "policy": "Be brief.",
        "customer": {"country": "Norway"},
    },
}
TASK_FILES = {"train.csv": parcels(4), "new.csv": parcels(8, 4), "test.csv": parcels(8, 4), "dev.csv": parcels(12)}


HOUSE_RULES = {
    "printer": "Printers go to facilities.",
    "VPN": "The VPN belongs to access.",
    "badge": "Badges go to facilities.",
}


def help_desk(request):
    """It knows every team, apart from those of two house rules until it is told them."""
    told, question = text_of(request), request["messages"][-1]["content"]
    if role(request) == "writer":
        new = (rule for word, rule in HOUSE_RULES.items() if word in question and rule not in told)
        return next((f"ADD: {rule}" for rule in new), "NONE")
    rows = (row for file in Path().glob("*.csv") for row in csv.DictReader(file.read_text().splitlines()))
    teams = {row["question"]: row["answer"] for row in rows}
    knows = all(rule in told for word, rule in HOUSE_RULES.items() if word in question)
    return teams.get(question, "facilities") if knows else "software"


def model(request):
    if Path.cwd().name == "helpdesk":
        return help_desk(request)
    if "lessons for a coding agent" in text_of(request):
        return "ADD: Run the tests with `pnpm test`."
    if "You judge" in text_of(request):
        return "It is right.\nVerdict: success"
    if "You sort the failed attempts" in text_of(request):
        return "Cause: 1"
    if role(request) == "actor" and "brass knob" in text_of(request):
        return "Action: turn knob"
    return depot(request)


def my_llm(system, user):
    return "north" if "north" in system else "south"


def run_my_agent(instruction, guidance, workspace):
    (workspace / "label.txt").touch()
    return "The label is printed."


@pytest.fixture
def trajectory_id(cli, server, monkeypatch):
    """Fills the working folder with the files that the guides name, and with a store that has learned something."""
    server.script = model
    for name in ("OPENAI_API_KEY", "TEACHER_KEY"):
        monkeypatch.setenv(name, "a-key")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for folder in ("examples", "tasks"):
        shutil.copytree(ROOT / folder, folder)
    for name, tasks in TASK_FILES.items():
        Path(name).write_text("question,answer\n" + "".join(f"{t['instruction']},{t['expected']}\n" for t in tasks))
    for name, record in LOGS.items():
        Path(name).write_text(json.dumps(record) + "\n")
    Claude().ask("Fix the cart").reject("npm test", "Use pnpm test.").save()
    with Experience(model="gpt-4.1-mini") as experience:
        assert experience.learn("train.csv").complete
        return experience.trajectories.examples()[0].id


def commands(block):
    lines = block.replace("\\\n", "").splitlines()
    wanted = (line for line in lines if re.match(r"(expel|cd|cp|echo|export EXPEL_MODEL)\b", line))
    return [line for line in wanted if not any(words in line for words in NOT_RUN)]


def pattern(shown):
    """Whole lines in their order, whatever the spacing and the ids. `...` stands for anything."""
    words = ("[\\s\\S]*?" if word == "..." else re.escape(word) for word in shown.split())
    return r"(?m)^\s*" + re.sub(r"\b[0-9a-f]{8,}\b", "[0-9a-f]+", r"\s*".join(words)) + r"\s*$"


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, trajectory_id, cli, serve, server, capsys, caplog, monkeypatch):
    names = {"my_llm": my_llm, "run_my_agent": run_my_agent}
    stand_ins = dict.fromkeys(PROVIDERS, server.url) | {A_TRAJECTORY: trajectory_id}
    stand_ins |= dict.fromkeys(("~/.claude/projects/my-project", "~/.codex/sessions"), "transcripts")
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    for language, block, shown in re.findall(r"```(python|sh|toml)\n(.*?)```(?:\s*```text\n(.*?)```)?", text, re.S):
        for written, real in stand_ins.items():
            block = block.replace(written, real)
        assert "https://" not in block, "An example would call another host."
        assert not re.search(r"~/\.(claude|codex)", block), "An example would read the user's own transcripts."
        if file := re.match(r"# (\S+\.\w+)\n", block):
            Path(file[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, names)
        for line in commands(block) if language == "sh" else ():
            match shlex.split(line, comments=True):
                case ["expel", "serve", *options]:
                    stand_ins[OUR_SERVER] = serve(*options, store=None)
                case ["expel", *arguments]:
                    print(cli(*arguments), end="")
                case ["cd", folder]:
                    monkeypatch.chdir(folder)
                    monkeypatch.syspath_prepend(Path.cwd())
                case ["export", assignment]:
                    monkeypatch.setenv(*assignment.split("="))
                case _:
                    subprocess.run(line, shell=True, check=True)
        printed = capsys.readouterr().out
        assert not re.findall(r"(?:Error on|Stopped:).*", printed)
        assert not shown or re.search(pattern(shown), printed), printed
    assert "has no effect" not in caplog.text
