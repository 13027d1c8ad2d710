"""`expel serve` as a process of its own, driven by real Chromium and by plain requests."""

import http.client
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect
from support.files import ROOT
from support.scripted import LESSON, depot, parcels

from expel import InputError, Task
from expel.server.guard import Access

MARKUP = '</textarea></pre>"><img src=x onerror="document.title=1"><script>document.title=1</script>{{7*7}}'


def ask(url, path, form=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def press(page, keys, then):
    page.keyboard.press(keys)
    expect(page.locator("#toast")).to_contain_text(then)


def test_an_empty_store_says_what_to_do_on_every_page(page):
    page.goto("/")
    for name in ("Insights", "Review", "History", "Trajectories", "Runs", "Skills"):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.locator(".empty")).to_be_visible()
    assert page.goto("/insights/i1").status == page.goto("/runs/1").status == page.goto("/nowhere").status == 404
    assert page.goto("/trajectories?page=0").status == 400


def test_curating_by_keyboard_alone(page, experience):
    experience.insights.add("First.")
    page.goto("/")
    page.evaluate("window.notReloaded = true")
    page.keyboard.type("nSecond.")
    press(page, "Enter", "Added i2")
    page.keyboard.press("Escape")
    page.keyboard.type("jj")
    press(page, "+", "Upvoted i2")
    expect(page.locator("tbody tr").first).to_be_focused()
    press(page, "p", "Pinned i2")
    page.keyboard.type("e Again.")
    press(page, "Control+Enter", "Edited i2")
    page.keyboard.press("j")
    press(page, "x", "Removed i1")
    assert [(i.text, i.count, i.pinned) for i in experience.insights] == [("Second. Again.", 4, True)]
    press(page, "u", "Undid")
    expect(page.locator("#i1")).to_be_focused()
    page.keyboard.type("+++")
    expect(page.locator("#i1 .votes b")).to_have_text("5")
    assert (len(experience.insights), page.evaluate("window.notReloaded")) == (2, True)

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.keyboard.press("t")
    page.reload()
    assert background() != light


def test_the_forms_work_without_script(browser, serve, experience):
    page = browser.new_page(java_script_enabled=False)
    page.goto(serve())
    page.get_by_label("A new insight").fill("Plain.")
    page.get_by_role("button", name="Add").click()
    page.get_by_label("Upvote i1").click()
    expect(page.locator("#toast")).to_contain_text("Upvoted i1")
    assert experience.insights.get("i1").count == 3


def test_a_stale_edit_is_refused_and_the_draft_survives(page, experience):
    experience.insights.apply("ADD: Old.\nADD: Other.")
    page.goto("/")
    page.locator("#i1 .editor > summary").click()
    page.locator("#i1 [name=text]").fill("Mine.")
    experience.insights.edit("i1", "Theirs.")
    page.get_by_label("Upvote i2").click()
    expect(page.locator("#toast")).to_contain_text("Upvoted i2")
    page.locator("#i1").get_by_role("button", name="Save").click()
    expect(page.locator("#toast")).to_contain_text("reworded meanwhile")
    expect(page.locator("#i1 .text")).to_have_text("Theirs.")
    expect(page.locator("#i1 [name=text]")).to_have_value("Mine.")
    assert experience.insights.get("i1").text == "Theirs."

    experience.insights.upvote("i1")
    page.locator("#i1").get_by_role("button", name="Save mine instead").click()
    expect(page.locator("#i1 .text")).to_have_text("Mine.")


def test_review_and_rollback(page, experience, server):
    experience.insights.apply("ADD: Send dates as DD/MM.\nADD: Never send dates as DD/MM.")
    experience.record("Errand.", "done", success=True)
    server.play("ADD: Good.\nADD: Bad.")
    experience.extract(review=True)
    page.goto("/review")
    expect(page.locator(".badge")).to_have_text("3")
    page.keyboard.press("j")
    press(page, "a", "Approved c1")
    page.keyboard.press("j")
    press(page, "r", "Rejected c2")
    page.get_by_role("button", name="Remove this").first.click()
    expect(page.locator(".empty")).to_be_visible()
    assert [insight.id for insight in experience.insights] == ["i2", "i3"]

    page.goto("/history/1")
    experience.insights.add("Newer.")
    for outcome in ("has changed since", "Back to version 1"):
        page.get_by_role("button", name="Roll back").click()
        expect(page.locator("#toast")).to_contain_text(outcome)
    assert [insight.id for insight in experience.insights] == ["i1", "i2"]


