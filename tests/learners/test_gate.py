"""What the verified learner admits, and what that costs. Agents and writers are scripted, so this is only mechanics."""

import json
import re

import pytest
from support.loopback import error, text_of

from expel import Experience, Verdict

TOPICS = ["invoice", "parcel", "password", "voucher", "warranty", "newsletter"]
TEAMS = dict(zip(TOPICS, ["billing", "shipping", "security", "promos", "repairs", "marketing"], strict=True))
TROUBLES = ["is wrong", "is late", "is missing", "looks odd", "was changed", "is broken", "has expired", "came twice"]


def tickets(topics, each, label=TEAMS.get):
    return [
        {"instruction": f"My {topic} {TROUBLES[n % 8]}, case {chr(97 + n % 26)}{n // 26}.", "expected": label(topic)}
        for topic in topics
        for n in range(each)
    ]


def rule(word, team=None):
    return f"When it says {word}, answer {team or TEAMS[word]}."


class Follower:
    """It follows the last rule that fits, and counts its runs."""

    def __init__(self, otherwise="marketing"):
        self.runs, self.otherwise = [], otherwise

    def __call__(self, task, guidance):
        self.runs.append((task.id, str(guidance)))
        rules = re.findall(r"When it says (\w+), answer (\w+)", str(guidance))
        return next((team for word, team in reversed(rules) if word in task.instruction), self.otherwise)


def failures_in(messages):
    return dict(re.findall(r"Failure (\d+):\n> Task: My (\w+)", messages[-1]["content"]))


def analyst(messages):
    """A writer that reads all the failures, and names a cause for each topic."""
    failed = failures_in(messages)
    causes = [
        {"cause": topic, "failures": [int(n) for n in failed if failed[n] == topic], "fix": rule(topic)}
        for topic in dict.fromkeys(failed.values())
    ]
    return f"Here is what I found.\n```json\n{json.dumps({'causes': causes})}\n```"


def small(messages):
    """A writer that gives one rule, for the first task that it is shown."""
    topic = re.search(r"Task: My (\w+)", messages[-1]["content"])
    return f"ADD: {rule(topic[1])}" if topic else "different"


def lines(*rules):
    return lambda messages: "\n".join(f"ADD: {one}" for one in rules)


@pytest.fixture
def store():
    with Experience("store", learner="verified", agent=Follower(), insight_model=analyst) as experience:
        yield experience


def fixed(store):
    return {insight.text: insight.evidence.fixed for insight in store.insights.overview()}


@pytest.mark.slow
@pytest.mark.parametrize("writer", [analyst, small, lines(*map(rule, TOPICS[:5]), rule("refund", "billing"))])
def test_tasks_sorted_by_label_get_all_their_rules_within_five_runs_each(store, writer):
    report = store.learn(tickets(TOPICS, 10), agent=(agent := Follower()), insight_model=writer)
    assert fixed(store) == dict.fromkeys(map(rule, TOPICS[:5]), 10)
    assert (report.verify.runs, report.verify.small_batches) == (len(agent.runs), writer is small)
    assert len(agent.runs) <= 300
    assert writer is small or report.usage.calls == 1


@pytest.mark.slow
@pytest.mark.parametrize("trigger", [None, {"task": ["My"]}])
def test_well_formed_causes_that_explain_nothing_show_a_small_writer(store, trigger):
    def writer(messages):
        fixes = {n: {"fix": rule(TEAMS[TOPICS[n]], "billing"), "trigger": trigger} for n in (1, 2)}
        causes = [{"failures": [*range(n, 50, 2)]} | fix for n, fix in fixes.items()]
        return json.dumps({"causes": causes}) if failures_in(messages) else small(messages)

    report = store.learn(tickets(TOPICS, 5), insight_model=writer, k=0, rounds=1)
    assert (report.verify.small_batches, fixed(store)) == (True, dict.fromkeys(map(rule, TOPICS[:5]), 5))


def test_the_writer_reads_all_failures_beside_successes_and_knows_what_the_agent_was_told(store, server):
    def look_up(order: str) -> str:
        """Finds an order."""

    read = []
    server.play("Action: Finish[marketing]")
    options = {"agent": "react", "model": "m", "base_url": server.url, "tools": [look_up], "max_steps": 5}
    writer = lambda messages: read.append(str(messages)) or '{"causes": []}'  # noqa: E731
    store.learn(tickets(TOPICS, 3), insight_model=writer, instructions="Route it.", max_trials=1, k=0, **options)
    assert (len(read), read[0].count("Right answer"), read[0].count("Solved:")) == (1, 15, 3)
    assert all(words in read[0] for words in ("Route it.", "Finds an order.", "5 actions"))


