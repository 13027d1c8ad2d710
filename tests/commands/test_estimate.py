"""The estimate against a server that uses every try, and writes as much as it may."""

from itertools import count

import pytest
from support.loopback import completion, text_of
from support.scripted import role

LIMIT = 120
FILLER = "and so on " * 44


def tasks(number, **more):
    ledger = ", ".join(map(str, range(1000, 1040)))
    return [
        {"instruction": f"Account {n} has {ledger}. Is it in credit?", "expected": "yes", **more} for n in range(number)
    ]


def look(account: str) -> str:
    """Gives an account's statement."""
    return f"{account} " + "entry " * 240


@pytest.fixture
def used(server):
    """The tokens of each call. A digit is a token, as in many tokenizers."""
    spent, numbers = [], count()

    def script(request):
        prompt, number = text_of(request), next(numbers)
        if role(request) == "writer":
            reply = FILLER if number % 3 else f"ADD: When account {number} is asked about, {FILLER}check it."
        elif "look" in request["messages"][0]["content"]:
            reply = f"Thought: {FILLER}" + f"\nAction: look[{number}]" * (prompt.count("Noted.") % 2 == 1)
        elif "Verdict" in request["messages"][0]["content"]:
            reply = FILLER + "\nVerdict: failure" * (number % 2)
        else:
            reply = f"Thought: {FILLER}\nAction: Finish[{'yes' if prompt.count(FILLER.strip()) > 1 else number}]"
        read = len(prompt) // 4 + sum(map(str.isdigit, prompt)) * 3 // 4
        spent.append(read + LIMIT)
        return completion(reply, usage={"prompt_tokens": read, "completion_tokens": LIMIT})

    server.script = script
    return spent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("learn", {}),
        ("learn", {"instructions": "Mind the ledger. " * 900, "labels": True}),
        ("learn", {"learner": "verified", "rounds": 1}),
        ("learn", {"evaluator": "judge", "lone_failures": "feedback", "strategy": "both"}),
        ("gather", {"tools": [look], "max_steps": 3, "max_trials": 2}),
        ("gather", {"revise": "self-refine", "max_trials": 2}),
        ("eval", {"folds": 2, "arms": "all"}),
    ],
)
def test_a_run_stays_within_its_estimate(experience, used, command, options):
    options |= {"reply_tokens": LIMIT, "concurrency": 1}
    bound = experience.estimate(command, tasks(4), **options)
    getattr(experience, {"eval": "evaluate"}.get(command, command))(tasks(4), **options)
    assert 0 < len(used) <= bound.calls
    assert sum(used) <= bound.tokens


@pytest.mark.slow
def test_stored_guidance_and_redone_tasks_are_counted(experience, used):
    experience.learn(tasks(4))
    for command, run, options in (
        ("eval", experience.evaluate, {"arms": "all"}),
        ("audit", experience.audit, {"rollouts": 20}),
        ("gather", experience.gather, {"redo": True}),
    ):
        used.clear()
        bound = experience.estimate(command, tasks(4), reply_tokens=LIMIT, **options)
        run(tasks(4), reply_tokens=LIMIT, **options)
        assert 0 < len(used) <= bound.calls
        assert sum(used) <= bound.tokens


def test_the_runs_of_your_own_agent_are_counted_with_those_that_check_an_error(experience):
    def agent(task, guidance):
        runs.append(task)
        if guidance.insights:
            raise ValueError("Too much advice.")
        return "no"

    runs = []
    experience.insights.add("Add up the ledger first.")
    bound = experience.estimate("eval", tasks(5), agent=agent, repeats=2)
    experience.evaluate(tasks(5), agent=agent, repeats=2)
    assert (bound.calls, bound.tokens, bound.cost) == (len(runs), 0, 0)
