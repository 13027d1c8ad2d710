"""A learner of your own: ask for a rule about each failure, and keep it only if it fixes that task.

Resuming, spending limits, history, review and cross-validation all come from the workspace. The agent and the model
here are stand-ins, so that the example needs no key. To use real ones:

    expel learn train.csv --learner examples/own_learner.py:FixEachFailure --model gpt-4.1-mini
"""

import re

from expel import Experience, Workspace


class FixEachFailure:
    labels = True

    async def learn(self, workspace: Workspace) -> None:
        for task in workspace.tasks:
            now = (await workspace.attempt([task], workspace.insights)).get(task.key)
            if now is None or now.success:
                continue
            rule = await workspace.ask(
                f"An agent got this wrong:\n{now.transcript()}\nThe right answer: {task.expected}\n"
                "Write one sentence that would make it right on all tasks of this kind."
            )
            tried = (await workspace.attempt([task], [*workspace.insights, rule])).get(task.key)
            if tried and tried.success:
                workspace.apply(f"ADD: {rule}", sources=workspace.attempts(task))


def agent(task, guidance):
    rules = re.findall(r"mentions (\w+), answer (\w+)", str(guidance))
    return next((team for word, team in rules if word in task.instruction), "sales")


def model(messages):
    word, team = re.search(r"(?s)Task: My (\w+).*right answer: (\w+)", messages[-1]["content"]).groups()
    return f"When a ticket mentions {word}, answer {team}."


def tickets(*troubles):
    teams = {"invoice": "billing", "parcel": "shipping", "password": "security"}
    return [{"task": f"My {word} {trouble}.", "answer": team} for trouble in troubles for word, team in teams.items()]


if __name__ == "__main__":
    with Experience("stores/own-learner", agent=agent, model=model, learner=FixEachFailure(), max_trials=1) as store:
        print(store.learn(tickets("is wrong", "never came")))
        print(*(insight.text for insight in store.insights), sep="\n")
        print(store.evaluate(tickets("is late", "looks odd", "was changed", "is gone"), arms="none,insights"))
