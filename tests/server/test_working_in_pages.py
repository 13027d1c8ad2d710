"""The pages as people use them: with double clicks, held keys, two tabs, the Back button and a phone."""

import html
import json
import re
import shlex
from pathlib import Path
from urllib.parse import quote

import httpx2
import pytest
from playwright.sync_api import expect
from support.files import ROOT
from support.loopback import text_of
from support.scripted import LESSON, TEXTS, depot, parcels

from expel import Experience, Task

CONFLICTS = "ADD: Send dates as DD/MM.\nADD: Never send dates as DD/MM.\nADD: Use metres.\nADD: Never use metres."
CHAT = [
    {"role": "system", "content": "Follow the refund policy."},
    {"role": "user", "content": "Where is my lamp?"},
    {"role": "assistant", "content": "What is your name?"},
    {"role": "user", "content": "I would rather not say."},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "finish", "arguments": '{"order": 7}'}}]},
    {"role": "tool", "tool_call_id": "1", "content": json.dumps({"owner": "Müller"})},
    {"role": "assistant", "content": "It left today."},
    {"role": "user", "content": "That is too late."},
]


def settle(page):
    page.wait_for_timeout(100)
    expect(page.locator("html")).not_to_have_attribute("aria-busy", "true")


def leave_by(page, key):
    """A page takes no keys until it has arrived whole, but its text can be found before that."""
    with page.expect_event("load"):
        page.keyboard.press(key)


def double_click(page, button, gap):
    """The second press lands where the first did, whatever has moved there since."""
    button.hover()
    box = button.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_timeout(gap)
    settle(page)


def button(within, name):
    return within.get_by_role("button", name=name).first


