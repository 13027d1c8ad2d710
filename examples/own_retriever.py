"""Choose examples by your own rule, and measure it against the built-in retrieval.

Tickets about different products read alike, so the most similar ticket often went to the wrong team. This retriever
keeps the order by similarity, but takes only tickets about the same product. No chat model is needed.
"""

from expel import Arm, Experience, Release, Task

TEAMS = {"router": "network", "printer": "office", "laptop": "hardware"}


def same_product(task, successes):
    for example in successes.nearest(task.instruction):
        if example.task.metadata["product"] == task.metadata["product"]:
            yield example


def agent(task, guidance):
    """Stands in for a model that follows its first example."""
    return guidance.examples[0].answer if guidance.examples else "I do not know."


def ticket(text, product):
    return Task(instruction=text, expected=TEAMS[product], metadata={"product": product})


solved = [
    ticket("It does not turn on.", "router"),
    ticket("It makes a loud noise.", "printer"),
    ticket("It gets very hot.", "laptop"),
]
troubles = ["It will not start.", "It is noisy.", "It overheats.", "It smells of smoke."]
new = [ticket(text, product) for text in troubles for product in TEAMS]

with Experience("stores/tickets", agent=agent, k=1) as experience:
    for task in solved:
        experience.record(task, task.expected, success=True)
    print(experience.evaluate(new, arms=["expel", Arm(name="same-product", retriever=same_product)]))
    experience.release("tickets.release", retriever=same_product, replace=True)

release = Release("tickets.release", retriever=same_product)
print(agent(new[1], release.recall(new[1])))