def test_from_the_forest_plot_to_the_trajectories_runs_and_guidance(page, experience, server):
    server.script = depot
    experience.learn(parcels(2))
    experience.evaluate(parcels(8, 2))
    experience.audit(parcels(8, 2), rollouts=32, k=0)
    page.goto("/")
    expect(page.locator("#i1 .figures")).to_contain_text("+100.0 helps")
    assert page.locator("#i1 circle").bounding_box()["x"] > page.locator("#i1 .zero").bounding_box()["x"] + 100
    page.get_by_role("link", name=LESSON).click()
    failed, solved = page.locator(".transcript.hurts"), page.locator(".transcript.helps")
    expect(failed.locator(".answer")).to_have_text("south")
    assert failed.bounding_box()["y"] == solved.bounding_box()["y"]

    page.goto("/runs")
    page.get_by_role("link", name="gather 1").click()
    expect(page.get_by_role("img", name="solved after each trial: 0, 2, 2, 2")).to_be_visible()
    page.goto("/runs/3")
    expect(page.locator(".arms tbody tr").last).to_contain_text("8 of 8")

    calls = len(server.requests)
    page.goto("/recall")
    page.get_by_label("The task").fill("Where do maps go?")
    page.get_by_role("button", name="Show the guidance").click()
    assert page.locator("#guidance").text_content(timeout=60_000) == str(experience.recall("Where do maps go?"))
    assert len(server.requests) == calls


def test_trajectories_are_searched_and_paged(page, experience):
    for number in range(120):
        experience.record(f"Errand {number}.", "ÜBER [100%*]" if number % 2 else "plain", success=number < 110)
    page.goto("/trajectories")
    expect(page.locator("tbody tr").first).to_contain_text("Errand 119.")
    page.keyboard.type("/über [100%*]")
    page.get_by_label("Result").select_option("solved")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody tr").first).to_contain_text("Errand 109.")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("tbody .text")).to_have_text([f"Errand {number}." for number in (9, 7, 5, 3, 1)])
    page.goto("/trajectories?q=feedback")
    expect(page.locator(".empty")).to_contain_text("Nothing matches")


def test_stored_text_stays_text_in_every_page_and_report(page, experience, server, cli, jsonl):
    task = Task(id=MARKUP, instruction=MARKUP)
    experience.record(
        task, [{"thought": MARKUP, "action": MARKUP, "observation": MARKUP}], success=False, feedback=MARKUP
    )
    solved = experience.record(task, MARKUP, success=True)
    server.play(f"ADD: Mind this: {MARKUP}")
    experience.extract(writer="open")
    experience.insights.approve(*(change.id for change in experience.insights.waiting()))
    experience.insights.add(f"Never mind this: {MARKUP}")
    server.script = lambda request: f"Finish[{'Mind this' in str(request)}]"
    tasks = jsonl("t.jsonl", [{"id": f"{MARKUP}{n}", "text": f"{MARKUP}{n}", "answer": "True"} for n in range(2)])
    cli("eval", tasks, "--store", "store", "--model", "m", "--report", "eval.html")
    cli("insights", "audit", tasks, "--store", "store", "--model", "m", "--rollouts", 8, "--report", "audit.html")

    paths = ["/", "/insights/i1", "/review", "/history", "/history/0", "/runs/2", "/runs/3", "/trajectories"]
    paths += [f"/trajectories/{solved.id}", f"/trajectories?{urlencode({'q': MARKUP})}"]
    for address in [*paths, *(Path(name).absolute().as_uri() for name in ("eval.html", "audit.html"))]:
        page.goto(address)
        assert MARKUP in page.locator("main").inner_text(), address
        assert (page.locator("main img, main script").count(), page.title().endswith("expel")) == (0, True)
    expect(page.locator(".whisker circle")).to_have_count(2)


