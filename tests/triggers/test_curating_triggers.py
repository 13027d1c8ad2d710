"""A trigger and a part are kept, reviewed, exported, released and audited like the text."""

import json
from pathlib import Path

import httpx2
import pytest

from expel import Experience, InputError, Release, Step, Trigger
from expel.core.insights import Revision
from expel.insights.proposals import Proposal
from expel.insights.state import State
from expel.insights.votes import DUPLICATE, Voting, judge

TEXT = "Order {order} has shipped. Offer a return instead."
WHEN = {"action": ["cancel_order"], "result": ["order {order} cannot be cancelled", '{order} isn\'t "open"; or [x]']}
REFUSED = [Step(action="cancel_order[A7]", observation="Error: order A7 cannot be cancelled.")]
LIST = [{"text": TEXT, "trigger": WHEN}, {"text": "Send chargebacks to the disputes team.", "part": "router"}]


@pytest.fixture
def listed(experience):
    Path("list.json").write_text(json.dumps(LIST))
    experience.insights.import_file("list.json")
    return experience


def lessons(experience):
    return [one.lesson.model_dump(mode="json") for one in experience.insights]


def test_a_writers_trigger_becomes_an_operation_or_a_rejection_with_the_reason():
    when, other = Trigger(**WHEN), Trigger(result="order {order} is gone")
    proposals = [Proposal("ADD", None, TEXT, one, "desk") for one in (when, other, Trigger(result="gone"))]
    first, second, third = judge(proposals, [], State(), Voting())
    assert (first.trigger, first.part, first.rejected, second.rejected) == (when, "desk", None, None)
    assert third.rejected.startswith("the trigger cannot work: the text has {order}")
    state = State().after(Revision(version=1, source="model", operations=[first, second]))
    assert judge(proposals[:1], state.insights, state, Voting())[0].rejected == DUPLICATE
    later = [Proposal("EDIT", 1, "Take order {order} back."), Proposal("UPVOTE", 2, TEXT)]
    edit, vote = judge(later, state.insights, state, Voting())
    assert (edit.trigger, edit.part, vote.insight, vote.rejected) == (when, "desk", "i2", None)


def test_a_trigger_outlasts_edits_and_comes_back_with_undo(listed):
    insights = listed.insights
    assert insights.edit("i1", "Take {order} back.").trigger == Trigger(**WHEN)
    with pytest.raises(InputError, match="cannot work"):
        insights.edit("i1", trigger={"result": "no"})
    with pytest.raises(InputError, match="lists of phrases"):
        insights.add("Mind it.", trigger={"results": ["no"]})
    insights.edit("i1", trigger={"result": "{order} is late"})
    assert [one.id for one in insights.diff(insights.version - 1)] == ["i1"]
    insights.undo()
    assert insights.get("i1").trigger == Trigger(**WHEN)
    insights.remove("i1")
    insights.rollback(1)
    assert lessons(listed) == LIST


@pytest.mark.parametrize("ending", ["[result: too late]", "[results: 'late']", "[result: 'can't cancel']"])
def test_a_mistyped_trigger_does_not_become_text_for_every_task(experience, ending):
    Path("list.md").write_text(f"- Offer a return. {ending}")
    [rejected] = experience.insights.apply(f"ADD: Offer a return. {ending}").operations
    assert f"ends in {ending}, which was not read as a trigger" in rejected.rejected
    with pytest.raises(InputError, match="not read as a trigger"):
        experience.insights.import_file("list.md")
    with pytest.raises(InputError, match="has no phrase"):
        experience.insights.add("Offer a return.", trigger={"result": []})
    assert experience.insights.add("End your reply with [result: N]").id == "i1"


def test_no_edit_or_merge_leaves_a_text_without_the_trigger_that_it_needs(listed):
    with pytest.raises(InputError, match=r"has \{order\}, which gets no value"):
        listed.insights.edit("i1", trigger={})
    with pytest.raises(InputError, match="different triggers or parts"):
        listed.insights.merge("i2", "i1")
    assert lessons(listed) == LIST


def test_a_held_change_keeps_its_trigger(listed):
    with Experience("store", review=True) as reviewed:
        reviewed.insights.apply("EDIT 1: Refund {order} at once. [result: '{order} is lost' or 'lost {order}']")
        assert lessons(reviewed) == LIST
        reviewed.insights.approve("c1")
    assert listed.insights.get("i1").trigger == Trigger(result=["{order} is lost", "lost {order}"])


