"""A person steers the list: merges, vetoes, review, versions and the token budget."""

import json
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.loopback import text_of

from expel import Experience, InputError, StaleError, Task
from expel.core.text import estimate_tokens


def texts(experience):
    return [insight.text for insight in experience.insights]


def teach(experience, server, reply, task=None, answer="done", **options):
    """One new success, from which the writer learns `reply`."""
    trajectory = experience.record(task or f"Errand {uuid4().hex[:6]}x", answer, success=True)
    server.play(reply)
    assert experience.extract(**options).complete
    return trajectory.id


def test_near_duplicates_become_one_insight_with_three_sources(experience, server, cli):
    wordings = ["Check units first.", "check units first", "First, check the units."]
    origins = [teach(experience, server, f"ADD: {text}") for text in wordings]
    teach(experience, server, "ADD: Never check units first.")
    assert texts(experience) == ["Check units first.", "Never check units first."]
    shown = cli("insights", "show", "i1", "--store", "store", "--json")
    assert (shown["sources"], shown["succeeded"], shown["count"]) == ([1, 2, 3], origins, 2)
    assert shown["flags"] == ["likely conflict with i2"]


def test_a_conflict_is_flagged_until_a_person_settles_it(experience, server, cli):
    insights = experience.insights
    insights.add("Send dates as DD/MM.")
    teach(experience, server, "ADD: Send dates as ISO 8601, never DD/MM.")
    [flag] = cli("insights", "review", "--store", "store", "--json")["flags"]
    assert (flag["kind"], flag["first"]["id"], flag["second"]["id"]) == ("conflict", "i1", "i2")
    cli("insights", "dismiss", "i2", "i1", "--store", "store")
    assert (insights.flags(), len(insights)) == ([], 2)
    insights.edit("i1", "Send all dates as DD/MM.")
    assert len(insights.flags()) == 1


def test_a_merge_keeps_counts_pins_and_provenance(experience, server):
    first = teach(experience, server, "ADD: Open closed boxes before taking things from them.")
    second = teach(experience, server, "ADD: Open closed boxes before grabbing things from them.")
    experience.insights.pin("i2")
    assert [flag.kind for flag in experience.insights.flags()] == ["duplicate"]
    kept = experience.insights.merge("i1", "i2")
    assert (kept.count, kept.pinned, len(experience.insights)) == (4, True, 1)
    assert [t for revision in experience.insights.history("i1") for t in revision.trajectories] == [first, second]


@pytest.mark.parametrize("through_a_file", [False, True])
def test_a_copied_answer_is_held_for_review(experience, server, through_a_file):
    reply = "ADD: For order 88213 answer 41.70.\nADD: Look the order up before you promise a refund."
    task = Task(id="t7", instruction="Refund for order 88213?", expected="41.70")
    teach(experience, server, "NONE" if through_a_file else reply, task, "41.70")
    if through_a_file:
        experience.insights.apply(reply)
    [change] = experience.insights.waiting()
    assert change.operation.held == "task-specific: it copies the answer or the user's words from task t7"
    assert "41.70" not in str(experience.recall("Refund for order 5?", k=0))
    assert (len(experience.insights), experience.status().held_changes) == (1, 1)


@pytest.mark.parametrize("removal", [lambda i: i.remove("i1"), lambda i: (i.downvote("i1"), i.downvote("i1"))])
def test_what_a_person_removed_stays_out(experience, server, removal):
    experience.insights.apply("ADD: Guess the year when you are unsure.\nADD: Other.")
    removal(experience.insights)
    attempt = teach(experience, server, "ADD: If you are unsure, guess the year.")
    teach(experience, server, "EDIT 1: guess the year when you are unsure")
    teach(experience, server, "ADD: Just guess the year when unsure.")
    assert texts(experience) == ["Other."]
    last = experience.insights.history("i1")[-1]
    assert (last.trajectories, last.rejected[0].rejected) == ((attempt,), "a person removed or rejected this text")
    assert [change.operation.held for change in experience.insights.waiting()] == [
        "it resembles i1, which a person removed"
    ]
    assert experience.insights.add("Guess the year when you are unsure.").id == "i3"


def test_what_the_model_voted_out_may_come_back(experience):
    for reply in ("ADD: Guess.", "DOWNVOTE 1", "DOWNVOTE 1", "ADD: Guess."):
        experience.insights.apply(reply)
    assert texts(experience) == ["Guess."]