def says(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def second_tab(page):
    other = page.context.browser.new_page()
    other.goto(page.url)
    return other


def hold_for_review(experience, server):
    experience.record("Errand.", "done", success=True)
    server.play("ADD: Count the boxes.\nADD: Weigh the parcel.\nADD: Read the label aloud.")
    experience.extract(review=True)


def test_a_double_click_on_save_does_not_overwrite_another_tabs_text(page, insights):
    page.goto("/")
    tabs = {"Theirs.": second_tab(page), "Mine.": page}
    for text, tab in tabs.items():
        tab.locator("#i3 .editor > summary").click()
        tab.locator("#i3 [name=text]").fill(text)
    for tab in tabs.values():
        double_click(tab, button(tab.locator("#i3"), "Save"), 200)
    says(page, "reworded meanwhile")
    expect(page.locator("#i3 .text")).to_have_text("Theirs.")
    expect(page.locator("#i3 [name=text]")).to_have_value("Mine.")
    assert insights.get("i3").text == "Theirs."
    button(page, "Save mine instead").click()
    expect(page.locator("#i3 .text")).to_have_text("Mine.")


def test_a_draft_outlasts_a_removal_an_undo_and_a_visit_elsewhere(page, insights):
    page.goto("/")
    page.locator("#i3 .editor > summary").click()
    page.keyboard.type(" And the date.")
    button(page.locator("#i3"), "Remove").click()
    expect(page.locator(".orphan textarea")).to_have_value(f"{TEXTS[2]} And the date.")
    button(page.locator("#toast"), "Undo").click()
    says(page, "Undid")
    page.goto("/history")
    page.go_back()
    expect(page.locator("#i3 [name=text]")).to_have_value(f"{TEXTS[2]} And the date.")
    button(page.locator("#i3"), "Save").click()
    says(page, "Edited i3")
    page.reload()
    assert (page.locator("details[open], .orphan").count(), insights.get("i3").text.endswith("date.")) == (0, True)


@pytest.mark.parametrize("first", ["Remove this", "Keep both"])
def test_a_conflict_is_settled_once(page, experience, first):
    experience.insights.apply(CONFLICTS)
    page.goto("/review")
    other = second_tab(page)
    button(other.locator("#i1-i2"), first).click()
    expect(other.locator("#i1-i2")).to_have_count(0)
    page.locator("#i1-i2").get_by_role("button", name="Remove this").last.click()
    says(page, "Already settled")
    assert experience.insights.get("i2").count


def test_an_undone_merge_leaves_no_sources_behind(page, experience):
    for text in ("Always check the units of the answer first.", "Always check the units of every answer first."):
        experience.insights.add(text)
    page.goto("/insights/i1")
    before = page.locator("main header").inner_text()
    page.goto("/review")
    button(page, "Merge into this").click()
    button(page.locator("#toast"), "Undo").click()
    says(page, "Undid")
    page.goto("/insights/i1")
    assert (page.locator("main header").inner_text(), "From 1 source" in before) == (before, True)


def test_every_message_is_true(page, experience, insights, server):
    hold_for_review(experience, server)
    page.goto("/review")
    button(page, "Reject these 3").click()
    says(page, "Each can be undone")
    page.goto("/history")
    other, rejection = second_tab(page), f"Undo version {insights.version}"
    button(page, rejection).click()
    says(page, "Undid")
    assert (len(insights.waiting()), page.get_by_role("button", name=rejection).count()) == (1, 0)
    button(other, rejection).click()
    says(other, "already undone")

    page.goto("/")
    page.locator("#i1 .editor > summary").click()
    button(page.locator("#i1"), "Save").click()
    says(page, "Nothing changed")
    assert insights.get("i1").count == 2
    for outcome in ("Downvoted i1.", "left the list"):
        page.get_by_label("Downvote i1").click()
        says(page, outcome)

    version = insights.version
    insights.downvote("i2")
    insights.upvote("i2")
    page.goto(f"/history/{version}")
    expect(page.locator("main")).to_contain_text("Only the order has changed")
    button(page, "Roll back").click()
    expect(page.locator(".empty")).to_contain_text("No difference")


def test_labelling_by_keyboard_with_a_reason_a_skip_and_an_undo(page, experience):
    ids = [experience.record(f"Errand {number}.", "done").id for number in range(3)]
    page.goto("/label")
    expect(page.locator("#left")).to_contain_text("3 attempts")
    page.keyboard.press("g")
    expect(page.locator(".transcript")).to_contain_text("Errand 1.")
    page.keyboard.press("u")
    expect(page.locator(".transcript")).to_contain_text("Errand 0.")
    assert experience.status().waiting == 3
    page.keyboard.type("wToo slow.")
    page.keyboard.press("Control+Enter")
    says(page, "Did it succeed or fail?")
    page.keyboard.press("b")
    expect(page.locator("#left")).to_contain_text("2 attempts")
    expect(page.get_by_label("Feedback")).to_have_value("")
    leave_by(page, "s")
    expect(page.locator(".transcript")).to_contain_text("Errand 2.")
    page.keyboard.press("g")
    expect(page.locator(".empty")).to_contain_text("You skipped 1")
    expect(page.locator(".empty")).to_contain_text("1 success and 1 failure")
    expect(page.locator(".empty code")).to_contain_text("expel extract")
    verdicts = [experience.trajectories.get(one).verdict for one in ids]
    assert [one and (one.success, one.feedback) for one in verdicts] == [(False, "Too slow."), None, (True, "")]


def test_a_verdict_is_corrected_and_going_back_shows_it(page, experience):
    waiting = experience.record("Where is my lamp?", CHAT)
    page.goto("/trajectories")
    page.locator("tbody .text").click()
    other = second_tab(page)
    button(page, "It succeeded").click()
    says(page, "as solved")
    assert experience.trajectories.examples()
    button(other, "It failed").click()
    says(other, "marked as solved meanwhile")
    page.get_by_label("Feedback").fill("It was the wrong order.")
    button(page, "It failed").click()
    expect(page.locator(".transcript.hurts")).to_contain_text("It was the wrong order.")
    assert (experience.trajectories.examples(), experience.trajectories.get(waiting.id).success) == ([], False)
    page.go_back()
    expect(page.locator("tbody .tag")).to_have_text("failed")


def test_a_conversation_reads_as_one_and_search_shows_where_it_matched(page, experience):
    task = Task(instruction="Where is my lamp?", expected="Depot Nine", metadata={"customer": "Okonkwo"})
    chat = experience.record(task, CHAT, success=False)
    experience.record("Something else.", "done")
    searches = {"okonkwo": "Metadata", '"depot nine"': "Expected", "müller": "Steps", chat.id[:8]: "Id"}
    for query, place in (searches | {"“too late”": "Task", "policy": "System prompt"}).items():
        page.goto(f"/trajectories?q={quote(query)}")
        expect(page.locator(".match")).to_contain_text(f"{place}: ")
        assert page.locator("mark").inner_text().lower() == query.strip('"“”')
    page.locator("tbody .text").click()
    labels = ["System", "User", "Assistant", "User", "Tool call", "Tool result", "Assistant", "User"]
    expect(page.locator(".transcript dt")).to_have_text([*labels, "Expected", "Metadata"])
    text = page.locator(".transcript").inner_text()
    assert [text.count(part) for part in ("my lamp", 'finish[{"order": 7}]', "Müller", "left today")] == [1] * 4


def test_a_deleted_trajectory_names_its_insights_first_and_stays_deleted(page, experience, server, jsonl):
    log = jsonl("log.jsonl", [{"messages": CHAT, "success": True}])
    experience.trajectories.import_file(log)
    server.play("ADD: Look the order up before you answer.")
    experience.extract()
    page.goto("/trajectories")
    page.locator("tbody .text").click()
    page.get_by_role("link", name="Delete").click()
    expect(page.locator(".tasks")).to_contain_text("Look the order up")
    assert len(experience.trajectories.select()) == 1
    double_click(page, button(page, "Delete for good"), 150)
    says(page, "Deleted")
    assert (experience.trajectories.import_file(log).imported, page.url.endswith("/trajectories")) == (0, True)


def test_a_runs_changed_task_opens_both_attempts_whole_for_any_arm(page, experience, server, cli, jsonl):
    experience.insights.add("Lamps never go to the north depot.")
    experience.record("Where do rugs go?", "by the river", success=True)
    opening = "Let me think about this at length. " * 40

    def script(request):
        told = text_of(request)
        return f"Finish[{opening}{'south' if 'never go' in told and 'river' not in told else 'north'}]"

    server.script = script
    tasks = jsonl("t.jsonl", [{"id": "a/1 &", "question": "Where do lamps go?", "answer": f"{opening}north"}])
    options = ("--store", "store", "--model", "m", "--repeats", 3)
    cli("eval", tasks, *options, "--arms", "none,insights,expel")
    page.goto("/runs/1")
    expect(page.locator(".origin dt")).to_have_text(["Tasks", "Agent", "Model", "Command"])
    expect(page.locator(".origin")).to_contain_text("--arms none,insights,expel")
    assert page.locator(".tasks li").count() == 0
    page.get_by_role("link", name="insights", exact=True).click()
    expect(page.locator("#hurts-1 i")).to_have_text(re.compile("north → .*south$"))
    page.locator("#hurts-1 a").click()
    expect(page.locator(".transcript header b")).to_have_text(["none", "insights"] * 3)
    expect(page.locator(".transcript .answer")).to_have_text([f"{opening}north", f"{opening}south"] * 3)
    expect(page.locator("pre").first).to_contain_text("Lamps never go")
    left, right, *_ = (one.bounding_box() for one in page.locator(".transcript").all())
    assert left["y"] == right["y"]


def test_the_way_back_leads_to_the_same_place(page, experience):
    for number in range(70):
        experience.record(f"Errand {number}.", "done", success=number > 4)
    page.goto("/trajectories?q=errand&result=solved")
    leave_by(page, "]")
    expect(page.locator(".pager")).to_contain_text("Page 2")
    page.keyboard.type("j" * 12)
    for back in (
        page.locator(".crumb a").click,
        *(lambda key=key: page.keyboard.press(key) for key in "h4"),
        page.go_back,
    ):
        leave_by(page, "o")
        expect(page.locator(".transcript")).to_contain_text("Errand 8.")
        with page.expect_event("load"):
            back()
        expect(page.locator("tr:focus")).to_contain_text("Errand 8.")
        expect(page.locator("tr:focus")).to_be_in_viewport()
        expect(page.get_by_label("Search")).to_have_value("errand")


def test_examples_are_reviewed_and_releases_compared(page, experience):
    experience.record("Where do lamps go?", "To 4 Mill Lane.", success=True)
    experience.release("v1.release")
    page.goto("/examples")
    page.keyboard.type("jx")
    says(page, "Excluded")
    experience.insights.add(LESSON)
    experience.release("v2.release")
    page.goto("/releases")
    expect(page.locator(".differences")).to_contain_text(LESSON)
    expect(page.get_by_label("Examples removed")).to_contain_text("4 Mill Lane")
    page.get_by_role("link", name="Excluded").click()
    button(page, "Include").click()
    expect(page.locator(".empty")).to_be_visible()
    assert len(experience.trajectories.examples()) == 1

    experience.scoped("other").insights.add("Another tenant's secret.")
    experience.scoped("other").release("v2.release", replace=True)
    page.goto("/releases")
    expect(page.locator("main")).to_contain_text("has been replaced")
    assert "secret" not in page.content()


def crawl(client, start):
    """Every page that links lead to, by its address."""
    found, queue = {}, [start]
    for address in queue:
        reply = client.get(address)
        assert reply.status_code == 200, address
        found[address] = reply.text
        links = (html.unescape(link).partition("#")[0] for link in re.findall(r'href="(/[^"]*)"', reply.text))
        queue += {link for link in links if link.startswith(start) and "skipped=" not in link} - {*queue}
    return found


def fill(experience, server):
    server.script = depot
    experience.learn(parcels(8), learner="verified", labels=False)
    experience.insights.apply(CONFLICTS)
    experience.evaluate(parcels(4, 8), arms="none,insights,expel")
    experience.audit(parcels(2, 8), rollouts=8)
    experience.record("Where is my lamp?", CHAT)
    experience.release("v1.release")
    experience.insights.remove("i2")
    experience.release("v2.release")


def test_no_link_or_form_leads_out_of_a_scope(page, experience, server):
    fill(experience.scoped("acme/../x"), server)
    experience.insights.add("Only outside any scope.")
    page.goto("/")
    leave_by(page, "0")
    page.get_by_role("link", name="acme/../x").click()
    button(page.locator("#i1"), "Pin").click()
    says(page, "Pinned i1")
    assert (experience.scoped("acme/../x").insights.get("i1").pinned, experience.insights.get("i1").pinned) == (1, 0)
    url, root = re.fullmatch(r"(.*)(/s/\w+/)", page.url).groups()
    with httpx2.Client(base_url=url) as client:
        pages = crawl(client, root)
        assert client.get("/scopes", headers={"X-Expel-Scope": "acme/../x"}).status_code == 404
    assert len(pages) > 40
    for address, text in pages.items():
        targets = re.findall(r'(?:href|action)="(/[^"]*)"', text)
        leaving = [target for target in targets if not target.startswith((root, "/static/"))]
        assert (leaving, "Only outside" in text) == (["/"] * address.endswith("/scopes"), False), address


@pytest.mark.slow
@pytest.mark.parametrize("scope", [None, "-a tenant"])
def test_every_command_that_a_page_prints_fills_that_store(serve, server, cli, scope, monkeypatch):
    server.script = depot
    for name, tasks in (("train.csv", parcels(4)), ("test.csv", parcels(2, 4))):
        Path(name).write_text("question,answer\n" + "".join(f"{task['instruction']},north\n" for task in tasks))
    Path("log.jsonl").write_text(json.dumps({"messages": CHAT, "success": False}))
    Path("skill.py").write_text('def dig():\n    """Dig."""\n    act("get 1 sand")\n')
    url = serve("--model", "m", "--base-url", server.url, *[f"--scope={scope}"] * bool(scope), store="my store")
    monkeypatch.delenv("OPENAI_BASE_URL")

    def printed():
        with httpx2.Client(base_url=url) as client:
            codes = re.findall(r"<code>(expel .*?)</code>", "".join(crawl(client, "/").values()))
        return [re.sub(r"expel@\d+", "expel@1", html.unescape(code)) for code in codes]

    done = []
    while new := [line for line in dict.fromkeys(printed()) if line not in done]:
        for line in sorted(new, key=lambda line: not line.startswith(("expel gather", "expel learn train.csv --m"))):
            cli(*shlex.split(line)[1:])
            done.append(line)
    assert {line.split()[1] for line in done} >= {
        "learn",
        "gather",
        "eval",
        "extract",
        "release",
        "skills",
        "trajectories",
    }
    with Experience("my store", scope=scope) as filled:
        assert (filled.status().solved, len(filled.skills), len(filled.insights) > 0) == (4, 1, True)
    assert not Path("stores").exists()


def test_every_page_fits_a_phone(page, experience, server):
    fill(experience, server)
    experience.gather(parcels(2, 10))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/")
    with httpx2.Client(base_url=page.url) as client:
        addresses = [one for one in crawl(client, "/") if not one.startswith(("/static", "/export"))]
    kinds = {re.sub(r"(?<!runs)/[^/]*\d[^/?]*|=.*", "", address): address for address in addresses}
    out_of_view = """[...document.querySelectorAll("main :is(a, button, td, p, text), .bar a")].filter((one) => {
        const box = one.getBoundingClientRect();
        return box.width && (box.right > 391 || box.left < -1 || (one.matches("text") && box.height < 11));
    }).map((one) => one.outerHTML.slice(0, 120))"""
    assert len(kinds) > 20
    for address in kinds.values():
        page.goto(address)
        assert page.evaluate(out_of_view) == [], address


def test_the_example_store_shows_its_evidence_and_its_rejected_candidates(serve, browser):
    with Experience("demo") as demo:
        demo.import_store(ROOT / "stores" / "demo.jsonl.gz")
        first, rejected = demo.insights.overview()[0], demo.insights.rejected()[-1]
    page = browser.new_page(base_url=serve(store="demo"))
    page.goto(f"/insights/{first.id}")
    expect(page.locator(".tasks").first).to_contain_text(first.evidence.fixed_tasks[0].instruction)
    page.goto("/")
    page.get_by_role("link", name="rejected candidates").click()
    for text in (rejected.text, rejected.reason):
        expect(page.locator(".item").first).to_contain_text(text)
