"""Voyager's loop on real TextCraft, with scripted models: mechanics only."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.loopback import completion

from expel import InputError
from expel.environments.textcraft import TextCraft

LOGS = 'def get_logs(count=1):\n    act(f"get {count} oak logs")'
PLANKS = 'def craft_planks():\n    get_logs()\n    act("craft 4 oak planks using 1 oak logs")'
YES = ["Verdict: success"]


@pytest.fixture
def voyage(experience, cast):
    def explore(iterations, **replies):
        prompts = cast(**{"adviser": ["Do it."], "describer": ["Gets wood."], "world critic": YES} | replies)
        return experience.skills.voyager(world="textcraft", iterations=iterations), prompts

    return explore


@pytest.mark.slow
def test_what_went_wrong_goes_back_to_the_model_and_four_failures_store_nothing(voyage, experience):
    codes = [
        "def f(:",
        "def f():\n    act('get 2 sand')\n    while True: act('inventory')",
        "def f(n): pass",
        "def f(): pass",
    ]
    report, prompts = voyage(5, coder=codes, curriculum=["Task: get 1 sand"])
    assert [(task.success, task.rounds) for task in report.tasks] == [(False, 4), (False, 1)]
    assert "SyntaxError" in prompts["coder"][1]
    assert all(text in prompts["coder"][2] for text in ("limit on calls", "Got 2 sand", "[sand] (2)"))
    assert "no argument n, which has no default" in prompts["coder"][3]
    assert "Failed: get 1 oak logs" in prompts["curriculum"][0]
    assert (len(experience.skills), "world critic" in prompts, experience.status().failures) == (0, False, 5)


def test_neither_a_silent_critic_nor_a_mistaken_one_stores_a_skill(voyage):
    report, prompts = voyage(1, coder=[LOGS], **{"world critic": ["Hm."]})
    assert (report.skills, len(prompts["world critic"])) == (0, 2)
    report, _ = voyage(2, coder=['def f():\n    act("get 1 sand")'], curriculum=["Task: craft 1 stick"])
    assert (report.skills, "The world says that it is not done." in report.tasks[1].note) == (0, True)


def test_a_function_that_was_cut_off_is_not_run(voyage):
    report, prompts = voyage(2, coder=[completion(f"```python\n{LOGS}", "length"), LOGS])
    assert (report.tasks[0].rounds, "cut off" in prompts["coder"][1], "Got 1" in prompts["coder"][1]) == (
        2,
        True,
        False,
    )


def test_a_skill_that_is_sent_to_the_world_is_called(voyage, experience):
    voyage(2, coder=[LOGS, PLANKS.replace("get_logs()", 'act("get_logs(2)")')], curriculum=["Task: craft 4 oak planks"])
    assert experience.skills.get("craft_planks").calls == ("get_logs",)


def test_a_hint_can_be_sent_as_it_stands_and_a_wrong_recipe_is_explained():
    world = TextCraft()
    world.act("get 1 oak logs")
    assert "Copy one exactly" in world.act("craft 1 oak plank using 1 oak logs")
    for line in world.hints("craft 1 crafting table").splitlines():
        world.act(line.rpartition("command: ")[2])
    assert world.achieved("craft 1 crafting table")


def test_the_world_judges_a_task_that_is_worded_as_a_command(voyage):
    report, _ = voyage(2, coder=[LOGS], curriculum=["Task: craft 4 oak planks using 1 oak logs"])
    assert [task.success for task in report.tasks] == [True, False]


def test_a_curriculum_that_proposes_nothing_new_comes_to_an_end(voyage):
    report, prompts = voyage(3, coder=[LOGS], curriculum=["Task: Get 1 oak logs.", "I wonder."])
    assert (report.complete, len(report.tasks), len(prompts["curriculum"])) == (True, 3, 10)
    assert "already completed" in prompts["curriculum"][1]


def test_a_failed_task_waits_until_another_has_succeeded(voyage):
    tasks = [f"Task: get 1 {item}" for item in ("oak logs", "sand", "oak logs")]
    report, prompts = voyage(6, coder=['def dig():\n    act("get 1 sand")'] * 5 + [LOGS], curriculum=tasks)
    assert [(task.task[6:], task.success) for task in report.tasks] == [
        ("oak logs", False),
        ("sand", True),
        ("oak logs", True),
    ]
    assert "has just failed" in prompts["curriculum"][1]


def test_a_replacement_that_breaks_a_caller_is_refused_and_a_sound_one_kept(voyage, experience):
    worse, better = 'def get_logs():\n    act("get 1 sand")', 'def get_logs():\n    act("get 2 oak logs")'
    twin = 'def chop():\n    act("get 2 oak logs")'
    tasks = [f"Task: {task}" for task in ("craft 4 oak planks", "get 1 sand", "get 2 oak logs", "get 4 oak logs")]
    report, _ = voyage(5, coder=[LOGS, PLANKS, worse, better, twin], curriculum=tasks)
    assert [task.skill for task in report.tasks] == ["get_logs@0", "craft_planks@0", None, "get_logs@1", "get_logs@1"]
    assert "would break craft_planks" in report.tasks[2].note
    planks = experience.skills.get("craft_planks")
    assert (planks.status, len(planks.tests), planks.check.setup) == ("verified", 2, ())
    assert experience.trajectories.get(planks.trajectories[0]).task.instruction == "craft 4 oak planks"


def test_a_persons_skill_is_never_replaced_and_a_helper_may_come_last(voyage, experience):
    Path("mine.py").write_text('def get_logs():\n    """Mine."""')
    experience.skills.add("mine.py")
    report, prompts = voyage(2, coder=[LOGS, 'def chop():\n    _go()\ndef _go():\n    act("get 1 oak logs")'])
    assert ("someone else's skill" in prompts["coder"][1], report.tasks[0].skill) == (True, "chop@0")


def test_a_goal_has_a_budget_and_a_failed_sub_goal_is_not_tried_again(experience, cast):
    prompts = cast(planner=["1. get 1 sand\n2. get 1 coal"], adviser=["Dig."], coder=["def f(): 1 / 0"])
    solution = experience.skills.solve("craft 1 torch", world="textcraft", iterations=9)
    assert (solution.success, solution.complete, [task.rounds for task in solution.tasks]) == (False, True, [4, 4, 1])
    assert (len(prompts["coder"]), experience.status().trajectories) == (9, 0)


def test_a_world_of_ones_own(cli, cast):
    Path("lamp.py").write_text(
        "class Lamp:\n    manual = 'Say on or off.'\n    state = 'off'\n"
        "    async def act(self, command):\n        self.state = command\n        return 'Click.'\n"
        "    def observe(self):\n        return f'The lamp is {self.state}.'\nclass Mute: pass"
    )
    replies = {"adviser": ["Say on."], "describer": ["Lights it."], "world critic": YES}
    prompts = cast(curriculum=["Task: light the lamp"], coder=["def light():\n    act('on')"], **replies)
    command = ["skills", "voyager", "--model", "m", "--iterations", 1]
    assert cli(*command, "--world", "lamp.py:Lamp", "--dry-run", "--json")["estimate"]["calls"] == 10
    assert cli(*command, "--world", "lamp.py:Lamp", "--json")["skills"] == 1
    assert all(text in prompts["world critic"][0] for text in ("lamp is off", "on -> Click.", "lamp is on"))
    assert "Give --world" in cli("skills", "run", "light", status=2)
    assert cli("skills", "run", "light", "--world", "lamp.py:Lamp", "--json")["ok"]
    assert not cli("recall", "light", "--world", "textcraft", "--json")["skills"]
    assert cli("recall", "light", "--world", "lamp:Lamp", "--json")["skills"]
    assert "needs the methods" in cli(*command, "--world", "lamp.py:Mute", status=2)


def test_voyager_needs_a_text_world(experience):
    with pytest.raises(InputError, match="needs a text world"):
        experience.skills.voyager()


@pytest.mark.slow
def test_textcraft_is_the_same_whatever_the_disks_order_and_the_hash_seed():
    code = """import os, sys
listed = os.listdir
os.listdir = lambda path: sorted(listed(path), reverse=sys.argv[1] == "2")
from expel.environments.textcraft import TextCraft
world = TextCraft()
print(world.act("get 9 iron nugget"), world.hints("craft 1 hopper minecart"), world.observe())"""
    outputs = {
        subprocess.check_output([sys.executable, "-c", code, seed], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1
    assert b"craft 1 hopper minecart using" in outputs.pop()
