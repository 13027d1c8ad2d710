import asyncio
import sys
import threading

import numpy as np
import pytest
from support.loopback import completion, text_of
from support.scripted import depot, parcels, role

from expel import Attempt, Experience, InputError, Step, Task, Verdict

COLOURS = [{"instruction": "Pick a colour.", "expected": "grey", "choices": ["red", "blue", "grey"]}]


def test_a_retry_rules_out_the_choices_already_tried(experience):
    seen = []

    def first_choice(task, guidance):
        seen.append((task.choices, guidance.ruled_out, task.expected))
        return task.choices[0].upper()

    assert experience.gather(COLOURS, agent=first_choice).solved_by_trial == (0, 0, 1, 1)
    assert seen == [
        (("red", "blue", "grey"), (), None),
        (("blue", "grey"), ("red",), None),
        (("grey",), ("red", "blue"), None),
    ]
    assert {trajectory.task.choices for trajectory in experience.trajectories} == {("red", "blue", "grey")}


def test_the_built_in_actor_is_held_to_the_choices_left(experience, server):
    def first_allowed(request):
        if role(request) == "reflector":
            return "Another one."
        return request["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"][0]

    server.script = first_allowed
    experience.gather(COLOURS)
    assert [trajectory.answer for trajectory in experience.trajectories] == ["red", "blue", "grey"]


def test_retries_end_when_no_choice_is_left(experience):
    report = experience.gather(COLOURS, agent=lambda task, _: task.choices[0], evaluator=lambda *_: False, max_trials=9)
    assert (report.complete, experience.status().trajectories) == (True, 3)


def test_the_reflector_sees_the_trajectory_and_the_feedback(experience, server):
    steps = [{"thought": "Ask the clerk.", "action": "Ask[clerk]", "observation": "Out to lunch."}]
    verdict = Verdict(success=False, score=0.25, feedback="Too slow.")
    experience.gather(["Find it."], agent=lambda *_: steps, evaluator=lambda *_: verdict, max_trials=2)
    [request] = server.requests
    assert all(
        part in text_of(request) for part in ("Find it.", "Ask[clerk]", "> Observation: Out", "0.25", "Too slow.")
    )


def test_a_second_run_calls_nothing_and_more_trials_go_on(experience, server):
    server.play("Action: Finish[west]")
    assert experience.gather(parcels(2), max_trials=2).calls == 6
    again = experience.gather(parcels(2), max_trials=2)
    assert (again.calls, again.already_done) == (0, 2)
    assert experience.gather(parcels(2), max_trials=3).calls == 4


def test_a_retry_with_the_same_prompt_is_a_new_sample(experience, server):
    server.play("south", "east", "north")
    assert experience.gather(parcels(1), reflection_model=lambda messages: "").solved_by_trial == (0, 0, 1, 1)
    assert server.requests[0] == server.requests[1] == server.requests[2]


def test_files_that_share_ids_do_not_hide_each_other(experience, server):
    for instruction in ("One?", "Two?"):
        assert experience.gather([{"id": "1", "instruction": instruction, "expected": "yes"}]).calls == 1


def test_blocking_agents_run_side_by_side(experience):
    everyone = threading.Barrier(40, timeout=20)

    def agent(task, guidance):
        everyone.wait()
        return "yes"

    tasks = [Task(instruction=str(number), expected="yes") for number in range(40)]
    assert experience.gather(tasks, agent=agent, concurrency=40).solved == 40


def test_concurrency_is_a_limit(experience):
    running, peaks = set(), []

    async def agent(task, guidance):
        running.add(task.id)
        await asyncio.sleep(0.02)
        peaks.append(len(running))
        running.remove(task.id)
        return "north"

    experience.gather(parcels(12), agent=agent, concurrency=3)
    assert max(peaks) == 3


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: sys.exit(1), lambda: next(iter(())), lambda: None])
def test_a_broken_agent_leaves_its_task_pending(experience, server, fault):
    report = experience.gather(parcels(3), agent=lambda task, _: fault() if task.id == "p1" else "north")
    assert (report.solved, report.errors, report.complete) == (2, 1, False)
    status = experience.status()
    assert (status.failures, status.pending_tasks, status.problems[0].id, server.requests) == (0, 1, "p1", [])

    assert experience.gather(parcels(3), agent=lambda *_: "north").solved_by_trial[0] == 3
    assert (experience.status().pending_tasks, experience.status().problems) == (0, ())