def test_review_mode_changes_nothing_until_a_person_approves(experience, server, cli):
    experience.insights.apply("ADD: Old.\nADD: Weak.")
    before = list(experience.insights)
    source = teach(experience, server, "ADD: Good.\nADD: Bad.\nEDIT 1: Better.\nDOWNVOTE 2", review=True)
    teach(experience, server, "ADD: good.", review=True)
    assert list(experience.insights) == before
    assert [change.id for change in experience.insights.waiting()] == ["c1", "c2", "c3", "c4"]

    cli("insights", "reject", "c2", "--store", "store")
    assert cli("insights", "approve", "--all", "--store", "store", "--json")["applied"] == 3
    assert {i.text: i.count for i in experience.insights} == {"Better.": 3, "Good.": 2, "Weak.": 1}
    assert experience.insights.history("i3")[0].trajectories == (source,)
    teach(experience, server, "ADD: Bad.")
    assert (len(experience.insights), experience.insights.waiting()) == (3, [])
    assert "already approved" in cli("insights", "approve", "c1", "--store", "store", status=2)


@pytest.mark.parametrize("meanwhile", [lambda i: i.edit("i1", "Mine."), lambda i: i.pin("i1")])
def test_an_approval_does_not_overwrite_what_a_person_did_meanwhile(experience, server, meanwhile):
    experience.insights.add("Old.")
    teach(experience, server, "EDIT 1: Theirs.", review=True)
    mine = meanwhile(experience.insights)
    [revision] = experience.insights.approve("c1")
    assert (revision.applied, list(experience.insights), experience.insights.waiting()) == ([], [mine], [])


def test_a_bad_id_approves_nothing(experience, server):
    teach(experience, server, "ADD: Good.", review=True)
    with pytest.raises(InputError, match="c9"):
        experience.insights.approve("c1", "c9")
    assert len(experience.insights.waiting()) == 1


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_undoing_an_answer_puts_the_change_back_in_the_queue(experience, server, answer):
    teach(experience, server, "ADD: Good.", review=True)
    getattr(experience.insights, answer)("c1")
    experience.insights.undo()
    assert (texts(experience), len(experience.insights.waiting())) == ([], 1)
    experience.insights.approve("c1")
    assert texts(experience) == ["Good."]


@pytest.mark.slow
def test_diff_and_rollback_from_the_command_line(cli):
    for words in (["add", "One."], ["add", "Two."], ["edit", "i1", "Uno."], ["remove", "i2"], ["add", "Three."]):
        cli("insights", *words)
    assert cli("insights", "diff", 2).splitlines() == [
        "- i1 (count 2): One.",
        "+ i1 (count 3): Uno.",
        "+ i3 (count 2): Three.",
        "- i2 (count 2): Two.",
        "From version 2 to 5: 3 insights changed.",
    ]
    assert cli("insights", "rollback", 2, "--json")["version"] == 6
    assert cli("insights", "diff", 2, "--json") == []
    assert [r["source"] for r in cli("insights", "history", "--json")] == ["person"] * 5 + ["rollback"]
    cli("insights", "undo")
    assert cli("insights", "diff", 5, "--json") == []
    assert "the newest is 7" in cli("insights", "rollback", 8, status=2)


def test_undo_keeps_later_changes_and_never_overwrites_one(experience):
    insights = experience.insights
    insights.apply("ADD: One.\nADD: Two.")
    insights.remove("i1")
    insights.edit("i2", "Dos.")
    insights.undo(2)
    assert texts(experience) == ["Dos.", "One."]
    for version in (1, 2):
        with pytest.raises(StaleError):
            insights.undo(version)


IDS = st.sampled_from(["i1", "i2", "i3", "i4"])
WORDS = st.sampled_from(["Ask.", "Look.", "Wait.", "Count.", "Read."])
ACTS = st.one_of(
    st.tuples(st.just("add"), WORDS),
    st.tuples(st.just("edit"), IDS, WORDS),
    st.tuples(st.just("merge"), IDS, IDS),
    st.tuples(st.sampled_from(["upvote", "downvote", "remove", "pin", "unpin"]), IDS),
    st.tuples(st.sampled_from(["rollback", "undo"]), st.integers(0, 8)),
    st.tuples(st.just("apply"), WORDS.map("ADD: {}\nDOWNVOTE 1".format) | WORDS.map("EDIT 2: {}".format)),
)


