"""Replies as the providers document them, played by a scripted server; and one server for each role."""

import json
from pathlib import Path

import pytest
from support.loopback import Raw, Server, calling, completion, error
from support.scripted import depot, parcels

from expel import Experience, InputError
from expel.core.records import Usage
from expel.messages.coercion import as_attempt
from expel.models.prices import list_price
from expel.server.streams import StreamedCompletion


def stock(item: str) -> int:
    """Counts an item."""
    return 12


def gemini(code, message, **fields):
    return Raw([{"error": {"code": code, "message": message, **fields}}], code)


@pytest.fixture
def waits(clock):
    return clock.waits


@pytest.fixture
def teacher(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-actor-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: only-for-the-actor")
    monkeypatch.setenv("TEACHER", "key-of-the-teacher-2")
    with Server() as hosted:
        hosted.script = server.script = depot
        hosted.configure = lambda *lines: Path("expel.toml").write_text(
            f'model = "small"\nbase_url = "{server.url}"\ninsight_model = "teacher"\n'
            f'[models.teacher]\nmodel = "large"\nbase_url = "{hosted.url}"\n' + "\n".join(lines)
        )
        yield hosted


def test_each_role_has_its_own_server_key_and_fields(server, teacher):
    teacher.configure('api_key_env = "TEACHER"', 'extra_body = { reasoning_effort = "none" }')
    with Experience("store", extra_body='{"top_k": 1}') as experience:
        assert experience.learn(parcels(2)).extract.insights == 1
        assert list(experience.status().spending) == ["large", "small"]
    for one, model, field, key in ((server, "small", "top_k", "actor-1"), (teacher, "large", "reasoning_effort", "-2")):
        assert {(r["model"], *r.keys() - {"model", "messages", "response_format"}) for r in one.requests} == {
            (model, field)
        }
        assert all(headers["Authorization"].endswith(key) for headers in one.headers)
    assert "actor" not in "".join(map(str, teacher.headers))


@pytest.mark.parametrize("line", ["", 'api_key_env = "OPENAI_API_KEY"'])
def test_the_shared_key_goes_to_one_server_only(server, teacher, line):
    teacher.configure(line)
    Experience("store").learn(parcels(1))
    assert ["actor-1" in str(one.headers[0]) for one in (server, teacher)] == [not line, bool(line)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('api_key_env = "UNSET"', "Set the variable UNSET"),
        ('api_key = "sk-oops"', "models.teacher.api_key: An entry takes only"),
        ('api_key_env = "sk-oops"', "not the key"),
        ("extra_body = { stream = true }", "sets the field stream itself"),
    ],
)
def test_a_bad_entry_is_named_before_any_call(server, teacher, line, message):
    teacher.configure(line)
    with pytest.raises(InputError, match=message) as raised:
        Experience("store").learn(parcels(1))
    assert (server.requests, "oops" in str(raised.value)) == ([], False)


def test_a_suite_cannot_say_where_a_key_goes():
    Path("s.toml").write_text('tasks = ["a"]\n[models.m]\nbase_url = "http://127.0.0.1:1"\napi_key_env = "HOME"')
    with pytest.raises(InputError, match="cannot set models"):
        Experience().read_tasks("s.toml")


def test_extra_fields_are_part_of_the_journals_key(experience):
    bodies = ({}, {"a": 1}, {"a": 1})
    calls = [experience.evaluate(parcels(1), arms="none", extra_body=body, reuse=True).calls for body in bodies]
    assert calls == [1, 1, 0]


def test_an_embedder_may_be_an_entry_and_gets_what_it_can_take(teacher):
    def embed(request):
        if any(len(text.encode()) > 8192 for text in request["input"]):
            return error(400, "This model's maximum context length is 8192 tokens.")
        vectors = [{"embedding": [1.0, float("long" in text)], "index": n} for n, text in enumerate(request["input"])]
        return Raw({"data": [{name: value for name, value in one.items() if value != 0} for one in vectors]})

    teacher.configure('api_key_env = "TEACHER"')
    teacher.script = embed
    with Experience("store", embedder="teacher") as experience:
        for task in ("Short.", "long \u732b" * 9000):
            experience.record(task, "Done.", success=True)
        assert experience.recall("Brief.", k=1).examples[0].task.instruction == "Short."
    with Experience("store") as experience:
        assert (experience.status().embedder, len(experience.recall("Brief.").examples)) == ("openai:large", 1)
    assert {headers["Authorization"] for headers in teacher.headers} == {"Bearer key-of-the-teacher-2"}