def test_an_attempt_outlives_a_broken_evaluator(experience):
    attempts = []

    def agent(task, guidance):
        attempts.append(task.id)
        return "north"

    judge = _Judge()
    assert experience.gather(parcels(2), agent=agent, evaluator=judge).errors == 2
    judge.broken = False
    assert experience.gather(parcels(2), agent=agent, evaluator=judge).solved == 2
    assert sorted(attempts) == ["p0", "p1"]


class _Judge:
    broken = True

    async def __call__(self, task, attempt):
        if self.broken:
            raise ConnectionError("The judge is away.")
        return True


@pytest.mark.parametrize(
    ("result", "success", "score"),
    [
        (True, True, 1),
        (0.5, False, 0.5),
        (1, True, 1),
        (np.False_, False, 0),
        (Verdict(success=True, score=0.7), True, 0.7),
    ],
)
def test_what_an_evaluator_may_return(experience, result, success, score):
    experience.gather(["Go."], agent=lambda *_: "done", evaluator=lambda *_: result, max_trials=1)
    [trajectory] = experience.trajectories
    assert (trajectory.success, trajectory.verdict.score) == (success, score)


@pytest.mark.parametrize("result", [None, "no", float("nan")])
def test_anything_else_from_an_evaluator_is_an_error(experience, result):
    assert experience.gather(["Go."], agent=lambda *_: "done", evaluator=lambda *_: result).errors == 1


def test_chat_messages_become_steps_without_the_prompt(experience):
    calls = [{"id": name, "function": {"name": "track", "arguments": f'{{"n": {name}}}'}} for name in "12"]
    messages = [
        {"role": "system", "content": "Lessons from earlier tasks: ..."},
        {"role": "user", "content": "Where are they?"},
        {"role": "assistant", "content": "Checking.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "2", "content": "lost"},
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "in Oslo"}]},
        {"role": "assistant", "content": "One is in Oslo."},
    ]
    assert experience.record("Where are they?", messages, success=True).attempt == Attempt(
        answer="One is in Oslo.",
        steps=[
            Step(thought="Checking.", action='track[{"n": 1}]', observation="in Oslo"),
            Step(action='track[{"n": 2}]', observation="lost"),
        ],
    )


def test_half_a_character_is_stored_as_a_replacement(experience):
    experience.gather(["Go."], agent=lambda *_: "cut \ud83d", evaluator=lambda *_: True)
    assert [trajectory.answer for trajectory in experience.trajectories] == ["cut \ufffd"]


def test_a_model_is_asked_for_only_if_it_will_be_called():
    with Experience("store") as experience:
        assert experience.gather(parcels(2), agent=lambda *_: "north").complete
        stopped = experience.gather(parcels(1, start=2), agent=lambda *_: "south")
        assert "--model" in stopped.stopped
        assert experience.status().failures == 1
        with pytest.raises(InputError, match="--model"):
            experience.gather(parcels(4))


def test_blocking_methods_work_inside_a_running_loop(experience, server):
    server.script = depot

    async def notebook():
        blocking = experience.learn(parcels(1))
        awaited = await experience.alearn(parcels(1, start=1))
        return blocking.gather.solved, awaited.gather.solved, len((await experience.arecall("A parcel")).examples)

    assert asyncio.run(notebook()) == (1, 1, 2)


def test_an_error_says_where_it_came_from(experience):
    def careless(task, guidance):
        return task.metadata["missing"]

    [problem] = experience.gather(parcels(1), agent=careless).problems
    assert problem.message.startswith("KeyError: 'missing' (in careless, test_gather.py:")


def test_an_agent_cancelled_from_within_is_an_error(experience):
    async def agent(task, guidance):
        raise asyncio.CancelledError

    assert experience.gather(parcels(2), agent=agent).errors == 2


@pytest.mark.parametrize("content", [None, "<think>Let me see"])
def test_a_model_cut_off_before_it_answers_is_an_error_and_is_asked_again(experience, server, content):
    server.play(completion(content, finish_reason="length"), "north")
    report = experience.gather(parcels(1))
    assert (report.errors, report.calls, experience.status().failures) == (1, 1, 0)
    assert experience.gather(parcels(1)).solved_by_trial[0] == 1


def test_answers_that_exact_match_would_blur_get_a_warning(experience, caplog):
    experience.gather(parcels(1), max_trials=1, evaluator="exact")
    assert not caplog.text
    experience.gather([{"question": "2 - 7?", "answer": -5}], max_trials=1, evaluator="exact")
    assert "ignores punctuation" in caplog.text