@pytest.mark.slow
def test_other_sites_and_names_are_refused(serve, experience):
    url, form = serve(), {"text": "Planted.", "seen": 0}
    assert ask(url, "/", Host="elsewhere.example")[0] == ask(url, "/", Host="localhost.example")[0] == 403
    for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert ask(url, "/insights", form, Origin=origin)[0] == 403
    assert ask(url, "/insights", form, Sec_Fetch_Site="cross-site")[0] == 403
    assert len(experience.insights) == 0

    status, headers, _ = ask(url, "/insights", form | {"back": "//elsewhere.example"}, Origin=url)
    assert (status, headers["Location"], len(experience.insights)) == (303, "/?done=1", 1)
    assert "frame-ancestors 'none'" in ask(url, "/", Host="localhost")[1]["Content-Security-Policy"]
    status, _, body = ask(url, "/insights/i1/edit", {"text": "My draft.", "seen": 0})
    assert (status, "My draft." in body) == (409, True)


def test_a_token_guards_every_page(serve, browser, experience):
    experience.insights.add("Secret lesson.")
    url = serve(EXPEL_TOKEN="open-sesame")
    for path, form in (("/", None), ("/export/json", None), ("/insights/i1/remove", {"seen": 1})):
        assert ask(url, path, form)[0] == ask(url, path, form, Authorization="Bearer wrong")[0] == 401
    assert "Secret lesson." in ask(url, "/export/csv", Authorization="Bearer open-sesame")[2]

    page = browser.new_page()
    page.goto(f"{url}/history")
    for token, outcome in (("wrong", "That is not the token."), ("open-sesame", "Secret lesson.")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(outcome)


def test_it_does_not_start_without_a_token_where_others_could_reach_it(cli, server):
    """The port is taken, so a guard that failed would still listen nowhere."""
    assert "needs a token" in cli("serve", "--allow-host", "team.example", "--port", server.server_port, status=2)
    assert "Try --port" in cli("serve", "--port", server.server_port, status=2)
    assert not Path("stores").exists()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "team.example"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(InputError, match="needs a token"):
        Access.checked(host, " ", ())


def test_a_person_gives_a_verdict_and_a_deleted_attempt_leaves_its_page_whole(page, experience, server):
    waiting = experience.record("Errand.", "done")
    page.goto("/trajectories?result=waiting")
    page.get_by_role("link", name="Errand.").click()
    page.get_by_label("Feedback").fill("Well done.")
    page.get_by_role("button", name="It succeeded").click()
    expect(page.locator(".transcript.helps")).to_contain_text("Well done.")
    server.play("ADD: Do it.")
    experience.extract()
    experience.trajectories.delete(waiting.id)
    page.goto("/insights/i1")
    expect(page.locator("main")).to_contain_text("1 attempt has been deleted")


def test_skills_are_shown_as_data_and_can_be_retired(page, experience):
    Path("skills.py").write_text(
        'def dig():\n    """Dig <img src=x onerror=alert(1)>."""\n    act("get 1 sand")\n'
        'def dig_twice():\n    """Dig more."""\n    dig()\n    dig()'
    )
    experience.skills.add("skills.py")
    experience.skills.run("dig", world="textcraft")
    page.goto("/skills")
    expect(page.get_by_role("row", name="onerror")).to_contain_text("verified")
    page.get_by_role("link", name="dig", exact=True).click()
    expect(page.locator("pre")).to_contain_text('act("get 1 sand")')
    page.get_by_role("button", name="Retire").click()
    expect(page.get_by_role("button", name="Restore")).to_be_visible()
    assert experience.skills.get("dig").retired
    page.get_by_role("link", name="dig_twice").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("dig_twice")
    assert page.goto("/skills/none").status == 404


def test_the_runs_of_the_skill_methods_have_pages(page, experience):
    examples = ROOT / "examples"
    experience.skills.evoskill(examples / "router.toml", model=f"replay:{examples}/recordings/evoskill.jsonl")
    experience.skills.voyager(world="textcraft", model=f"replay:{examples}/recordings/voyager.jsonl", iterations=1)
    for address, text in [("/runs", "Program 3 won"), ("/runs/1", "left the frontier"), ("/runs/2", "get 1 oak logs")]:
        page.goto(address)
        expect(page.locator("main")).to_contain_text(text)
