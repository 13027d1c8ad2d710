"""What the pages say, and what their forms do, over plain HTTP."""

import html
import json
import re
from pathlib import Path

import httpx2
import pytest
from support.coding_agents import Claude
from support.files import ROOT
from support.loopback import text_of

from expel import Experience
from expel.core.records import Arrival, Attempt, Step
from expel.insights.similarity import relation


class Visitor:
    def __init__(self, url):
        self.client = httpx2.Client(base_url=url, follow_redirects=True, timeout=60)

    def source(self, address):
        reply = self.client.get(address)
        assert reply.status_code == 200, reply.text
        return reply.text

    def read(self, address):
        return words(self.source(address))

    def form(self, address, label):
        """The first form with such a button, as a function that sends it."""
        forms = re.findall(r'(?s)<form method="post" action="([^"]*)"(.*?)</form>', self.source(address))
        action, body = next(form for form in forms if label in form[1])
        fields = {
            name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="([^"]*)"', body)
        }
        return lambda **more: self.client.post(action, data=fields | more)

    def press(self, address, label, **more):
        return words(self.form(address, label)(**more).text)


def words(source):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())


def links(source, start=""):
    return [html.unescape(link) for link in re.findall(r'href="(/[^"]*)"', source) if link.startswith(start)]


@pytest.fixture
def visit(serve):
    visitors = []

    def start(*options, **more):
        visitors.append(Visitor(serve(*options, **more)))
        return visitors[-1]

    yield start
    for visitor in visitors:
        visitor.client.close()


@pytest.fixture
def demo():
    with Experience("store") as experience:
        experience.import_store(ROOT / "stores" / "demo.jsonl.gz")
        yield experience


@pytest.mark.slow
def test_one_insight_comes_back_from_a_rollback_alone(visit, demo):
    demo.insights.rollback(10)
    pages, kept = visit(), {insight.id for insight in demo.insights}
    assert "Brought back i12." in pages.press("/insights/i12", "Bring it back")
    assert {insight.id for insight in demo.insights} == kept | {"i12"}


@pytest.mark.parametrize("removed", ["i2", "i6", "i9", "i13"])
def test_an_undone_removal_returns_to_its_place(demo, removed):
    demo.insights.upvote("i1")
    order = [insight.id for insight in demo.insights]
    demo.insights.remove(removed)
    version = demo.insights.version
    demo.insights.upvote("i1")
    demo.insights.undo(version)
    assert [insight.id for insight in demo.insights] == order


def test_an_old_version_is_right_in_a_long_log(experience):
    experience.insights.add("Count the boxes.")
    for _ in range(405):
        experience.insights.upvote("i1")
    with Experience("store") as again:
        assert [again.insights.diff(n)[0].before.count for n in (1, 199, 200, 201, 400)] == [2, 200, 201, 202, 401]


@pytest.mark.slow
def test_a_held_change_that_no_longer_fits_is_shown_as_stale(visit, experience, server):
    experience.insights.add("Greet the customer.")
    experience.record("Errand.", "done", success=True)
    server.play("EDIT 1: Greet the customer by name.\nADD: Weigh the parcel.\nADD: Read the label aloud.")
    experience.extract(review=True)
    pages = visit()
    approve = pages.form("/review", "Approve these 3")
    experience.insights.edit("i1", "Say hello.")
    assert "Approve these 2" in pages.read("/review")
    shown = words(approve().text)
    for part in ("Settled 2 changes", "1 change is stale", "stale: the insight changed", "It now says: Say hello."):
        assert part in shown
    assert (experience.insights.get("i1").text, len(experience.insights.waiting())) == ("Say hello.", 1)


