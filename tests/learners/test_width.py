"""Extraction in waves, with a scripted writer."""

import random
import re
import time

import pytest
from support.loopback import error, text_of

from expel import Experience

RULES = {
    "glass": "Wrap glass in paper.",
    "cheese": "Keep cheese cold on the way.",
    "paint": "Declare paint as a liquid.",
    "seeds": "Ask customs before sending seeds.",
    "tyres": "Stack tyres upright.",
}


def planted(request):
    """Knows each rule, and writes it once it sees a task that needs it. Replies come in any order."""
    time.sleep(random.random() / 50)
    listed, _, shown = text_of(request).partition("Here are")
    needed = [rule for good, rule in RULES.items() if f"Send {good}" in shown]
    numbers = {text: number for number, text in re.findall(r"(?m)^(\d+)\. (.*)", listed)}
    return "\n".join(f"UPVOTE {numbers[rule]}" if rule in numbers else f"ADD: {rule}" for rule in needed)


@pytest.fixture
def extracted(server):
    def extract(store, *limits, tasks=40, **settings):
        with Experience(store, model="m", base_url=server.url, chunk_size=1, **settings) as experience:
            for number in range(tasks):
                log = {"task": f"Send {list(RULES)[number**2 % 9 % 5]} {number}", "answer": "Sent.", "success": True}
                experience.trajectories.add(log)
            reports = [experience.extract(max_calls=limit) for limit in (*limits, None)]
            log = [revision.model_dump(exclude={"created"}) for revision in experience.insights.history()]
            return {insight.text: insight.count for insight in experience.insights}, log, reports

    return extract


@pytest.mark.slow
def test_both_widths_find_the_planted_rules_with_the_same_counts(server, extracted):
    server.script = planted
    serial, wide = extracted("serial")[0], extracted("wide", width=16)[0]
    assert (serial, len(serial), len(server.requests)) == (wide, 4, 80)
    assert ["The list is empty" in text_of(request) for request in server.requests[40:]] == [True] * 16 + [False] * 24


@pytest.mark.slow
def test_the_order_of_replies_and_a_stop_within_a_wave_change_nothing(server, extracted):
    server.script = planted
    _, whole, _ = extracted("whole", width=16)
    _, resumed, reports = extracted("resumed", 5, 20, width=16)
    assert (resumed, [(r.calls, r.batches) for r in reports]) == (whole, [(5, 0), (20, 16), (15, 24)])


def test_clashes_within_a_wave(server, experience):
    for text in ("Be quick.", "Shout.", "Weigh it."):
        experience.insights.add(text)
    for name in "abc":
        experience.record(f"Errand {name}", "Done.", success=True)
    replies = {
        "a": "EDIT 1: Be quick but careful.\nDOWNVOTE 2\nEDIT 3: Weigh it twice.",
        "b": "EDIT 1: Hurry always.\nDOWNVOTE 2\nEDIT 3: Weigh each parcel.",
        "c": "EDIT 1: Never dawdle.\nDOWNVOTE 2\nEDIT 3: Use scales.",
    }
    server.script = lambda request: replies[re.search(r"Errand (\w)", text_of(request))[1]]
    assert experience.extract(chunk_size=1, width=3).complete
    first, *later = experience.insights.history()[3:]
    assert [(i.text, i.count) for i in experience.insights] == [(o.text, 5) for o in first.applied if o.verb == "EDIT"]
    assert [len([o for o in revision.rejected if o.verb == "EDIT"]) for revision in later] == [2, 2]


def test_a_vote_on_the_old_wording_goes_to_the_new_but_never_past_a_person(server, experience):
    experience.insights.add("Be quick.")
    experience.insights.add("Weigh it.")
    experience.record("Errand", "Lost.", success=False)
    experience.record("Errand", "Done.", success=True)

    def writer(request):
        if "two attempts" not in text_of(request):
            return "UPVOTE 1\nDOWNVOTE 2"
        experience.insights.edit("i2", "Mine.")
        return "EDIT 1: Be quick but careful."

    server.script = writer
    experience.extract(width=2)
    assert [(i.text, i.count) for i in experience.insights] == [("Be quick but careful.", 4), ("Mine.", 3)]


def test_an_unusable_or_failed_batch_holds_up_no_other(server, extracted):
    def writer(request):
        odd = {" 0\n": error(400), " 1\n": "Hm."}
        return next(
            (reply for end, reply in odd.items() if re.search(rf"Send \w+{end}", text_of(request))), None
        ) or planted(request)

    server.script = writer
    [report] = extracted("store", tasks=6, width=4)[2]
    assert (report.batches, report.failed_batches, len(server.requests)) == (4, 2, 4 + 2 + 3)