def test_thinking_is_sent_back_with_its_tool_calls_also_from_the_journal(experience, server):
    first, signature = calling(("stock", {"item": "lamps"})), {"google": {"thought_signature": "CpcBAdHtim9"}}
    message = first.body["choices"][0]["message"]
    message["reasoning_content"], message["tool_calls"][0]["extra_content"] = "I need the tool.", signature
    server.play(first, "north")
    assert not experience.gather(parcels(1), agent="tools", tools=[stock], max_calls=1).complete
    assert experience.gather(parcels(1), agent="tools", tools=[stock]).solved == 1
    [_, second] = server.requests
    assert second["messages"][2]["reasoning_content"] == "I need the tool."
    assert second["messages"][2]["tool_calls"][0]["extra_content"] == signature


def test_the_reply_limit_holds_under_either_name(experience, server):
    experience.run("Well?", reply_tokens=9)
    assert server.requests[0]["max_tokens"] == 9
    refusal = error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    server.script = lambda request: refusal if "max_tokens" in request else "fine"
    assert experience.run("Well?", reply_tokens=9).answer == "fine"
    assert server.requests[-1]["max_completion_tokens"] == 9


def test_billed_tokens_are_counted(experience, server):
    server.play(completion("a", usage={"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 910}))
    assert experience.run("Well?", price="1/10").usage.cost == pytest.approx((100 + 8100) / 1e6)
    costs = []
    for written in (0, 1000):
        usage = {
            "prompt_tokens": 1000,
            "completion_tokens": 1,
            "prompt_tokens_details": {"cache_write_tokens": written},
        }
        server.play(completion("a", usage=usage))
        costs.append(experience.run("Well?", model="claude-sonnet-4-5").usage.cost)
    assert costs[1] > 1.2 * costs[0]


def test_a_price_goes_by_the_address():
    assert list_price("openai/gpt-4.1-mini", "https://openrouter.ai/api/v1")(Usage(prompt_tokens=10**5), 0) > 0
    assert list_price("deepseek-r1:8b", "http://127.0.0.1:11434/v1") is None


def test_a_rate_limit_is_waited_out(experience, server, waits):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "52s"}]
    server.play(gemini(429, "You exceeded your current quota.", details=details), "fine")
    assert (experience.run("Well?").answer, sum(waits)) == ("fine", 52)
    for headers in ({}, {"Retry-After": "2"}):
        waits.clear()
        server.play(Raw({"error": {"message": "Slow down."}}, 429, headers))
        assert (experience.run("Well?").complete, sum(waits) > 60) == (False, True)


@pytest.mark.parametrize(
    "overflow",
    [
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        gemini(400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
        Raw({"message": "The input (9000 tokens) is longer than the model's context length (8192 tokens)."}, 400),
        Raw({"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."}, 422),
        error(400, "litellm.ContextWindowExceededError: too many"),
    ],
)
def test_every_wording_of_an_overflow_gets_a_shorter_prompt(experience, server, overflow):
    server.play(overflow, "fine")
    assert experience.run("word " * 1500).answer == "fine"
    assert len(str(server.requests[1])) < 0.8 * len(str(server.requests[0]))


@pytest.mark.parametrize(
    "broken",
    [
        Raw({"error": {"code": 502, "message": "Provider returned error"}}),
        completion("The answer is sou", "error"),
        completion("Thought: It", "abort"),
        completion("", "insufficient_system_resource"),
        Raw({"choices": [{"message": {"content": "sou"}, "error": {"code": 429, "message": "Busy"}}]}),
    ],
)
def test_a_fault_within_a_200_is_retried_and_is_never_a_failure(experience, server, waits, broken):
    server.play(broken)
    assert (experience.gather(parcels(1), retries=1).errors, experience.status().failures) == (1, 0)
    server.play(broken, "north")
    assert experience.gather(parcels(1)).solved_by_trial[0] == 1


@pytest.mark.parametrize(
    "refusal",
    [
        error(403, "Your input was flagged", metadata={"reasons": ["violence"], "flagged_input": "..."}),
        error(400, "The response was filtered.", code="content_filter", param="prompt"),
        completion("It goes to the", "content_filter"),
        error(400, "Something about this one request."),
    ],
)
def test_a_refusal_of_one_request_costs_that_task_alone(experience, server, refusal):
    server.script = lambda request: refusal if "books" in str(request) else "north"
    report = experience.gather(parcels(3), choices="north,south", concurrency=1)
    assert (report.solved, report.errors, report.stopped, experience.status().failures) == (2, 1, None, 0)
    assert "response_format" in server.requests[-1]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(400, "Your credit balance is too low to access the Anthropic API."), "balance"),
        (gemini(400, "API key not valid. Please pass a valid API key.", status="INVALID_ARGUMENT"), "OPENAI_API_KEY"),
        (Raw({"error": {"code": 402, "message": "Insufficient credits"}}), "balance"),
    ],
)
def test_a_hopeless_400_stops_at_once(experience, server, reply, advice):
    server.play(reply)
    assert advice in experience.gather(parcels(5), concurrency=1, choices="north,south").stopped
    assert len(server.requests) == 1