DAMAGED = "When a customer reports a damaged or defective item, "


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        (f"{DAMAGED}answer shipping.", f"{DAMAGED}answer returns.", "conflict"),
        (f"{DAMAGED}answer shipping.", "If a customer reports a damaged item, answer returns.", "conflict"),
        (f'{DAMAGED}reply with "yes".', f'{DAMAGED}reply with "maybe".', "conflict"),
        (f"{DAMAGED}route it to the billing team.", f"{DAMAGED}route it to the fraud team.", "conflict"),
        (
            "Label a lost parcel as urgent when it is insured.",
            "Label a lost parcel as minor when it is insured.",
            "conflict",
        ),
        (f"{DAMAGED}answer shipping.", "If a customer reports a damaged item, answer shipping.", "duplicate"),
        (f"{DAMAGED}answer briefly.", f"{DAMAGED}answer concisely.", "duplicate"),
        (f"{DAMAGED}answer shipping.", "When a customer reports a double charge, answer billing.", None),
    ],
)
def test_rules_that_give_one_case_different_answers_conflict(one, other, kind):
    assert relation(one, other) == relation(other, one) == kind


@pytest.mark.slow
def test_a_rejected_candidate_names_its_rule_and_can_be_added_anyway(visit, demo):
    pages, last = visit(), demo.insights.rejected()[-1]
    shown = pages.read("/rejected")
    assert "UPVOTE When a message is about a signed-up but unused member perk" in shown
    assert "to a purchase, answer technical. the list already says this Nearest on the list: i1 " in shown
    add = pages.form("/rejected", "Add anyway")
    assert (add().status_code, add().status_code) == (200, 409)
    added = demo.insights.status("i20")
    assert (added.text, added.evidence) == (last.text, last.evidence)
    assert "Without it failed" in pages.read(links(pages.source("/insights/i20"), "/history/36/tasks")[0])


@pytest.mark.slow
def test_evidence_outlasts_an_edit_and_a_removal_and_leads_to_both_attempts(visit, demo):
    pages, old = visit(), demo.insights.status("i2")
    assert f"It {old.evidence}, and adds {old.tokens} tokens to every prompt" in pages.read("/insights/i2")
    demo.insights.edit("i2", "Privacy requests go to account.")
    assert f"an earlier text {old.evidence}" in pages.read("/")
    demo.insights.remove("i2")
    source = pages.source("/insights/i2")
    assert f"for an earlier text: {old.text}" in words(source)
    *fixed, broken = links(source, "/history/2/tasks")
    assert re.search("Without it solved .* With it failed", pages.read(broken))
    assert [bool(re.search("Without it failed .* With it solved", pages.read(link))) for link in fixed] == [True, True]


@pytest.mark.slow
def test_the_history_says_what_was_removed_and_skips_what_said_nothing(visit, experience, server):
    experience.insights.add("Greet the customer.")
    experience.insights.upvote("i1")
    experience.insights.edit("i1", "Say hello.")
    experience.insights.remove("i1")
    experience.record("Errand.", "done", success=True)
    server.play("NONE")
    experience.extract()
    experience.insights.rollback(4)
    shown = visit().read("/history")
    assert ("DELETE i1 Say hello." in shown, "UPVOTE i1 +1 Greet the customer." in shown) == (True, True)
    assert experience.insights.version == 4


@pytest.mark.slow
def test_an_evaluation_keeps_its_counts_when_an_example_is_deleted(visit, experience, server):
    example = experience.record("Where do rugs go?", "by the river", success=True)
    server.script = lambda request: (
        f"Thought: {'By the river.' * ('river' in text_of(request))}\nAction: Finish[{'river' in text_of(request)}]"
    )
    experience.evaluate([{"id": f"t{n}", "question": f"Where do lamps {n} go?", "answer": "True"} for n in range(2)])
    experience.trajectories.delete(example.id)
    pages = visit()
    source = pages.source("/runs/1")
    assert "Fixed 2 " in words(source)
    attempts = pages.read(links(source, "/runs/1/attempts")[0])
    assert ("expel solved" in attempts, "Erased, because" in attempts, "river" in attempts) == (True, True, False)