@pytest.mark.slow
def test_the_batch_shrinks_until_the_writers_context_takes_it(store, server):
    def script(request):
        too_long = error(400, "This model's maximum context length is 4096 tokens.", code="context_length_exceeded")
        return too_long if len(text_of(request)) > 12_000 else analyst(request["messages"])

    server.script = script
    tasks = [
        task | {"instruction": task["instruction"] + f" Note {n}." * 60} for n, task in enumerate(tickets(TOPICS, 5))
    ]
    report = store.learn(tasks, insight_model="writer", base_url=server.url, k=0)
    assert (report.complete, report.verify.small_batches, len(store.insights)) == (True, False, 5)


def test_a_list_that_only_breaks_tasks_is_not_said_to_have_broken_none(store):
    store.learn(tickets(["invoice", "newsletter"], 3), insight_model=lines(rule("My", "sales"), rule("is", "sales")))
    assert {one.reason for one in store.insights.rejected()} == {"the new list fixed 0 and broke 3"}


def test_two_edits_of_one_insight_in_a_round_do_not_collide(store):
    store.insights.add(rule("invoice", "sales"))
    edits = [{"failures": [n], "fix": f"{rule('invoice')} {'Truly.' * n}", "replaces": 1} for n in (1, 2)]
    store.learn(tickets(["invoice"], 6), insight_model=lambda messages: json.dumps({"causes": edits}))
    assert ([i.text for i in store.insights], len(store.insights.rejected())) == ([f"{rule('invoice')} Truly."], 1)


@pytest.mark.slow
def test_the_tasks_of_an_earlier_run_guard_against_a_broad_rule(store):
    january = tickets(["invoice", "parcel", "password"], 13)
    store.learn(january)

    def agent(task, guidance):
        return (
            "promos" if "says My" in str(guidance) and "invoice" not in task.instruction else Follower()(task, guidance)
        )

    store.learn(tickets(["voucher"], 40), agent=agent, insight_model=lines(rule("My", "promos")))
    assert rule("My", "promos") not in fixed(store)
    assert store.insights.rejected()[0].evidence.broken > 5


@pytest.mark.parametrize(("scores", "admitted"), [([0.9] * 12, True), ([1, 1] + [0.136] * 10, False)])
def test_the_gate_compares_scores(store, scores, admitted):
    def evaluator(task, attempt):
        score = scores[int(task.id)] if attempt.answer == "billing" else 0.3
        return Verdict(success=score >= 1, score=score, feedback="Too curt.")

    tasks = [{"id": n, "instruction": task["instruction"]} for n, task in enumerate(tickets(["invoice"], 12))]
    store.learn(tasks, evaluator=evaluator, max_trials=1, insight_model=lines(rule("invoice")))
    assert len(store.insights) == admitted


@pytest.mark.slow
def test_a_rule_that_makes_the_agent_raise_is_rejected(store):
    def agent(task, guidance):
        return 1 / 0 if guidance.insights and "newsletter" in task.instruction else Follower()(task, guidance)

    assert store.learn(tickets(["invoice"], 4) + tickets(["newsletter"], 12), agent=agent).complete
    assert (fixed(store), store.insights.rejected()[0].evidence.broken) == ({}, 12)


@pytest.mark.slow
def test_the_report_says_what_is_left_and_how_to_go_on(store):
    said = str(store.learn(tickets(TOPICS, 4), insight_tokens=25))
    assert (len(store.insights), "12 training tasks still fail. The list is full." in said) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [70, 100, 130])
def test_a_stopped_run_leaves_a_verified_list_and_then_finishes_without_paying_twice(store, limit):
    options = {"agent": (agent := Follower()), "concurrency": 1}
    assert not store.learn(tickets(TOPICS, 10), max_calls=limit, **options).complete
    early = {insight.text: insight.id for insight in store.insights}
    assert early.keys() <= {*map(rule, TOPICS)}
    assert early
    assert store.learn(tickets(TOPICS, 10), **options).complete
    assert {insight.text: insight.id for insight in store.insights}.items() >= early.items()
    assert (len(store.insights), len(agent.runs) <= 300) == (5, True)
    bare = [run for run in agent.runs if "Tasks that were solved" not in run[1]]
    assert len(bare) == len({*bare})


