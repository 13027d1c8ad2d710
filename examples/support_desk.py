"""A support agent that holds a conversation, calls tools and changes a database. It is graded on that database.

The shop has two rules that nobody told the agent: damaged goods are replaced and not refunded, and an unwanted
order is refunded as store credit. Each attempt gets a database of its own, and a simulated customer.
"""

import json
import sqlite3
from contextlib import closing

from openai import OpenAI

from expel import Experience, Task, Verdict

MODEL = "gpt-4.1-mini"
POLICY = "You work at the support desk of a shop. Ask for the order number, and then settle the order with one tool."
OUTCOMES = {"refund": "refunded", "replace": "replaced", "give_credit": "credited"}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Mark an order as {outcome}.",
            "parameters": {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]},
        },
    }
    for name, outcome in OUTCOMES.items()
]
TROUBLES = {"arrived damaged": "replaced", "is not what I want after all": "credited"}


def customers(goods, first_order):
    cases = [(good, trouble) for good in goods for trouble in TROUBLES]
    return [
        Task(instruction=f"My {good} {trouble}.", metadata={"order": order, "outcome": TROUBLES[trouble]})
        for order, (good, trouble) in enumerate(cases, first_order)
    ]


def customer(task, heard):
    """The simulated user gives the order number when asked for it, and otherwise leaves."""
    return f"It is order {task.metadata['order']}." if "number" in heard.lower() and "?" in heard else None


def use(tool, database):
    try:
        order, outcome = json.loads(tool.arguments)["order"], OUTCOMES[tool.name]
    except (ValueError, KeyError):
        return "That is no valid call."
    changed = database.execute("UPDATE orders SET status = ? WHERE id = ?", (outcome, order)).rowcount
    return f"Order {order} is {outcome}." if changed else "There is no such order."


def agent(task, guidance):
    # `task.attempt_id` is new for every attempt, so attempts that run at once never share a database.
    with closing(sqlite3.connect(f"file:{task.attempt_id}?mode=memory", uri=True)) as database, OpenAI() as client:
        database.execute("CREATE TABLE orders AS SELECT ? AS id, 'delivered' AS status", (task.metadata["order"],))
        system = {"role": "system", "content": f"{POLICY}\n\n{guidance}"}
        messages = [system, {"role": "user", "content": task.instruction}]
        for _ in range(6):
            reply = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS).choices[0].message
            messages.append(reply)
            for call in reply.tool_calls or ():
                messages.append({"role": "tool", "tool_call_id": call.id, "content": use(call.function, database)})
            if not reply.tool_calls:
                if not (words := customer(task, reply.content or "")):
                    break
                messages.append({"role": "user", "content": words})
        [status] = database.execute("SELECT status FROM orders").fetchone()
    return {"messages": messages, "tools": TOOLS, "state": {"status": status}}


def evaluator(task, attempt):
    status, wanted = attempt.state["status"], task.metadata["outcome"]
    feedback = f"The order ended as {status}, and the shop wants it {wanted}."
    return Verdict(success=status == wanted, feedback="" if status == wanted else feedback)


if __name__ == "__main__":
    train, test = customers(["lamp", "vase", "kettle", "rug"], 100), customers(["mirror", "clock", "pan", "desk"], 200)
    with Experience("stores/desk", agent=agent, evaluator=evaluator, model=MODEL, attempt_timeout=120) as experience:
        print(experience.learn(train, learner="verified"))
        print(experience.evaluate(test))
