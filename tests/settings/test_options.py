"""Every option is typed, and none is ignored in silence."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.files import ROOT
from support.scripted import parcels

from expel import Experience
from expel.settings import options
from expel.settings.schema import Settings


def north(task, guidance):
    return "north"


@pytest.mark.slow
def test_every_setting_has_a_command_that_takes_it():
    commands = [*options.COMMANDS.values(), options.PAGES]
    assert {name for taken in commands for name in taken} == {*Settings.model_fields}


@pytest.mark.parametrize(
    ("method", "given", "warning"),
    [
        ("evaluate", {"max_trials": 4}, "max_trials has no effect here without --folds. Did you mean test_trials?"),
        ("gather", {"test_trials": 2}, "test_trials has no effect here. It is for: eval. Did you mean max_trials?"),
        ("gather", {"aspects": "tone"}, "aspects has no effect here without --revise self-refine."),
        ("gather", {"rubric": "Be right."}, "rubric has no effect here without the evaluator judge."),
        ("gather", {"max_steps": 3}, "max_steps has no effect here without an agent that takes steps."),
        ("learn", {"holdout": 0.5}, "holdout has no effect here without --validate."),
        ("evaluate", {"arms": "none,insights", "k": 2}, "k has no effect here without an arm with examples."),
        ("evaluate", {"agent": north, "max_tokens": 9}, "max_tokens has no effect here without a built-in agent"),
    ],
)
def test_an_option_without_effect_gets_one_warning(experience, caplog, method, given, warning):
    for _ in range(2):
        getattr(experience, method)(parcels(2), **given)
    [said] = [message for message in caplog.messages if "no effect" in message]
    assert said.startswith(warning)


@pytest.mark.slow
def test_an_option_that_works_or_that_serves_many_commands_gets_none(server, caplog):
    Path("expel.toml").write_text("rollouts = 10")
    server.play("Finish[north]", "NONE")
    with Experience(model="scripted", base_url=server.url, rubric="Be right.") as experience:
        experience.evaluate(parcels(4), folds=2, max_trials=1, k=None)
        experience.learn(parcels(4), validate=True, holdout=0.5)
        experience.gather(parcels(1), tools=[str.upper], max_steps=2)
    assert not [message for message in caplog.messages if "no effect" in message]


def test_a_suite_decides_whether_a_flag_has_an_effect(cli):
    Path("sums.toml").write_text('evaluator = "number"\n[[tasks]]\ninstruction = "1 + 1?"\nexpected = "2"')
    said = cli("eval", "sums.toml", "--model", "m", "--tolerance", "0.1", "--max-trials", "2", "--corpus", "wikipedia")
    assert "--max-trials has no effect here without --folds. Did you mean --test-trials?" in said
    assert "--corpus has no effect here without --environment wiki" in said
    assert said.count("no effect") == 2
    assert "--width has no effect here. It is for: extract" in cli("status", "--width", "2")


@pytest.mark.slow
def test_help_shows_a_switch_as_a_switch(cli):
    shown = cli("learn", "--help")
    assert "--review" in shown
    assert "<bool>" not in shown + cli("insights", "--help") + cli("--help")


PROGRAM = """
from pathlib import Path
from expel import Experience

experience = Experience("store", model="m", redact=[r"\\d+"], price={"m": (1, 2)})
experience.learn(Path("t.csv"), validate=True, choices=["a", "b"], examples="e.toml", agent=lambda task, told: "")
experience.evaluate("t.csv", arms="none,expel", folds=2, max_trials=2, k=None).verdict.upper()
experience.learn("t.csv", max_trails=2)  # wrong
experience.recall("Hello", k="three")  # wrong
experience.gather("t.csv", strategy="luck")  # wrong
experience.skills.voyager(rollouts=3)  # wrong
Experience(modle="m")  # wrong

async def main() -> None:
    await experience.arecall("Hello", rubric="")  # wrong
"""


@pytest.mark.slow
def test_a_type_checker_finds_a_misspelt_option_and_a_wrong_type(monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    Path("program.py").write_text(PROGRAM)
    quick = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    found = subprocess.run([sys.executable, "-m", "mypy", *quick, "program.py"], capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}
    assert {
        int(line.split(":")[1]) for line in found.splitlines() if line.startswith("program.py") and "error" in line
    } == wrong
