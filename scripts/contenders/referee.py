"""Runs a contender in its own process, against an endpoint on 127.0.0.1 that counts and times its calls."""

import json
import operator
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from endpoint import Response, Server

from expel.agents.replies import parse_answer, parse_turn
from expel.models.embedders import onnx_minilm

REQUIREMENTS = {
    "ace": ["ace-framework==0.13.0"],
    "gepa": ["gepa==0.1.4", "litellm", "tqdm", "cloudpickle", "tenacity"],
    "dspy": ["dspy==3.5.1", "numpy"],
}


@dataclass
class Result:
    seconds: float
    """From the first request of learning to its last reply."""
    calls: int
    prompt_tokens: int
    """The characters of messages and tool definitions, over four."""
    before: list[bool]
    after: list[bool]


def python_of(name: str, environments: Path, base: str) -> Path:
    """Installs a contender at its first use."""
    if name not in REQUIREMENTS:
        return Path(sys.executable)
    python, ready = environments.absolute() / name / "bin" / "python", environments / name / "ready"
    if not ready.exists():
        subprocess.run([base, "-m", "venv", environments / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]], check=True)
        ready.touch()
    return python


def contest(
    name: str,
    python: Path,
    job: dict,
    model: Callable[[dict], str | Response],
    most_calls: float,
    right: Callable[[str, str], bool] = operator.eq,
) -> Result:
    """Past `most_calls`, the requests of learning are refused.

    A contender may carry on after a failed call and learn less, so a run in which the model failed has no result.
    """
    marks, calls, failures = list[list[str]](), list[dict](), list[dict]()
    ask = partial(_keeping_failures, model, failures)

    def script(request: dict) -> str | Response:
        if "input" in request:
            return 200, _embeddings(request["input"])
        if "choice" in request:
            return 200, _parsed(request["choice"])
        if "label" in request:
            return 200, {"right": right(request["answer"], request["label"])}
        if "answers" in request:
            marks.append(request["answers"])
            return 200, {}
        if len(marks) != 1:
            return ask(request)
        if len(calls) >= most_calls:
            return 402, {"error": {"message": "The budget is spent."}}
        calls.append(call := {"asked": time.perf_counter(), "size": size_of(request)})
        reply = ask(request)
        call["answered"] = time.perf_counter()
        return reply

    with Server(script) as server:
        variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "unused", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        words = [python, Path(__file__).with_name(f"with_{name}.py")]
        done = subprocess.run(words, input=json.dumps(job), env=os.environ | variables, text=True, capture_output=True)
    if failures:
        raise SystemExit(f"{name} has no result, because {len(failures)} model calls failed. The first: {failures[0]}")
    if done.returncode:
        raise SystemExit(f"{name} failed:\n{done.stderr[-3000:]}")
    before, after = ([right(a, label) for a, (_, label) in zip(marks[n], job["test"], strict=True)] for n in (0, 2))
    seconds = max(call["answered"] for call in calls) - calls[0]["asked"] if calls else 0
    return Result(seconds, len(calls), sum(call["size"] for call in calls) // 4, before, after)


def _embeddings(texts: list[str]) -> dict:
    """In OpenAI's format, from the embedder that we use ourselves."""
    vectors = enumerate(onnx_minilm()(texts).tolist())
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in vectors]
    return {"object": "list", "model": "minilm", "data": data, "usage": {"prompt_tokens": 0, "total_tokens": 0}}


def _parsed(choice: dict) -> dict:
    """With the parser that we use ourselves. A simpler one loses right answers such as `Finish[6 * 14] = 84`."""
    turn = (parse_answer if choice["finish_reason"] == "stop" else parse_turn)(choice["message"]["content"])
    return {"answer": turn.argument if turn.finishes else "", "reasoning": turn.thought}


def _keeping_failures(model: Callable[[dict], str | Response], failures: list[dict], request: dict) -> str | Response:
    if isinstance(reply := model(request), tuple) and reply[0] != 200:
        failures.append(reply[1])
    return reply


def size_of(request: dict) -> int:
    parts = [message.get(field) for message in request["messages"] for field in ("content", "tool_calls")]
    return sum(len(p if isinstance(p, str) else json.dumps(p)) for p in (*parts, request.get("tools")) if p)
