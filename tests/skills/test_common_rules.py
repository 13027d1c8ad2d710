"""The skill loops keep the rules of the others: errors leave work pending, and a shortened prompt is reported."""

import shutil
from pathlib import Path

import pytest
from support.loopback import Raw, error, text_of
from support.scripted import role

REFUSED = error(400, "The request was filtered.")
TOO_LONG = error(400, code="context_length_exceeded")
LOGS, SAND = 'def get_logs():\n    act("get 1 oak logs")', 'def get_sand():\n    act("get 1 sand")'
HELPERS = {"adviser": ["Do it. " * 80], "describer": ["Gets it."], "world critic": ["Verdict: success"]}
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")


def page(path, query):
    return Raw("<h1>Home</h1>" + "<p>Some words.</p>" * 50, headers={"Content-Type": "text/html"})


def test_voyager_goes_on_after_an_error_from_the_world_as_it_was(experience, cast):
    tasks = ["Task: get 1 coal", "Task: get 1 sand", "Task: get 1 coal"]
    coal = 'def get_coal():\n    act("get 1 coal")'
    critic = ["Verdict: success", REFUSED, "Verdict: success"]
    prompts = cast(curriculum=tasks, coder=[LOGS, coal, SAND, coal], **HELPERS | {"world critic": critic})
    report = experience.skills.voyager(world="textcraft", iterations=3)
    assert [(task.task, task.success) for task in report.tasks] == [("get 1 oak logs", True), ("get 1 sand", True)]
    assert (report.complete, "filtered" in str(report), experience.status().failures) == (False, True, 0)
    assert ["[coal]" in prompts["curriculum"][1], "[oak logs]" in prompts["curriculum"][1]] == [False, True]
    report = experience.skills.voyager(world="textcraft", iterations=3)
    assert (report.complete, report.tasks[-1].skill) == (True, "get_coal@0")


def test_a_world_that_keeps_failing_ends_the_exploration_and_scores_nothing(experience, cast):
    Path("lamp.py").write_text(
        "class Lamp:\n    first_task = 'light it'\n    def observe(self): return 'Dark.'\n"
        "    def act(self, command): raise OSError('no power')"
    )
    prompts = cast(coder=[LOGS], **HELPERS)
    report = experience.skills.voyager(world="lamp.py:Lamp", iterations=50)
    assert (report.tasks, len(prompts["coder"]), experience.status().trajectories) == ((), 3, 0)
    assert all(words in str(report) for words in ("no power", "3 errors in a row"))


@pytest.mark.slow
@needs_chromium
def test_skillweaver_goes_on_after_an_error(experience, server, site):
    site.script = page
    server.play("Task: Read it.", REFUSED, "Task: Look.", "Action: Finish[done]", "Verdict: failure")
    report = experience.skills.skillweaver(world=site.url, iterations=2)
    assert ([task.task for task in report.tasks], report.complete) == (["Look."], False)
    assert [trial.task.instruction for trial in experience.trajectories] == ["Look."]


@pytest.mark.slow
@needs_chromium
@pytest.mark.parametrize("action", ["await page.goto('/next')", "await page.get_by_role('link').click()"])
def test_a_site_that_goes_down_is_not_the_actors_failure(experience, server, site, action):
    site.script = lambda path, query: Raw('<a href="/next">Next</a>', headers={"Content-Type": "text/html"})
    replies = ["Task: Read on.", f"Action: {action}", "Action: Finish[It is down.]", "Verdict: failure"]

    def script(request):
        if replies[0].startswith("Action: await"):
            site.__exit__()
        return replies.pop(0)

    server.script = script
    report = experience.skills.skillweaver(world=site.url, iterations=1)
    assert (report.tasks, report.complete, experience.status().failures) == ((), False, 0)


def said_once(report):
    return str(report).count("were shortened") == len([n for n in report.notes if "were shortened" in n]) == 1


def test_voyager_and_solve_report_a_shortened_prompt(experience, cast):
    cast(coder=[TOO_LONG, LOGS], **HELPERS)
    assert said_once(experience.skills.voyager(world="textcraft", iterations=1))
    cast(planner=["1. get 1 sand"], coder=[TOO_LONG, SAND], **HELPERS)
    assert said_once(experience.skills.solve("get 1 sand", world="textcraft"))


@pytest.mark.slow
@needs_chromium
def test_skillweaver_reports_a_shortened_prompt(experience, server, site):
    site.script = page
    server.play(TOO_LONG, "Task: Look.", "Action: Finish[done]", "Verdict: failure")
    assert said_once(experience.skills.skillweaver(world=site.url, iterations=1))


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_evoskill_reports_a_shortened_prompt_with_or_without_a_winner(experience, server, answer):
    def script(request):
        if role(request) == "builder":
            return "---\nname: agree\ndescription: For errands.\n---\nBe agreeable."
        if "give your proposal" in text_of(request):
            return "Action: create\nSkill: agree\nWhy: It is curt.\nChange: Be agreeable."
        return TOO_LONG if len(text_of(request)) > 3000 else answer if "agreeable" in text_of(request) else "no"

    server.script = script
    tasks = [{"instruction": f"Errand {n}. " + "Do it. " * 500, "expected": "yes"} for n in range(10)]
    report = experience.skills.evoskill(tasks, iterations=1)
    assert (report.complete, bool(report.test), said_once(report)) == (True, answer == "yes", True)