def test_an_address_may_have_a_query(experience, server):
    assert experience.run("Well?", base_url=f"{server.url}?api-version=2025-04-01", api_key="azure").complete
    assert (server.paths, server.headers[0]["api-key"]) == (["/v1/chat/completions?api-version=2025-04-01"], "azure")


def test_no_prompt_ends_with_the_assistants_turn(experience, server):
    class Door:
        def reset(self):
            return "A door."

        def step(self, command):
            return "It opens.", 1.0, True, {}

    server.play("Action: Finish[done]", "Action: push")
    assert experience.gather(["Open it."], environment=Door).solved == 1
    assert [request["messages"][-1]["role"] for request in server.requests] == ["user", "user"]


def test_mistrals_thinking_is_ignored(experience):
    experience.insights.apply("[THINK]\nADD: A draft that I discard.\n[/THINK]\nADD: Check the units.")
    assert [insight.text for insight in experience.insights] == ["Check the units."]


def test_streamed_calls_that_share_an_index_stay_apart():
    def call(name, arguments, **fields):
        return {"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}, **fields}]}

    reply = StreamedCompletion()
    for delta in (
        {"reasoning": "Two."},
        call("a", '{"x"', id="1"),
        call(None, ": 1}"),
        call("b", "{}", id="2"),
        call("c", "{}"),
    ):
        reply.feed(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode())
    steps = as_attempt([reply.whole()["choices"][0]["message"]]).steps
    assert [(step.thought, step.action) for step in steps] == [("Two.", 'a[{"x": 1}]'), ("", "b[{}]"), ("", "c[{}]")]


def test_what_a_providers_own_tools_did_is_kept_and_its_ciphertext_is_not():
    found = [{"type": "web_search_result", "title": "Oslo", "encrypted_content": "EqgfCioIARgBIiQ"}]
    work = as_attempt(
        [
            {"role": "user", "content": "Go."},
            {"type": "reasoning", "content": [], "summary": [{"type": "summary_text", "text": "I will look."}]},
            {"type": "mcp_call", "id": "m", "name": "stock", "arguments": "{}", "output": "12 lamps"},
            {"type": "code_interpreter_call", "id": "c", "code": "2+2", "outputs": [{"type": "logs", "logs": "four"}]},
            {"type": "file_search_call", "id": "f", "queries": ["rules"], "results": [{"text": "Be kind."}]},
            {"type": "apply_patch_call", "call_id": "p", "operation": {"type": "update_file", "diff": "+fixed"}},
            {"role": "assistant", "content": [{"type": "web_search_tool_result", "content": found}]},
            {"role": "assistant", "content": "Done."},
        ]
    ).work()
    assert [
        text
        for text in ("I will look.", "12 lamps", "2+2", "four", "rules", "Be kind.", "+fixed", "Oslo")
        if text not in work
    ] == []
    assert "Eqgf" not in work
