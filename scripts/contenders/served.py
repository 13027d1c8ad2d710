"""One real model for every contender, with each reply kept on disk, so that a stopped run resumes.

Decoding is greedy, but for a peer's "teacher": a small model that writes long instructions greedily never stops.
A small model cannot be relied on to call tools, so a call is asked for under a JSON schema.
"""

import json
from pathlib import Path

import httpx2
from endpoint import Response, calling

from expel.core.chat import object_schema
from expel.core.text import digest

REPLY_TOKENS, TEACHER_TEMPERATURE = 1500, 0.6


def model(client: httpx2.Client, kept: Path, request: dict) -> Response:
    limit = min(request.get("max_tokens") or request.get("max_completion_tokens") or REPLY_TOKENS, REPLY_TOKENS)
    asked = _tools_as_a_schema(request) if request.get("tools") else request
    body = {name: asked[name] for name in ("messages", "response_format") if name in asked}
    body |= {"temperature": TEACHER_TEMPERATURE} if request.get("model") == "teacher" else {}
    if not (file := kept / f"{digest(body)}.json").exists():
        response = client.post("chat/completions", json={"temperature": 0, "max_tokens": limit} | body)
        if not response.is_success:
            return response.status_code, response.json()
        file.with_suffix(".part").write_bytes(response.content)
        file.with_suffix(".part").replace(file)
    reply = json.loads(file.read_bytes())
    if request.get("tools") and reply["choices"][0]["finish_reason"] == "stop":
        call = json.loads(reply["choices"][0]["message"]["content"], strict=False)
        return calling((call["tool"], call["arguments"]))
    return 200, reply


def _tools_as_a_schema(request: dict) -> dict:
    tools = [tool["function"] for tool in request["tools"]]
    calls = [object_schema(tool={"const": tool["name"]}, arguments=_required(tool["parameters"])) for tool in tools]
    listed = "\n".join(f"- {tool['name']}: {tool.get('description', '').partition(chr(10))[0]}" for tool in tools)
    told = {"role": "system", "content": f'Reply with JSON, {{"tool": ..., "arguments": ...}}. The tools:\n{listed}'}
    messages = [
        {"role": m["role"].replace("tool", "user"), "content": m.get("content") or json.dumps(m.get("tool_calls"))}
        for m in request["messages"]
    ]
    schema = {"type": "json_schema", "json_schema": {"name": "call", "schema": {"anyOf": calls}}}
    return {"messages": [told, *messages], "response_format": schema}


def _required(parameters: dict) -> dict:
    """ACE also needs a skill's insight, and one of its two sections."""
    fields, needed = parameters.get("properties", {}), parameters.get("required", ())
    kept = {name: field for name, field in fields.items() if name in needed}
    if "section" in kept:
        kept |= {"section": {"enum": ["context", "harness"]}, "insight": {"type": "string"}}
    return object_schema(**kept)
