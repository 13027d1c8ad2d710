"""Websites in real Chromium, with scripted models."""

import shutil
from pathlib import Path

import pytest
from support.files import ROOT
from support.loopback import Raw, Site, text_of

from expel import InputError
from expel.skills.code import skill_in

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
SUITE = ROOT / "tasks" / "miniwob.toml"
NOTES = '<h1>Notes</h1><form action="/save"><input name="note" aria-label="Note"><button>Save</button></form>'
SAVE = '''async def save_note(page, text: str):
    """Save a note."""
    await page.goto("/")
    await page.get_by_role("textbox", name="Note").fill(text)
    await page.get_by_role("button").first.click()'''
LOGIN = '''async def log_in(page, user: str, password: str):
    """Log in."""
    await page.locator("#username").fill(user)
    await page.locator("#password").fill(password)
    await page.get_by_role("button", name="Login").click()'''


def html(text):
    return Raw(text, headers={"Content-Type": "text/html"})


@pytest.fixture
def notes(site):
    site.script = lambda path, query: html(f"<h1>Saved {query['note']}</h1>" if path == "/save" else NOTES)
    return site


def practice(*replies):
    """Proposes a task, does it, judges it a success, and then gives these replies."""
    act = 'Action: page.get_by_role("textbox").fill("milk"); await page.get_by_role("button").click()'
    return ["Task: Save the note milk.", act, "Action: Finish[done]", "Verdict: success", *replies]


@pytest.mark.slow
def test_the_browser_stays_on_the_origins_that_are_named(experience, site):
    with Site() as other:
        other.script = lambda path, query: html("<h1>Other</h1>")
        page = f'<img src="{other.url}/pixel"><a href="{other.url}/link">Out</a><a href="/hop">Hop</a>'
        page += f'<script>fetch("{other.url}/fetch"); new WebSocket("{other.url.replace("http", "ws")}/ws")</script>'
        hops = {"/hop": "/hop2", "/hop2": f"{other.url}/redirect"}
        site.script = lambda path, query: Raw("", 302, {"Location": hops[path]}) if path in hops else html(page)
        Path("leave.py").write_text(
            'async def follow(page, name: str):\n    """Follow."""\n'
            '    await page.get_by_role("link", name=name).click()\n'
            'async def jump(page, url: str):\n    """Jump."""\n    await page.goto(url)'
        )
        experience.skills.add("leave.py")
        for name in ("Out", "Hop"):
            assert experience.skills.run("follow", {"name": name}, expect="origin is not allowed", world=site.url).ok
        for url, error in [(other.url, "outside the site"), (Path("leave.py").absolute().as_uri(), "no http")]:
            assert error in experience.skills.run("jump", {"url": url}, world=site.url).error
        assert other.requests == []
        assert experience.skills.run("follow", {"name": "Hop"}, expect="Other", world=site.url, origins=other.url).ok


@pytest.mark.slow
def test_a_function_that_raises_nothing_and_does_nothing_is_not_verified(experience, server, notes):
    idle = SAVE.rpartition("\n")[0]
    test = ['Arguments: {"text": "tea"}\nGoal: Save the note tea.', "Nothing was saved.\nVerdict: failure"]
    server.play(*practice(idle, *test, "Action: Finish[I give up]", "Verdict: failure"))
    report = experience.skills.skillweaver(world=notes.url, iterations=2, alternate=True)
    assert [task.success for task in report.tasks] == [True, False]
    assert (experience.skills.get("save_note").status, experience.recall("Save a note").skills) == ("failing", ())
    assert experience.recall("Save a note", unverified=True).skills
    assert 'heading "Saved milk"' in text_of(server.requests[3])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "violation"),
    [
        (
            "async def save_note(page, text: str)",
            "import re\nasync def save_note(tab, text, note_id: int)",
            "first parameter",
        ),
        ('    await page.goto("/")', "    while text:\n        try: pass\n        finally: pass", "may not use while"),
        ('get_by_role("button")', 'locator("button")', "get_by_role alone"),
        (".fill(text)", ".fil(text)", "has no attribute `fil`"),
    ],
)
def test_a_function_that_never_passes_the_checks_is_not_stored(experience, server, notes, old, new, violation):
    server.play(*practice(SAVE.replace(old, new)))
    report = experience.skills.skillweaver(world=notes.url, iterations=1)
    assert (report.complete, report.skills, len(server.requests)) == (True, 0, 4 + 10)
    assert violation in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.slow
def test_a_function_may_not_have_the_tasks_own_value_built_in(experience, server):
    def script(request):
        if "You turn a successful" not in request["messages"][0]["content"]:
            script.given = logs_in(request)
            boxes = [
                f"page.get_by_role('textbox').nth({n}).fill({text!r})" for n, text in enumerate(script.given.values())
            ]
            return "Action: " + "; ".join([*boxes, "page.get_by_role('button').click()"])
        return LOGIN if request["messages"][2:] else LOGIN.replace("fill(user)", f"fill({script.given['user']!r})")

    server.script = script
    experience.skills.skillweaver(world="miniwob:login-user", iterations=1)
    assert f'"{script.given["user"]}" belongs to this one task' in text_of(server.requests[-1])
    assert experience.skills.get("log_in").body == skill_in(LOGIN).body


