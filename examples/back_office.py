"""An agent with native tool calls, in a back office whose house rules no model can know.

The rules are drawn from a seed, and show only in the tools' replies, after a booking that cannot be undone.

    python examples/back_office.py 2    # writes train.jsonl and test.jsonl for the seed 2
    export EXPEL_AGENT=examples/back_office.py:agent EXPEL_EVALUATOR=examples/back_office.py:check
    AGENT_MODEL=gpt-4.1-mini expel learn train.jsonl --learner verified --insight-model gpt-4.1 --max-trials 1 -k 0
    AGENT_MODEL=gpt-4.1-mini expel eval test.jsonl -k 0
"""

import json
import os
import random
import sys
from functools import cache
from pathlib import Path

from openai import OpenAI

FACTS = {
    "tier": ["bronze", "silver", "gold"],
    "region": ["coast", "inland", "islands"],
    "channel": ["app", "phone", "web"],
}
BOOKINGS = {  # The fact that the house rule goes by, the argument that it decides, and what customers ask.
    "refund": (
        "tier",
        "method",
        ["card", "voucher", "transfer", "cheque"],
        ["I want my money back for", "Please refund"],
    ),
    "reship": ("region", "carrier", ["Arrow", "Beacon", "Comet", "Delta"], ["Please resend", "Send a replacement for"]),
    "cancel": ("channel", "code", ["C10", "C20", "C30", "C40"], ["Please cancel", "I changed my mind, so cancel"]),
}
APPROVERS = ["billing", "legal", "security", "support"]
SYSTEM = (
    "You work in the back office of a shop. Use the tools to carry out the customer's request. First look up the order "
    "with get_order, then make one booking. Call one tool at a time, and never ask the customer anything."
)


def tool(name, about, **choices):
    fields = {"order_id": {"type": "string"}} | {key: {"type": "string", "enum": enum} for key, enum in choices.items()}
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    return {"type": "function", "function": {"name": name, "description": about, "parameters": parameters}}


TOOLS = [
    tool("get_order", "Look up an order. Always call this first."),
    *(
        tool(name, f"{name.title()} an order, after get_order.", **{k: enum})
        for name, (_, k, enum, _) in BOOKINGS.items()
    ),
    tool("release_hold", "Have a team release an order that is on hold.", team=APPROVERS),
]


class Office:
    """One attempt's copy of the system, with one order in it."""

    def __init__(self, seed, order):
        draw, self.order, self.read, self.booked = random.Random(seed), dict(order), False, None
        self.rules = {
            name: dict(zip(FACTS[fact], draw.sample(enum, 3), strict=True))
            for name, (fact, _, enum, _) in BOOKINGS.items()
        }
        self.approver = draw.choice(APPROVERS)

    def call(self, name, arguments):
        if arguments.get("order_id") != self.order["id"]:
            return "Error: there is no such order."
        if name == "get_order":
            self.read = True
            return ", ".join(f"{key}: {value}" for key, value in self.order.items())
        if not self.read:
            return "Error: call get_order first."
        if name == "release_hold":
            if arguments.get("team") != self.approver:
                return f"Refused: holds are released by {self.approver}."
            self.order["status"] = "open"
            return "The hold is released."
        if name not in BOOKINGS:
            return "Error: there is no such tool."
        if self.order["status"] == "on hold":
            return f"Error: order {self.order['id']} is on hold."
        fact, key, _, _ = BOOKINGS[name]
        wanted = self.rules[name][self.order[fact]]
        self.booked = name if arguments.get(key) == wanted else "against the rules"
        audit = (
            "passed" if self.booked == name else f"failed: with {fact} {self.order[fact]}, the {key} must be {wanted}"
        )
        return f"Booked for good. Audit {audit}."


client = cache(lambda: OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "none"), timeout=900))


def agent(task, guidance):
    office, model = Office(**task.metadata["office"]), os.environ.get("AGENT_MODEL", "gpt-4.1-mini")
    system, read = f"{SYSTEM}\n\n{guidance}".strip(), 0
    messages = [{"role": "system", "content": system}, {"role": "user", "content": task.instruction}]
    for _ in range(6):
        reply = client().chat.completions.create(
            model=model, messages=messages, tools=TOOLS, temperature=0, max_tokens=120
        )
        message, read = reply.choices[0].message, read + reply.usage.prompt_tokens
        messages.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        for call in message.tool_calls or ():
            result = (
                "Error: closed."
                if office.booked
                else office.call(call.function.name, json.loads(call.function.arguments))
            )
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if office.booked or not message.tool_calls:
            break
        if note := guidance.for_step(messages):
            messages[-1]["content"] += f"\n\n{note}"
    return {"messages": messages, "tools": TOOLS, "state": {"booked": office.booked, "prompt_tokens": read}}


def check(task, attempt):
    return attempt.state["booked"] == task.metadata["request"]


def tasks(seed, split, count):
    draw = random.Random(f"{seed} {split}")
    for number in range(count):
        request = list(BOOKINGS)[number % 3]
        order = {"id": f"A{draw.randrange(1000, 10000)}", "status": draw.choice(["open", "open", "open", "on hold"])}
        order |= {fact: draw.choice(values) for fact, values in FACTS.items()}
        asked = f"{draw.choice(BOOKINGS[request][3])} order {order['id']}."
        yield {"instruction": asked, "metadata": {"request": request, "office": {"seed": seed, "order": order}}}


if __name__ == "__main__":
    for split, count in (("train", 36), ("test", 48)):
        lines = (json.dumps(task) + "\n" for task in tasks(int(sys.argv[1]), split, count))
        Path(f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")