@pytest.mark.slow
def test_trying_a_task_gives_working_links_and_the_true_reason(visit, experience):
    experience.record("Where do rugs go?", "north", success=True)
    experience.release("v1.release")
    experience.scoped("acme").record("Where do maps go?", "south", success=True)
    pages = visit("--release", "v1.release", "--scope", "acme")
    source = pages.form("/recall", "Show the guidance")(task="Where do lamps go?").text
    assert "Where do rugs go? from the release" in words(source)
    assert ["maps" in pages.read(link) for link in links(source, "/trajectories/")] == [True]

    experience.scoped("long").record("Where do rugs go? " * 200, "north", success=True)
    shown = visit("--scope", "long", EXPEL_EXAMPLE_TOKENS="50").press("/recall", "Show the guidance", task="Rugs?")
    assert "too long to show as examples" in shown


@pytest.mark.slow
def test_an_insight_that_lost_its_source_is_settled_in_review(visit, experience, server):
    source = experience.record("Errand.", "done", success=True)
    server.play("ADD: Count the boxes.")
    experience.extract()
    experience.trajectories.exclude(source.id)
    pages = visit()
    assert "Count the boxes. i1 kept out of guidance" in pages.read("/review")
    assert "boxes" not in pages.source("/export/markdown")
    assert "Nothing waits for you" in pages.press("/review", "Confirm")
    assert not experience.insights.status("i1").suspended
    experience.insights.undo()
    assert experience.insights.status("i1").suspended


@pytest.mark.slow
def test_a_search_counts_and_leaves_out_the_system_prompt_unless_asked(visit, experience):
    system = {"role": "system", "content": "You may refund an order once. " * 10}
    for asked in ("Refund my lamp.", "Where is my rug?", "Where is my map?"):
        experience.record(asked, [system, {"role": "user", "content": asked}, {"role": "assistant", "content": "Yes."}])
    pages = visit()
    source = pages.source("/trajectories?q=refund")
    assert "1 trajectory. A system prompt" in words(source)
    assert "3 trajectories." in pages.read(links(source, "/trajectories?q=refund")[0])


@pytest.mark.slow
def test_a_release_is_found_where_it_was_moved(visit, experience):
    for number, text in enumerate(("Count the boxes.", "Weigh the parcel.", "Sign off."), 1):
        experience.insights.add(text)
        experience.release(f"v{number}.release")
    pages = visit("--release", "v2.release")
    Path("v3.release").replace("v2.release")
    shown = pages.read("/releases")
    assert re.search(r"v3.release, made [^,]* was moved to \S*v2.release", shown.replace("UTC,", "UTC"))
    assert ("has been replaced" in shown, "Sign off." in shown, "No such file" in shown) == (True, True, False)


@pytest.mark.slow
def test_the_page_of_a_deleted_scope_leads_out(visit, experience, cli):
    experience.scoped("acme").insights.add("Count the boxes.")
    pages = visit()
    [inside] = links(pages.source("/scopes"), "/s/")
    cli("scopes", "delete", "acme", "--store", "store")
    reply = pages.client.get(f"{inside}history")
    assert (reply.status_code, links(reply.text)[-1]) == (404, "/")


@pytest.mark.slow
def test_a_reason_keeps_the_score_and_an_undo_names_its_verdict(visit, experience):
    failed = experience.record("Errand.", "south", success=False, score=0.4)
    pages = visit()
    address = f"/trajectories/{failed.id}"
    late = pages.form(address, "It failed")
    reply = late(success="false", feedback="Wrong depot.")
    assert str(experience.trajectories.get(failed.id).verdict) == "failed, score 0.4: Wrong depot."
    undo = pages.form(str(reply.url), "Undo")
    experience.feedback(failed.id, success=False, feedback="Another person's reason.")
    assert (undo().status_code, late(success="true").status_code) == (409, 409)


@pytest.mark.slow
def test_each_insight_stands_after_the_step_where_it_arrived_as_it_read_then(visit, experience):
    experience.insights.add("Offer a return.", trigger={"result": ["has shipped"]})
    steps = [Step(thought="Look.", action="find[A7]", observation="A7 has shipped"), Step(action="refund[A7]")]
    attempt = Attempt(answer="Done.", steps=steps, arrivals=[Arrival(insight="i1", step=0)])
    recorded = experience.record("Cancel A7.", attempt, success=True)
    experience.insights.edit("i1", "Apologise.")
    assert "A7 has shipped Insight i1 Offer a return. Action refund[A7]" in visit().read(f"/trajectories/{recorded.id}")