@pytest.mark.slow
def test_too_few_runs_for_all_tasks_go_to_a_sample_and_the_next_command_takes_other_tasks(store):
    agents, tasks = (Follower(), Follower()), tickets(TOPICS[:2], 30)
    first, second = (store.learn(tasks, agent=agent, max_runs=48, k=0) for agent in agents)
    assert (len(store.insights), first.verify.left_out, "no room for 48 of the tasks" in str(first)) == (2, 48, True)
    assert (len(agents[0].runs) == first.verify.runs <= 48, second.verify.left_out) == (True, 36)
    earlier, later = ({task for task, _ in agent.runs} for agent in agents)
    assert (len(earlier), len(later), earlier & later) == (12, 12, set())


@pytest.mark.parametrize(("limit", "options"), [(1, {}), (9, {}), (9, {"skip_gate": True})])
def test_the_first_attempts_keep_to_max_runs(store, limit, options):
    store.learn(tickets(TOPICS, 3), agent=(agent := Follower()), max_runs=limit, k=0, **options)
    assert 0 < len(agent.runs) <= limit
    estimates = [store.estimate("learn", tickets(TOPICS, n), max_runs=limit, k=0, **options) for n in (30, 60)]
    assert estimates[0].calls == estimates[1].calls


@pytest.mark.slow
def test_the_tasks_that_the_rules_fixed_become_examples(store):
    store.learn(tickets(TOPICS, 4), labels=False, max_trials=1)
    assert len(store.trajectories.examples()) == 24


@pytest.mark.slow
def test_of_two_kinds_of_guidance_that_do_equally_well_the_cheaper_is_chosen(store):
    report = store.learn(tickets(TOPICS[:2], 15))
    assert (report.verify.mix.chosen, report.verify.mix.solved["both"], store.recall("My invoice").examples) == (
        "insights",
        30,
        (),
    )


@pytest.mark.slow
def test_a_label_that_contradicts_its_neighbours_and_the_agent_waits_for_a_person(store):
    tasks = [
        {"id": n, "instruction": f"Stop my newsletter, please (list {n}).", "expected": "marketing"} for n in range(40)
    ]
    tasks[7]["expected"] = tasks[23]["expected"] = "billing"
    assert "are not used: 7, 23." in str(store.learn(tasks))
    assert "billing" not in str(store.recall(tasks[7]["instruction"]))
    store.trajectories.approve(*(one.id for one in store.trajectories.select(unapproved=True)))
    assert store.recall(tasks[7]["instruction"], mix="both").examples[0].answer == "billing"


def test_failures_whose_label_is_no_example_are_tried_again(store):
    def agent(task, guidance):
        return "SELECT 1" if guidance.reflections else "SELECT 0"

    tasks, options = tickets(["invoice"], 6, lambda topic: "1"), {"model": lambda messages: "Count from one."}
    store.learn(tasks, agent=agent, evaluator=lambda task, attempt: attempt.answer == "SELECT 1", **options)
    assert [one.answer for one in store.trajectories.examples()] == ["SELECT 1"] * 6


@pytest.mark.slow
def test_after_a_change_of_model_one_command_says_which_insights_earn_their_tokens(store, cli, server):
    store.learn(tickets(TOPICS[:2], 4))
    store.insights.add("Be kind to the customer.")

    def newer(request):
        """It knows about invoices by itself."""
        told, task = request["messages"][0]["content"], request["messages"][-1]["content"]
        return "billing" if "invoice" in task else "shipping" if rule("parcel") in told else "sales"

    server.script, words = newer, ("insights", "recheck", "--store", "store", "--model", "newer")
    assert "At most about" in cli(*words, "--dry-run")
    found = {one["text"]: (one["earns"], one["tokens"]) for one in cli(*words, "--json")["insights"]}
    assert found == {rule("invoice"): (False, 10), rule("parcel"): (True, 10), "Be kind to the customer.": (None, 6)}
    assert "Removed i" in cli(*words, "--prune")
    assert [insight.text for insight in store.insights] == [rule("parcel"), "Be kind to the customer."]
