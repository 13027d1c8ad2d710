"""One real model for every contender, with each reply kept on disk, so that a stopped run resumes.

Decoding is greedy, but for a peer's "teacher": a small model that writes long instructions greedily never stops.
A small model cannot be relied on to call tools, so a call is asked for under a JSON schema.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from threading import Lock

import httpx2
from endpoint import Response, calling

from expel.core.chat import object_schema
from expel.core.text import digest

REPLY_TOKENS, TEACHER_TEMPERATURE = 1500, 0.6
SKILL_ID = re.compile(r"(?:context|harness)-\d{5}")
RUN_CODE = {"execute_code", "recurse"}
"""These tools are withheld. They would run the model's code in ACE's process, and its skill manager needs neither."""
_lock = Lock()


def model(client: httpx2.Client, kept: Path, sampled: Counter[str], request: dict) -> Response:
    """`sampled` counts this run's requests to the teacher, so that a repeated request gets a new sample."""
    limit = min(request.get("max_tokens") or request.get("max_completion_tokens") or REPLY_TOKENS, REPLY_TOKENS)
    tools = [tool["function"] for tool in request.get("tools") or () if tool["function"]["name"] not in RUN_CODE]
    asked = _as_a_schema(request["messages"], tools) if tools else request
    body = {name: asked[name] for name in ("messages", "response_format") if name in asked}
    teacher = request.get("model") == "teacher"
    body |= {"temperature": TEACHER_TEMPERATURE} if teacher else {}
    with _lock:
        repeats = sampled[key := digest(body)]
        sampled[key] += teacher
    if not (file := kept / (f"{key}-{repeats}.json" if repeats else f"{key}.json")).exists():
        try:
            response = client.post("chat/completions", json={"temperature": 0, "max_tokens": limit} | body)
        except httpx2.HTTPError as error:
            return 502, {"error": {"message": f"The model's server did not answer. {error}"}}
        if not response.is_success:
            return response.status_code, response.json()
        with _lock:
            file.with_suffix(".part").write_bytes(response.content)
            file.with_suffix(".part").replace(file)
    reply = json.loads(file.read_bytes())
    if tools and reply["choices"][0]["finish_reason"] == "stop":
        call = json.loads(reply["choices"][0]["message"]["content"], strict=False)
        return calling((call["tool"], call["arguments"]) if tools[1:] else (tools[0]["name"], call))
    return 200, reply


def with_writer(writer: httpx2.Client, others: Callable[[dict], Response], request: dict) -> Response:
    """A larger model answers in the teacher's place."""
    if request.get("model") != "teacher":
        return others(request)
    response = writer.post("chat/completions", json=request | {"model": "larger"})
    return response.status_code, response.json()


def _as_a_schema(messages: list[dict], tools: list[dict]) -> dict:
    """With one tool, the reply is its arguments. With several, it also names the tool.

    A small model repeats a call until the budget is spent, and invents skills to update. So it can use each tool once
    for a task, and can name only the skills that it was shown.
    """
    plain = [{"role": message["role"].replace("tool", "user"), "content": _text(message)} for message in messages]
    shown = sorted({*SKILL_ID.findall(json.dumps(plain))})
    arguments = {tool["name"]: _arguments(tool["parameters"], shown) for tool in tools}
    if len(tools) == 1:
        return _asking(plain, object_schema(**arguments[tools[0]["name"]]))
    plain[0]["content"] += '\n\nCall one tool in each reply, as JSON: {"tool": ..., "arguments": ...}. The tools are:'
    plain[0]["content"] += "".join(f"\n- {name}({', '.join(fields)})" for name, fields in arguments.items())
    used = {call["function"]["name"] for message in messages for call in message.get("tool_calls") or ()}
    calls = [
        object_schema(tool={"const": name}, arguments=object_schema(**fields))
        for name, fields in arguments.items()
        if name == "final_result" or (name not in used and (shown or "skill_id" not in fields))
    ]
    return _asking(plain, {"anyOf": calls})


def _asking(messages: list[dict], schema: dict) -> dict:
    form = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}
    return {"messages": messages, "response_format": form}


def _text(message: dict) -> str:
    if calls := message.get("tool_calls"):
        [called] = (call["function"] for call in calls)
        return json.dumps({"tool": called["name"], "arguments": json.loads(called["arguments"])})
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _arguments(parameters: dict, skills: list[str]) -> dict:
    """The required ones, and those optional texts that ACE's prompts ask for."""
    narrowed = {
        "section": {"enum": ["context", "harness"]},
        "insight": {"type": "string"},
        "skill_id": {"enum": skills},
    }
    return {
        name: narrowed.get(name, field)
        for name, field in parameters["properties"].items()
        if name in (*parameters["required"], "insight") or field.get("default") == ""
    }
