"""The verified learner writes triggers and assigns parts. Everything is scripted, so this is only mechanics."""

import json
import re
import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import ROOT
from support.loopback import calling, text_of

from expel import Attempt, Experience, Step, Task, Trajectory
from expel.learners.verified.moments import snags, up_to

SHIPPED = {"action": ["cancel"], "result": ["order {order} has shipped"]}
FIX = "Next, run: offer_return[{order}]"
TASKS = [f"Cancel order {kind}{n}." for kind in "SN" for n in range(8)]
DONE = {"evaluator": lambda task, attempt: attempt.answer == "Done.", "max_trials": 1, "k": 0}


class Clerk:
    """Orders that begin with S have shipped. It repeats a refused call, unless a note names another."""

    def __init__(self):
        self.runs = []

    def __call__(self, task, guidance):
        order, steps = task.instruction[13:-1], []
        self.runs.append((order, bool(guidance.triggered)))
        action = f"cancel[{order}]"
        for _ in range(3):
            refused = action.startswith("cancel[S")
            steps.append(Step(action=action, observation=f"Order {order} has shipped." if refused else "Done."))
            if not refused:
                break
            action = next(iter(re.findall(r"run: (\S+)", guidance.for_step(steps))), action)
        return Attempt(answer=steps[-1].observation, steps=steps)


def learn(store, *causes, **options):
    read = []

    def writer(messages):
        read.append(text_of({"messages": messages}))
        return json.dumps({"causes": [{"failures": [*range(1, 9)], "fix": FIX} | cause for cause in causes]})

    assert store.learn(TASKS, learner="verified", insight_model=writer, **DONE | options).complete
    return read


@pytest.fixture
def store():
    with Experience("store", agent=Clerk()) as experience:
        yield experience


def test_a_trigger_is_verified_only_on_the_tasks_where_it_fires(store):
    read = learn(store, {"trigger": SHIPPED, "mistake": ["cancel"]}, agent=(clerk := Clerk()))
    [insight] = store.insights.overview()
    assert (insight.text, insight.trigger.result, insight.evidence.fixed) == (FIX, ("order {order} has shipped",), 8)
    assert str(insight.evidence.mistakes) == "the mistake followed 16 of 24 times without it, and 0 of 8 with it"
    assert {order[0] for order, guided in clerk.runs if guided} == {"S"}
    assert '"trigger"' in read[0]


@pytest.mark.parametrize(
    ("trigger", "reason"),
    [
        ({"result": ["order {order} is locked"]}, "fires in none of the failures"),
        ({"result": [f"order {{order}} {word}" for word in ("has", "is", "was", "will", "can")]}, "too many phrases"),
        ({"result": ["has shipped"]}, "cannot work"),
        ({"action": ["cancel[{order}]"], "results": ["has shipped"]}, "has no key 'results'"),
    ],
)
def test_a_poor_trigger_is_rejected_without_a_run(store, trigger, reason):
    read = learn(store, {"trigger": trigger}, agent=(clerk := Clerk()))
    assert (reason in store.insights.rejected()[0].reason, len(clerk.runs), reason in read[1]) == (True, 16, True)


@pytest.mark.parametrize("max_runs", [None, 60])
def test_a_trigger_that_the_list_does_not_need_is_dropped(store, max_runs):
    idle = {"fix": "Stay calm and read the result.", "trigger": {"result": ["shipped"]}}
    learn(store, {"trigger": SHIPPED}, idle, max_runs=max_runs)
    assert [insight.text for insight in store.insights] == [FIX]


def test_credit_that_no_run_was_left_to_check_is_said_to_be_shared(store):
    causes = [{"fix": fix, "trigger": SHIPPED, "failures": [1]} for fix in (FIX, "Stay calm and read the result.")]
    writer = {"insight_model": lambda _: json.dumps({"causes": causes}), "max_runs": 32}
    tasks = [f"Cancel order S{n}." for n in range(16)]
    said = str(store.learn(tasks, learner="verified", **writer | DONE))
    assert ("share the credit" in said, "32 runs of the agent" in said) == (True, True)


def test_an_agent_that_never_asks_at_a_step_is_told_so_and_gets_insights_in_its_opening(store):
    def agent(task, guidance):
        done = "return" in str(guidance) or " N" in task.instruction
        step = Step(action="cancel", observation="Done." if done else "Order S has shipped.")
        return Attempt(answer=step.observation, steps=[step])

    def writer(messages):
        trigger = SHIPPED if '"trigger"' in messages[0]["content"] else None
        return json.dumps({"causes": [{"failures": [*range(1, 9)], "fix": "Offer a return.", "trigger": trigger}]})

    assert "for_step" in str(store.learn(TASKS, learner="verified", agent=agent, insight_model=writer, **DONE))
    assert "did not ask" in store.insights.rejected()[0].reason
    assert [insight.trigger for insight in store.insights] == [None]
    store.insights.edit("i1", trigger=SHIPPED)
    options = {"evaluator": DONE["evaluator"], "arms": "none,insights"}
    assert ["for_step" in str(store.evaluate(TASKS, agent=one, **options)) for one in (agent, Clerk())] == [True, False]