@pytest.mark.slow
def test_review_leads_to_the_queue_and_each_kind_has_its_own_words(visit, experience):
    pool = experience._store.pool
    chat = pool.retire(experience.record("Where is my lamp?", "In the van.", success=True).replace(unapproved=True))
    pool.retire(experience.record("Which team?", "billing", success=True).replace(unapproved=True, recorded=False))
    pages = visit()
    source = pages.source("/review")
    assert ("Review 2 " in words(source), "2 to approve" in words(source)) == (True, True)
    [queue] = links(source, "/examples")
    assert re.search("In the van. This is one caller's .* billing This label from your task file", pages.read(queue))
    approve = pages.form(queue, "Approve")
    pool.extend(chat.replace(attempt=Attempt(answer="My address is 4 Mill Lane.")))
    assert approve().status_code == 409
    pages.press(queue, "The label is right")
    assert [one.id for one in experience.trajectories.select(unapproved=True)] == [chat.id]


@pytest.mark.slow
def test_the_causes_of_a_diagnosis_lead_to_the_failures_and_to_review(visit, experience, server):
    kinds = ["late"] * 2 + ["lost"] * 3 + ["odd"]
    ids = [
        experience.record(f"Errand {n}.", "done", success=False, feedback=f"was={k}").id for n, k in enumerate(kinds)
    ]
    fixes = {"late": "Quote the delivery date.", "lost": "Ask for the tracking number."}

    def script(request):
        if "You sort the failed attempts" not in (told := text_of(request)):
            return json.dumps({"causes": [{"cause": k, "failures": [1], "fix": fix} for k, fix in fixes.items()]})
        found = enumerate(re.findall(r"was=(\w+)", told), 1)
        return "\n".join(f"Failure {n}: Saw {k}. Cause: { {'late': 1, 'lost': 2}.get(k, 'none') }" for n, k in found)

    server.script = script
    experience.diagnose()
    pages = visit()
    [address] = links(pages.source("/trajectories"), "/runs/")
    source = pages.source(address)
    assert re.search(r"1\. lost 3 of 6 .* 2\. late 2 of 6 .* Unexplained 1 of 6", words(source))
    assert {link.rpartition("/")[2] for link in links(source, "/trajectories/")[:3]} == {*ids[2:5]}
    assert "waits in Review" in pages.press(address, "Send to review")
    assert [change.operation.text for change in experience.insights.waiting()] == [fixes["lost"]]


@pytest.mark.slow
@pytest.mark.parametrize("at_a_step", [False, True])
def test_a_lesson_from_a_transcript_leads_to_its_correction(visit, server, cli, at_a_step):
    said, session = "No, we use pnpm test.", Claude().ask("Fix the cart")
    (session.reject("npm test", said) if at_a_step else session.run("npm test").reply().ask(said)).run(
        "pnpm test"
    ).save()
    server.play("ADD: Run the tests with `pnpm test`, not `npm test`.")
    cli("sync", "transcripts", "--store", "store", "--model", "scripted")
    pages = visit()
    link, anchor = re.search(rf'href="([^"#]*)#([^"]*)"[^>]*>.{said}', pages.source("/insights/i1")).groups()
    assert re.search(rf'id="{anchor}"[^>]*>{said}', pages.source(link))


@pytest.mark.parametrize("text", ["a [1]*? b", "before\0after", "Straße", "注文をキャンセル", "x" * 300])
def test_a_search_finds_text_that_is_special_to_patterns(experience, text):
    experience.record("Errand.", f"\0 It says {text}.")
    experience.record("Another errand.", "a 1 b")
    assert [one.task.instruction for one in experience.trajectories.select(containing=f'"{text}"')] == ["Errand."]


@pytest.mark.slow
def test_an_older_evaluation_shows_each_class_too(visit, demo):
    counts = re.findall(r"(\d+) of \d+ \d\.\d\d (\d+) of \d+ \d\.\d\d", visit().read("/runs/3"))
    assert [sum(map(int, arm)) for arm in zip(*counts, strict=True)] == [47, 82]