@pytest.mark.slow
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ACTS, max_size=16))
def test_every_version_can_be_had_back_exactly(acts):
    with Experience(uuid4().hex) as experience:
        insights, seen = experience.insights, {0: []}
        for name, *arguments in [("add", "Ask."), ("add", "Look."), *acts]:
            with suppress(InputError):
                getattr(insights, name)(*arguments)
            seen[insights.version] = list(insights)
            assert len(set(texts(experience))) == len(insights)
        for version, listed in seen.items():
            insights.rollback(version)
            assert list(insights) == listed


def test_a_change_that_fails_midway_leaves_no_trace_in_memory(experience):
    insights = experience.insights
    insights.add("One.")
    with suppress(InputError), insights.as_seen(1, "i1"):
        insights.edit("i1", "Half done.")
        insights.upvote("i9")
    with Experience("store") as other:
        other.insights.add("Two.")
    assert texts(experience) == ["One.", "Two."]


def test_the_budget_binds_actor_and_writer_and_pins_go_first(experience, server, cli):
    rules = [{"text": f"Rule about topic {letter * 30}.", "count": 9 - n} for n, letter in enumerate("bcdefg")]
    Path("rules.json").write_text(json.dumps(rules))
    experience.insights.import_file("rules.json")
    experience.insights.pin("i6")
    experience.record("Errand.", "done", success=True)
    server.play("UPVOTE 2\nUPVOTE 4", "Finish[x]")
    report = experience.extract(insight_tokens=40)
    experience.run("Another errand.", insight_tokens=40)
    for request in server.requests:
        lines = [line for line in text_of(request).splitlines() if "Rule about" in line]
        assert [line.split()[4][0] for line in lines] == ["g", "b", "c"]
        assert sum(estimate_tokens(line.removesuffix(" (pinned: upvote only)")) for line in lines) <= 40
    assert (report.applied, report.rejected, report.left_out) == (1, 1, ("i3", "i4", "i5"))
    assert "The list is full" in text_of(server.requests[0])
    for words in (["insights", "list"], ["recall", "Errand."]):
        assert "Left out to fit --insight-tokens: i3, i4, i5." in cli(
            *words, "--store", "store", "--insight-tokens", 40
        )


@pytest.mark.parametrize(
    "detour",
    [
        lambda i: i.undo(i.undo().version),
        lambda i: (i.rollback(1), i.undo()),
        lambda i: (i.rollback(1), i.rollback(2)),
        lambda i: (i.add("Guess."), i.undo()),
    ],
)
def test_a_veto_outlasts_any_detour(experience, detour):
    experience.insights.add("Guess.")
    experience.insights.remove("i1")
    detour(experience.insights)
    experience.insights.apply("ADD: Guess.")
    assert texts(experience) == []


def test_an_edit_cannot_smuggle_in_what_was_removed_or_undone(experience):
    insights = experience.insights
    insights.add("Be brief.")
    insights.apply("ADD: Damaged goods go to the legal team.")
    insights.apply("UPVOTE 9")
    insights.undo()
    assert insights.apply("EDIT 1: Damaged goods go to the legal team quickly.").held
    assert texts(experience) == ["Be brief."]


def test_undo_goes_further_back_and_never_drops_an_insight(experience):
    insights = experience.insights
    insights.add("Ask for the order.", pinned=True)
    insights.edit("i1", "Ask for the invoice.")
    insights.apply("ADD: Ask for the order.")
    with pytest.raises(StaleError, match="i2 now has the text"):
        insights.undo(2)
    insights.undo()
    insights.undo()
    assert [(i.id, i.text, i.pinned) for i in insights] == [("i1", "Ask for the order.", True)]


def test_a_merged_text_is_a_source_and_an_undone_vote_is_no_rewording(experience):
    insights = experience.insights
    insights.apply("ADD: Be brief.\nADD: Keep it short.")
    insights.merge("i1", "i2")
    assert [(o.insight, o.rejected) for o in insights.apply("ADD: Keep it short.").operations] == [
        ("i1", "the list already says this")
    ]
    insights.upvote("i1")
    insights.undo()
    with insights.as_seen(1, "i1"):
        assert insights.edit("i1", "Be very brief.").count == 5