def test_an_agent_that_delivers_triggers_by_itself_keeps_them(store):
    def agent(task, guidance):
        done = any("offer_return" in one.text for one in guidance.triggered)
        return Attempt(
            answer="Done." * done or "No.", steps=[Step(action="cancel", observation="Order S has shipped.")]
        )

    learn(store, {"trigger": SHIPPED}, {"fix": "Stay calm.", "trigger": {"result": ["shipped"]}}, agent=agent)
    assert [insight.text for insight in store.insights] == [FIX]
    assert "fixed 0" in store.insights.rejected()[0].reason


def test_a_limit_on_calls_leaves_a_list_where_an_attempt_takes_several(store):
    def cancel(order: str) -> str:
        """Cancel an order."""
        return f"Order {order} has shipped."

    def model(messages):
        if "run: offer_return" in messages[-1]["content"]:
            return "Action: Finish[Done.]"
        return "Action: cancel[S1]"

    causes = json.dumps({"causes": [{"failures": [*range(1, 9)], "fix": FIX, "trigger": SHIPPED}]})
    parts = {"agent": "act", "tools": [cancel], "model": model, "insight_model": lambda _: causes, "max_steps": 5}
    parts |= {"max_trials": 4}
    tasks = [f"Cancel order S{n}." for n in range(60)]
    store.learn(tasks, learner="verified", max_calls=150, **DONE | parts)  # Unaided, the first attempts take 300.
    assert [insight.text for insight in store.insights] == [FIX]


def test_a_trigger_for_a_moment_that_only_another_fix_leads_to_is_tested_with_it(store):
    def agent(task, guidance):
        steps = [Step(action="cancel", observation=f"Order {task.instruction[13:-1]} has shipped.")]
        for result in ("A return needs a label.", "Done."):
            if actions := re.findall(r"run: (\S+)", guidance.for_step(steps)):
                steps.append(Step(action=actions[0], observation=result))
        return Attempt(answer=steps[-1].observation, steps=steps)

    later = {"fix": "Next, run: print_label", "trigger": {"result": ["needs a label"]}}
    never = {"fix": "Next, run: unlock", "trigger": {"result": ["is locked"]}}
    learn(store, {"trigger": SHIPPED}, later, never, agent=agent)
    assert [insight.text for insight in store.insights] == [FIX, later["fix"]]


def test_a_few_runs_go_to_further_rounds_and_a_clear_gain_needs_no_test_for_luck(store):
    def writer(messages):
        kind = re.search(r"Task: Cancel order (S[AB])", messages[-1]["content"])[1]
        fix = {"fix": FIX, "trigger": SHIPPED | {"task": [f"order {kind}"]}}
        return json.dumps({"causes": [{"failures": [*range(1, 25)]} | fix]})

    tasks = [f"Cancel order S{kind}{n}." for kind in "AB" for n in range(8)]
    report = store.learn(tasks, learner="verified", insight_model=writer, max_runs=64, **DONE).verify
    assert (report.admitted, report.unsolved, report.runs) == (2, 0, 16 + 8 + 8 + 12)


@pytest.mark.parametrize("skipped", [False, True])
def test_a_small_writer_is_given_the_moment_at_which_the_failures_stick(store, skipped):
    read = []

    def writer(messages):
        if "Each record stops at a step" not in messages[0]["content"]:
            return "NONE"
        read.append(messages[-1]["content"])
        return json.dumps({"operation": "ADD", "when": "an order has left", "then": "run: offer_return now"})

    store.learn(TASKS, learner="verified", insight_model=writer, small_batches=True, skip_triggers=skipped, **DONE)
    learned = [(str(one.trigger), one.evidence.fixed) for one in store.insights.overview()]
    assert learned == [("action: 'cancel'; result: 'has shipped'", 8)] * (not skipped)
    assert [prompt.count("has shipped") for prompt in read] == [4] * (not skipped)


def test_the_writer_reads_what_the_agent_did_after_the_triggers_of_a_refused_list(store):
    first, second = learn(store, {"fix": "Next, run: cancel[S1]", "trigger": SHIPPED})
    assert (first.count("with the rejected fixes"), second.count("with the rejected fixes")) == (0, 8)
    assert 'has shipped.\n> [The agent was then shown "Next, run: cancel[S1]".]\n> Action: cancel[S1]' in second


def test_a_writer_is_not_taken_for_small_because_few_episodes_heed_its_list(store):
    def agent(task, guidance):
        heeds = "return" in str(guidance) and task.instruction.endswith("0.")
        return Attempt(answer="Done." if heeds else "No.", steps=[Step(action="cancel", observation="It has shipped.")])

    read = learn(store, {"fix": "Offer a return."}, agent=agent, skip_triggers=True, rounds=1)
    assert (len(read), [one.evidence.fixed for one in store.insights.overview()]) == (1, [2])


