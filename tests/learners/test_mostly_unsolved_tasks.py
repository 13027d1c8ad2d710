import re

import pytest
from support.loopback import text_of
from support.scripted import LESSON, depot, role

from expel import Verdict


def tasks(count, start=0):
    return [
        {"id": f"t{n}", "instruction": f"Route crate {n}.", "expected": "north"} for n in range(start, start + count)
    ]


def solving(count):
    return lambda task, guidance: "north" if int(task.id[1:]) < count else "south"


def written(server):
    return [text_of(request) for request in server.requests if role(request) == "writer"]


def failures_read(server):
    return sorted(
        int(n) for text in written(server) for n in re.findall(r"Failed attempt:\n> Task: Route crate (\d+)", text)
    )


@pytest.mark.slow
def test_one_failure_of_each_unsolved_task_is_read_once_and_in_chunks(experience, server):
    server.script = depot
    experience.gather(tasks(36), agent=solving(6), max_trials=2)
    assert (experience.status().pending_batches, experience.estimate("extract").calls) == (5, 15)
    assert [experience.extract().batches for _ in range(2)] == [5, 0]
    assert failures_read(server) == list(range(6, 36))


@pytest.mark.parametrize(
    ("count", "solved", "options"), [(12, 6, {}), (9, 0, {}), (12, 0, {"lone_failures": "wait"})], ids=str
)
def test_otherwise_unsolved_tasks_wait_as_in_the_paper(experience, server, count, solved, options):
    server.script = depot
    assert experience.learn(tasks(count), agent=solving(solved), max_trials=1, **options).complete
    assert not failures_read(server)


def test_recorded_failures_wait_and_do_not_tip_the_balance(experience, server):
    server.script = depot
    for task in tasks(20, start=100):
        experience.record(task["instruction"], "south", success=False, feedback="Wrong depot")
    experience.learn(tasks(12), agent=solving(8), max_trials=1)
    assert not failures_read(server)


@pytest.mark.parametrize("earlier", [0, 9])
def test_the_estimate_holds_when_new_tasks_tip_the_balance(experience, server, earlier):
    server.script, options = lambda request: "Hmm.", {"agent": solving(1), "max_trials": 1}
    if earlier:
        experience.gather(tasks(earlier), **options)
    bound = experience.estimate("learn", new := tasks(16 - earlier, start=earlier), **options)
    experience.learn(new, **options)
    assert failures_read(server)
    assert len(new) + len(server.requests) <= bound.calls


def test_the_writer_is_told_the_tools_the_step_limit_and_the_votes(experience, server):
    def weigh(crate: str) -> str:
        """Gives a crate's weight in stone."""
        return "3"

    server.script, insight = depot, experience.insights.add(LESSON)
    experience.insights.upvote(insight.id)
    experience.learn(tasks(1), tools=[weigh], max_steps=7, evaluator=lambda *_: Verdict(success=True))
    [prompt] = written(server)
    assert all(told in prompt for told in ("weight in stone", "7 actions", "Number 1 has 3."))