@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.md"])
def test_an_export_imports_whole(listed, name):
    listed.insights.export_file(name)
    with Experience("other") as other:
        other.insights.import_file(name)
        assert (lessons(other), len(other.insights.import_file(name).rejected)) == (LIST, 2)


@pytest.mark.parametrize("trigger", [{}, "late", {"result": [""]}, {"when": ["x"]}, {"result": [["x"]]}])
def test_a_file_with_a_bad_trigger_changes_nothing(experience, trigger):
    Path("list.json").write_text(json.dumps([LIST[1], {"text": "Mind it.", "trigger": trigger}]))
    with pytest.raises(InputError, match="entry 2"):
        experience.insights.import_file("list.json")
    assert not list(experience.insights)


def test_a_store_and_its_release_give_each_insight_where_it_is_due(listed):
    listed.insights.add("Look up invoice {n}.", trigger={"task": "invoice {n}"})
    listed.insights.add("Be brief.", part="writer")
    listed.release("v1.release")
    for source in (listed, Release("v1.release")):
        guidance = source.recall("Pay invoice 41.")
        assert [one.text for one in guidance.for_part("writer").insights] == ["Look up invoice 41.", "Be brief."]
        assert ("shipped" in str(guidance), "invoice" in str(source.recall("Hello"))) == (False, False)
        assert guidance.for_part("writer").for_step(REFUSED).endswith("Order A7 has shipped. Offer a return instead.")
    tight = listed.recall("Hello", insight_tokens=0, insight_k=1)
    assert (str(tight), bool(tight.for_step(REFUSED))) == ("", True)


def test_the_commands_add_edit_and_show_where_it_fires(cli, experience):
    experience.record("Cancel A7", [Step(action="look", observation="A7"), *REFUSED], success=False)
    experience.record("Hello", "Hi", success=True)
    store = ("--store", "store")
    assert "cannot work" in cli("insights", "add", TEXT, "--on-result", "no", *store, status=2)
    cli("insights", "add", TEXT, "--on-result", "{order} cannot", "--unless", "look", "--part", "desk", *store)
    assert "in 0 of 2" in cli("insights", "show", "i1", *store)
    edited = cli("insights", "edit", "i1", "--unless", "", "--after", "look", "--json", *store)
    assert (edited["trigger"], edited["part"]) == ({"result": ["{order} cannot"], "after": ["look"]}, "desk")
    firing = cli("insights", "show", "i1", "--json", *store)["firing"]
    assert (firing["trajectories"], firing["failed"], firing["places"][0]["steps"]) == (1, 1, [1])
    found = [cli("recall", "Hi", "--part", part, "--json", *store)["triggered"] for part in ("desk", "router")]
    assert [len(one) for one in found] == [1, 0]
    assert "The parts are: desk." in cli("recall", "Hi", "--part", "Desk", *store)
    assert "no insight with a trigger: i1" in cli("insights", "export", "AGENTS.md", *store)


@pytest.mark.slow
def test_the_http_api(serve):
    with httpx2.Client(base_url=serve()) as client:
        assert client.post("/api/insights", json=LIST[0]).json()["trigger"] == WHEN
        assert client.patch("/api/insights/i1", json={"text": "Take {order} back."}).json()["trigger"] == WHEN
        asked = {"task": "Cancel it", "steps": [step.model_dump() for step in REFUSED]}
        assert client.post("/api/recall", json=asked).json()["step"].endswith("Take A7 back.")
        assert "trigger" not in client.patch("/api/insights/i1", json={"text": "Wait.", "trigger": {}}).json()


@pytest.mark.slow
def test_an_audit_measures_triggered_insights_and_goes_stale_with_the_trigger(listed):
    def agent(task, guidance):
        return "return" if "Order A7" in guidance.for_step(REFUSED) and "{" not in str(guidance) else "cancel"

    listed.insights.add("Mind {n}.", trigger={"task": "order {n} please"})
    tasks = [{"instruction": f"Cancel order {n}{' please' * (n % 2)}", "expected": "return"} for n in range(30)]
    audit = listed.audit(tasks, agent=agent, rollouts=60)
    assert [one.verdict for one in audit.insights] == ["helps", "inconclusive", "inconclusive"]
    listed.insights.edit("i1", trigger={"result": "{order} is late"})
    assert listed.insights.overview()[0].effect.stale