@given(st.text(min_size=1), st.text(), st.sampled_from(["Straße zu", "İki üç", "ǅ ﬁt", "not found"]))
def test_a_moment_fires_in_the_failures_that_it_was_found_in(action, before, words):
    step = Step(action=action, observation=f"{before} {words}")
    failure = Trajectory(id="t", task=Task(instruction="Do it."), attempt=Attempt(steps=[step]), verdict=None)
    assert all(up_to(trigger, failure).steps == (step,) for trigger in snags([failure] * 2, []))


def test_a_trigger_on_the_task_keeps_a_rule_from_the_tasks_that_it_would_break(store):
    def agent(task, guidance):
        shown.append((task.instruction[13], "desk" in str(guidance)))
        return "Done." if shown[-1] in (("S", True), ("N", False)) else "Lost."

    shown = []
    [read] = learn(store, {"fix": "Send it to the returns desk.", "trigger": {"task": ["order S{n}"]}}, agent=agent)
    [insight] = store.insights.overview()
    assert (insight.evidence.fixed, insight.evidence.broken, ("N", True) in shown) == (8, 0, False)
    assert ('"task" is a list' in read, '"action"' in read) == (True, False)


def test_an_edit_is_credited_only_where_its_old_or_new_trigger_fires(store):
    def agent(task, guidance):
        return "Done." if f"desk {task.instruction[13]}" in str(guidance) else "Lost."

    store.insights.add("Send it to some desk.", trigger={"task": ["order N"]})
    edit = {"fix": "Send it to desk N.", "replaces": 1, "failures": [*range(1, 17)]}
    learn(store, edit, {"fix": "Use desk S for what has left.", "trigger": {"task": ["order S"]}}, agent=agent)
    assert [one.evidence.fixed for one in store.insights.overview()] == [8, 8]


def test_a_writers_abbreviation_is_not_found_inside_a_word(store):
    learn(store, {"fix": "Use the desk.", "trigger": {"task": ["DER", "order S"]}}, skip_gate=True)
    tasks = ("Cancel order N1.", "Ask about (DER).", "Ask der Mann.")
    assert [len(store.recall(task).insights) for task in tasks] == [0, 1, 1]


def test_a_trigger_that_ties_an_answer_to_one_task_is_held(store):
    cause = {"failures": [1], "fix": "For such a parcel, answer north.", "trigger": {"task": ["order 88213"]}}
    task = {"question": "Where does order 88213 go?", "answer": "north", "choices": ["north", "south"]}
    parts = {"agent": lambda task, guidance: "south", "insight_model": lambda _: json.dumps({"causes": [cause]})}
    report = store.learn([task], learner="verified", skip_gate=True, k=0, **parts).verify
    assert (report.admitted, report.held) == (0, 1)


def test_the_writer_sees_which_calls_were_made_in_one_reply(store):
    def hasty(task, guidance):
        calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("look", "cancel", "undo")]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Refused."} for call in calls]
        turns = [{"role": "assistant", "tool_calls": made} for made in (calls[:2], calls[2:])]
        return [turns[0], *results[:2], turns[1], results[2]]

    [read] = learn(store, agent=hasty)
    assert [step.parallel for step in store.trajectories.select()[0].steps] == [False, True, False]
    assert "cancel[{}] [in the same reply as the call before]" in read
    assert "Nothing can be shown between calls" in read


@pytest.mark.parametrize("part", ["router", "Router", "routers"])
def test_a_fix_goes_to_the_part_that_the_writer_names(store, part):
    def pipeline(task, guidance):
        routed = "Done." if "returns desk" in str(guidance.for_part("router")) or " N" in task.instruction else "Lost."
        return Attempt(answer=routed, steps=[Step(action="route", observation=routed, part="router")])

    read = learn(store, {"fix": "Send shipped orders to the returns desk.", "part": part}, agent=pipeline)
    outcomes = [*(insight.part for insight in store.insights), *(one.reason for one in store.insights.rejected())]
    assert outcomes == ["no step has the part 'routers'" if part == "routers" else "router"]
    assert "[router] route" in read[0]


def test_the_back_office_passes_only_a_booking_that_keeps_its_seeds_rules(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    office = runpy.run_path(str(ROOT / "examples/back_office.py"))
    task = next(
        one for one in office["tasks"](2, "train", 36) if one["metadata"]["office"]["order"]["status"] == "open"
    )
    request, order = task["metadata"]["request"], task["metadata"]["office"]["order"]
    _, key, values, _ = office["BOOKINGS"][request]
    solved = []
    with Experience("store", agent=office["agent"], evaluator=office["check"], arms="none") as store:
        for value in values:
            server.play(
                calling(("get_order", {"order_id": order["id"]})),
                calling((request, {"order_id": order["id"], key: value})),
            )
            solved.append(store.evaluate([task]).arms["none"].solved)
    assert sorted(solved) == [0, 0, 0, 1]