@pytest.mark.slow
def test_each_miniwob_page_is_explored_and_tests_only_its_own_functions(experience, server):
    def script(request):
        if "You turn a successful" in text_of(request):
            return LOGIN
        if "def log_in" in text_of(request) or "Login" not in request["messages"][-1]["content"]:
            return "Action: Finish[I give up]"
        boxes = [f"page.get_by_role('textbox').nth({n}).fill({v!r})" for n, v in enumerate(logs_in(request).values())]
        return "Action: " + "; ".join([*boxes, "page.get_by_role('button').click()"])

    server.script = script
    assert experience.skills.skillweaver(world="miniwob:login-user", iterations=1).skills == 1
    report = experience.skills.skillweaver(world="miniwob:choose-list", iterations=2, alternate=True)
    assert [task.task.split()[0] for task in report.tasks] == ["Select", "Select"]
    assert not experience.skills.get("log_in").tests


@pytest.mark.slow
def test_the_actor_is_told_how_to_find_a_control_without_a_name(experience, server, site):
    site.script = lambda path, query: html('<input aria-label="Town"> Street <input> <button>Send</button>')
    server.play('Action: page.get_by_role("textbox", name="Street").fill("Quay")', "Action: Finish[stuck]")
    _, missed, _ = experience.run("Give the street.", world=site.url).attempt.steps
    assert '- textbox (no name, so get_by_role("textbox").nth(1))' in text_of(server.requests[0])
    assert '- textbox "Town"\n' in text_of(server.requests[0])
    assert 'No element matches get_by_role("textbox", name="Street")' in missed.observation
    assert "_browse" not in missed.observation


@pytest.mark.slow
def test_a_stop_repeats_no_finished_work_on_the_site_and_screenshots_are_sent(experience, server, notes):
    server.play(*practice(SAVE))
    settings = {"world": notes.url, "iterations": 1, "screenshots": True}
    assert not experience.skills.skillweaver(max_calls=3, **settings).complete
    assert experience.skills.skillweaver(**settings).skills == 1
    assert (len(server.requests), notes.requests.count("/save?note=milk")) == (5, 1)
    for request in server.requests[:3]:
        assert request["messages"][-1]["content"][1]["image_url"]["url"].startswith("data:image/jpeg;base64,/9j/")
    assert skill_in(SAVE).body == experience.skills.get("save_note").body


def logs_in(request):
    user, password = text_of(request).rpartition("Wanted:")[2].split('"')[1:4:2]
    return {"user": user, "password": password}


@pytest.mark.slow
def test_skillweaver_on_miniwob_is_judged_by_the_reward_and_eval_uses_its_skill(experience, server):
    def script(request):
        system = request["messages"][0]["content"]
        if "You turn a successful" in system:
            return LOGIN
        given = logs_in(request)
        if "You test a function" in system:
            return "Arguments: " + str(given).replace("'", '"')
        if "def log_in" in system:
            return f"Action: log_in(page, **{given})"
        boxes = [f"page.get_by_role('textbox').nth({n}).fill({text!r})" for n, text in enumerate(given.values())]
        return "Action: " + "; ".join([*boxes[: 2 - testing], "page.get_by_role('button').click()"])

    server.script, testing = script, False
    report = experience.skills.skillweaver(world="miniwob:login-user", iterations=2, alternate=True)
    assert ([task.success for task in report.tasks], experience.skills.get("log_in").status) == ([True] * 2, "verified")
    testing = True
    tasks = [task for task in experience.read_tasks(SUITE) if task.metadata["page"] == "login-user"]
    result = experience.evaluate(tasks, world="miniwob", arms="none,skills")
    assert [arm.solved for arm in result.arms.values()] == [0, 3]
    assert len({str(logs_in(request)) for request in server.requests[-6:]}) == 3


def test_the_columns_that_miniwob_reads_are_not_called_unread(experience, caplog):
    assert len(experience.read_tasks(SUITE)) == 30
    assert "Not read" not in caplog.text


@pytest.mark.slow
def test_every_page_of_the_suite_opens_and_says_what_it_wants(experience, server):
    server.play("Action: await page.goto('/')")
    tasks = experience.read_tasks(SUITE)[::3]
    assert experience.gather(tasks, world="miniwob", max_steps=1, max_trials=1, concurrency=2).complete
    assert [trial.steps[0].observation[:8] for trial in experience.trajectories] == ["Wanted: "] * 10
    with pytest.raises(InputError, match="no page"):
        experience.skills.skillweaver(world="miniwob:../core")
