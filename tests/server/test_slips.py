"""A slip of the hand never changes anything that the person did not choose, and quick input is never swallowed."""

import pytest
from playwright.sync_api import expect
from support.scripted import TEXTS


def settle(page):
    expect(page.locator("html")).not_to_have_attribute("aria-busy", "true")


def says(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def press_twice(page, control, counts=(1, 1)):
    """The second press comes after the reply, and lands on whatever has moved to where the first did."""
    control.hover()
    for count in counts:
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        settle(page)


def hold_replies(page):
    """Keeps every form on its way until the returned function is called."""
    page.evaluate("""() => {
        const [send, gate] = [fetch, Promise.withResolvers()];
        window.release = gate.resolve;
        window.fetch = async (url, options) => {
            if (options?.method === "POST") await ((window.held = true), gate.promise);
            return send(url, options);
        };
    }""")  # In the page itself, because the browser's interception starts a moment after it is asked for.

    def release():
        assert page.evaluate("release(), window.held"), "The page sent no form."
        settle(page)

    return release


def hold_for_review(experience, server):
    experience.record("Errand.", "done", success=True)
    server.play("ADD: Count the boxes.\nADD: Weigh the parcel.\nADD: Read the label aloud.")
    experience.extract(review=True)


@pytest.mark.parametrize("width", [1280, 390])
def test_a_second_click_never_reaches_a_neighbour(page, experience, insights, server, width):
    insights.apply(
        "ADD: Send dates as DD/MM.\nADD: Never send dates as DD/MM.\nADD: Use metres.\nADD: Never use metres."
    )
    hold_for_review(experience, server)
    page.set_viewport_size({"width": width, "height": 800})
    steps = [("/", "#i3", "Remove", 1), ("/history", "main", "Undo", 1), ("/review", "#c1", "Approve", 1)]
    steps += [("/review", "main", "Approve these 2", 2), ("/review", "main", "Keep both", 1)]
    for address, row, name, changes in steps:
        page.goto(address)
        before = insights.version
        press_twice(page, page.locator(row).get_by_role("button", name=name).first)
        assert (insights.version, page.url.endswith(address)) == (before + changes, True), name
    page.goto("/")
    press_twice(page, page.get_by_label("Upvote i4"))
    press_twice(page, page.locator("#i2").get_by_role("button", name="Pin"), (1, 2))
    assert [(i.id, i.count, i.pinned) for i in insights if i.count > 2 or i.pinned] == [
        ("i2", 2, True),
        ("i4", 4, False),
    ]


def test_a_key_pressed_once_too_often_or_held_spares_the_neighbours(page, insights):
    page.goto("/")
    for key in "jj---":
        page.keyboard.press(key)
        settle(page)
    page.keyboard.press("j")
    row = page.locator("tr:focus").get_attribute("id")
    for _ in range(3):
        page.keyboard.down("x")
        settle(page)
    page.keyboard.up("x")
    page.keyboard.press("x")
    settle(page)
    assert {i.id: i.count for i in insights} == {name: 2 for name in ("i1", "i3", "i4", "i5") if name != row}


def test_quick_input_on_several_rows_all_counts(page, experience, server):
    hold_for_review(experience, server)
    page.goto("/review")
    release = hold_replies(page)
    page.keyboard.type("jaajrja")
    release()
    assert ([i.text for i in experience.insights], experience.insights.waiting()) == (
        ["Count the boxes.", "Read the label aloud."],
        [],
    )


def test_a_double_click_gives_one_verdict(page, experience):
    for number in range(3):
        experience.record(f"Errand {number}.", "done")
    page.goto("/label")
    press_twice(page, page.get_by_role("button", name="It failed"), (1, 2))
    assert experience.status().waiting == 2


@pytest.mark.parametrize("counts", [(1, 1), (1, 2)])
def test_text_typed_after_a_double_click_on_edit_goes_into_the_editor(page, insights, counts):
    page.goto("/")
    press_twice(page, page.locator("#i3").get_by_text("Edit", exact=True), counts)
    page.keyboard.type(" Explain x-rays.")
    expect(page.get_by_label("The text of i3")).to_have_value(f"{TEXTS[2]} Explain x-rays.")
    assert insights.version == len(TEXTS)


def test_text_typed_while_a_verdict_is_being_saved_stays_text(page, experience):
    for number in range(4):
        experience.record(f"Errand {number}.", "done")
    page.goto("/label")
    release = hold_replies(page)
    page.keyboard.type("bwa big ")
    release()
    expect(page.locator(".transcript")).to_contain_text("Errand 1.")
    page.keyboard.type("bug, sigh")
    expect(page.get_by_label("Feedback")).to_have_value("a big bug, sigh")
    assert experience.status().waiting == 3


def test_sending_a_stale_edit_again_overwrites_nothing(page, insights):
    page.goto("/")
    page.keyboard.type("je Mine.")
    insights.edit("i1", "Theirs.")
    for _ in range(2):
        page.keyboard.press("Control+Enter")
        settle(page)
    says(page, "reworded meanwhile")
    assert insights.get("i1").text == "Theirs."
    page.get_by_role("button", name="Save mine instead").click()
    says(page, "Edited i1")
    assert insights.get("i1").text == f"{TEXTS[0]} Mine."


def test_a_verdict_given_by_mistake_is_undone_whole(page, experience, server):
    failed = experience.record("Errand.", "south", success=False, score=0.4, feedback="Wrong depot.")
    experience.record("Errand.", "north", success=True)
    server.play("ADD: Check the depot first.")
    experience.extract()
    page.goto(f"/trajectories/{failed.id}")
    page.keyboard.press("g")
    says(page, "Saved your verdict")
    assert experience.insights.status("i1").doubted
    page.keyboard.press("u")
    says(page, "its earlier verdict again")
    assert experience.trajectories.get(failed.id).verdict == failed.verdict
    assert not experience.insights.status("i1").doubted


def test_the_message_covers_no_control_on_a_phone(page, experience):
    first, _ = (experience.record(f"Errand {number}. " * 150, "done") for number in range(2))
    page.set_viewport_size({"width": 390, "height": 700})
    covered = """[...document.querySelectorAll("a, button, textarea")].filter((one) => {
        const [a, b] = [one, document.getElementById("toast")].map((part) => part.getBoundingClientRect());
        return !one.closest("#toast") && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    }).map((one) => one.outerHTML)"""
    for address, verdict in (("/label", "It failed"), (f"/trajectories/{first.id}", "It succeeded")):
        page.goto(address)
        page.get_by_role("button", name=verdict).click()
        expect(page.get_by_role("button", name="Undo")).to_be_in_viewport()
        assert page.evaluate(covered) == []


def test_a_task_that_was_tried_is_still_there_after_going_back(page, experience):
    experience.record("Where do lamps go?", "north", success=True)
    page.goto("/recall")
    page.keyboard.type("/Where do rugs go?")
    page.keyboard.press("Control+Enter")
    page.locator(".tasks a").click(timeout=60_000)
    expect(page.locator(".transcript")).to_contain_text("lamps")
    page.go_back()
    expect(page.get_by_label("The task")).to_have_value("Where do rugs go?")
    expect(page.locator("#guidance")).to_contain_text("lamps")


def test_a_trigger_is_edited_by_keyboard_beside_the_steps_that_it_matches(page, experience, insights):
    for order, result in (("A7", "Order A7 cannot be cancelled"), ("B2", "Order B2 is cancelled")):
        experience.record(f"Cancel {order}", [{"action": f"cancel[{order}]", "observation": result}], success=False)
    page.goto("/")
    page.keyboard.type("je")
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab"):
        page.keyboard.press(key)
    preview = page.locator("#i1 .preview")
    page.keyboard.type("order {order")
    expect(preview).to_contain_text("cannot work")
    page.keyboard.type("} cannot be")
    expect(preview.locator("li")).to_contain_text(["Order A7 cannot be cancelled"])
    page.reload()
    expect(preview.locator("li")).to_have_count(1)
    page.locator("#i1").get_by_label("Only for the part").fill("router")
    page.keyboard.press("Enter")
    expect(page.locator("#i1 .occasion")).to_contain_text("order {order} cannot be")
    assert insights.get("i1").occasion == "result: 'order {order} cannot be'; part: router"
    page.keyboard.press("e")
    page.locator("#i1").get_by_label("The result has").fill("")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#i1 .occasion")).to_have_text("For the part router")
