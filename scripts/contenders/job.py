"""What the contenders share. Each runs in an environment of its own, so this needs the standard library alone."""

import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

job = SimpleNamespace(**json.load(sys.stdin))
"""`instructions` and `choices`; `train`, `validation` and `test` as (text, label); `budget`, and its `options`."""

URL, REPLY_TOKENS = os.environ["OPENAI_BASE_URL"], 400
_THINK = """Think it through, then give the answer alone, as briefly as the task allows. Reply in this form:
Thought: <your reasoning>
Action: Finish[<the answer>]"""
_WRITE = "Reply with the finished work alone: no preface, and no remarks on it."
_opener = build_opener(ProxyHandler({}))


def post(route: str, **body: object) -> dict:
    request = Request(f"{URL}/{route}", json.dumps(body).encode(), {"Content-Type": "application/json"})
    with _opener.open(request) as response:
        return json.load(response)


class Attempt(NamedTuple):
    answer: str
    reasoning: str = ""


def attempt(instructions: str, text: str, lessons: str = "") -> Attempt:
    """An agent for those that bring none. It has the prompts, schema and parser of our own actors."""
    if not job.choices:
        writes = getattr(job, "writes", False)
        system = f"{instructions}\n\n{_WRITE if writes else _THINK}\n\n{lessons}"
        messages = [{"role": "system", "content": system.strip()}, {"role": "user", "content": text}]
        reply = post("chat/completions", model="actor", messages=messages, max_tokens=REPLY_TOKENS)
        [choice] = reply["choices"]
        return Attempt(choice["message"]["content"]) if writes else Attempt(**post("parse", choice=choice))
    listed = "".join(f"- {choice}\n" for choice in job.choices)
    system = f'{instructions}\n\nChoices:\n{listed}\nReply with JSON: {{"answer": "<one of the choices>"}}\n\n{lessons}'
    answer = {"type": "string", "enum": job.choices}
    schema = {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}
    reply = post(
        "chat/completions",
        model="actor",
        messages=[{"role": "system", "content": system.strip()}, {"role": "user", "content": text}],
        response_format={"type": "json_schema", "json_schema": {"name": "choice", "strict": True, "schema": schema}},
    )
    return Attempt(json.loads(reply["choices"][0]["message"]["content"])["answer"])


def right(answer: str, label: str) -> bool:
    """The endpoint grades a free answer, so that all contenders meet one evaluator."""
    return answer == label if job.choices else post("grade", answer=str(answer), label=label)["right"]


def feedback(answer: str, label: str) -> str:
    return "Correct." if right(answer, label) else f"Wrong: the answer is {label}, not {answer}."


def compete(untaught: Callable[[str], str], learn: Callable[[], Callable[[str], str]]) -> None:
    """Reports the answers before and after learning to the endpoint, which counts the calls in between."""

    def answers(agent: Callable[[str], str]) -> list[str]:
        with ThreadPoolExecutor(job.testers) as threads:
            return list(threads.map(agent, [text for text, _ in job.test]))

    post("mark", answers=answers(untaught))
    taught = learn()
    post("mark", answers=None)
    post("mark", answers=answers(taught))
