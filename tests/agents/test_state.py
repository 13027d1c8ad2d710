"""Agents that leave something behind: `attempt.state`, `task.attempt_id` and `attempt_timeout`."""

import asyncio
import sqlite3
import time

import pytest

TASKS = ["Cancel order 1.", "Cancel order 2."]


def test_each_attempt_has_its_own_id_and_the_evaluator_gets_the_same_after_a_resume(experience):
    databases, down = {}, [True]

    def agent(task, guidance):
        assert task.attempt_id not in databases
        databases[task.attempt_id] = task.instruction
        return {"answer": "Done.", "state": {"id": task.attempt_id}}

    def evaluator(task, attempt):
        if down[0]:
            raise ConnectionError("Down.")
        return databases[task.attempt_id] == task.instruction and attempt.state == {"id": task.attempt_id}

    options = {"agent": agent, "evaluator": evaluator, "arms": "none", "repeats": 3}
    assert not experience.evaluate(TASKS, **options).complete
    down[0] = False
    assert (experience.evaluate(TASKS, **options).arms["none"].solved, len(databases)) == (6, 6)


def test_a_state_that_is_no_json_reaches_the_evaluator_and_is_never_judged_from_a_copy(experience):
    def agent(task, guidance):
        return {"answer": "Done.", "state": sqlite3.connect(":memory:", check_same_thread=False)}

    def evaluator(task, attempt):
        return attempt.state.execute("SELECT 1").fetchone() == (1,)

    assert not experience.gather(TASKS, agent=agent, evaluator=lambda task, attempt: 1 / 0).complete
    assert experience.gather(TASKS, agent=agent, evaluator=evaluator).solved == 2
    report = experience.regrade(evaluator=lambda task, attempt: False)
    assert (report.regraded, "not plain JSON" in str(report), experience.status().successes) == (0, True, 2)


async def sleeps(task, guidance):
    await asyncio.sleep(30 * ("1" in task.instruction))
    return "Done."


def blocks(task, guidance):
    time.sleep(30 * ("1" in task.instruction))
    return "Done."


@pytest.mark.slow
@pytest.mark.parametrize("agent", [sleeps, blocks])
def test_a_slow_attempt_is_an_error_that_names_its_task(experience, agent):
    tasks = [{"id": f"t{n}", "instruction": text, "expected": "Done."} for n, text in enumerate(TASKS)]
    report = experience.gather(tasks, agent=agent, attempt_timeout=1)
    assert (report.solved, experience.status().failures, experience.status().pending_tasks) == (1, 0, 1)
    assert "The attempt at task t0 took over 1 s" in report.problems[0].message
