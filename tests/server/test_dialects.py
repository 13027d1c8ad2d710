"""The proxy's Responses API and Messages API, through the real clients."""

import asyncio
import json

import anthropic
import httpx2
import openai
import pytest
from support.loopback import Raw
from support.providers import streamed
from support.scripted import LESSON

GREETING = "Hi, I need some help with an order."
CALLS = [
    {
        "type": "function_call",
        "id": f"fc{n}",
        "call_id": f"call{n}",
        "name": "stock",
        "arguments": json.dumps({"item": item}),
    }
    for n, item in enumerate(["lamps", "rugs"])
]


@pytest.fixture
def url(serve, server, experience):
    experience.insights.add(LESSON)
    return serve("--base-url", server.url)


def says(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]


def responding(server, *outputs):
    def script(request):
        number = len(server.requests)
        body = {"id": f"resp{number}", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
        body |= {"output": outputs[number - 1], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        events = [("response.created", body | {"output": []}), ("response.completed", body)]
        listed = ({"type": kind, "response": one, "sequence_number": n} for n, (kind, one) in enumerate(events))
        return streamed(listed) if request.get("stream") else Raw(body)

    server.script = script


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_the_agents_sdk_on_its_default_settings(url, server, experience, monkeypatch, stream):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.models.openai_provider import OpenAIProvider

    def stock(item: str) -> int:
        return len(item)

    async def ask():
        agent = Agent("Clerk", instructions="Be brief.", tools=[function_tool(stock)])
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="key") as client:
            config = RunConfig(model_provider=OpenAIProvider(openai_client=client), tracing_disabled=True)
            if not stream:
                return await Runner.run(agent, "How many?", run_config=config)
            result = Runner.run_streamed(agent, "How many?", run_config=config)
            assert [event async for event in result.stream_events()]
            return result

    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")  # Its traces would go to OpenAI.
    responding(server, CALLS, says("Nine."))
    assert asyncio.run(ask()).final_output == "Nine."
    assert (server.paths, {r["instructions"].endswith(LESSON) for r in server.requests}) == (
        ["/v1/responses"] * 2,
        {True},
    )
    [stored] = experience.trajectories
    assert [step.observation for step in stored.steps] == ["5", "4"]
    assert (stored.answer, stored.attempt.system, "stock" in stored.attempt.tools) == ("Nine.", "Be brief.", True)


@pytest.mark.slow
@pytest.mark.parametrize("kept_as", ["previous_response_id", "conversation"])
def test_a_history_that_the_provider_keeps_is_still_one_trajectory(url, server, experience, kept_as):
    experience.record("How many lamps and rugs are left?", "Twelve", success=True)
    for good in ("tea", "rope", "maps"):
        experience.record(f"I need some help with an order of {good}.", "Gladly", success=True)
    responding(server, says("What is it?"), CALLS, says("Nine."))
    results = [{"type": "function_call_output", "call_id": f"call{n}", "output": f"{n} left"} for n in (1, 0)]
    more = {"conversation": "conv1"} if kept_as == "conversation" else {}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="key") as client:
        for said in (GREETING, "How many lamps and rugs are there?", results):
            response = client.responses.create(model="m", input=said, **more)
            more = more if kept_as == "conversation" else {kept_as: response.id}
    assert ["Twelve" in str(request["input"]) for request in server.requests] == [False, True, False]
    [stored] = experience.trajectories.select(waiting=True)
    assert stored.transcript().splitlines() == [
        f"User: {GREETING}",
        "Assistant: What is it?",
        "User: How many lamps and rugs are there?",
        'Action: stock[{"item": "lamps"}]',
        "Observation: 0 left",
        'Action: stock[{"item": "rugs"}]',
        "Observation: 1 left",
        "Assistant: Nine.",
    ]
    assert experience.status().tasks == 5


def messaging(request):
    use = {"type": "tool_use", "id": "t1", "name": "stock", "input": {"item": "lamps"}}
    block = use if len(request["messages"]) == 1 else {"type": "text", "text": "Twelve."}
    usage = {"input_tokens": 1, "output_tokens": 1}
    body = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [block], "usage": usage}
    if not request.get("stream"):
        return Raw(body)
    kind, name = ("input_json_delta", "partial_json") if block is use else ("text_delta", "text")
    text = json.dumps(use["input"]) if block is use else block["text"]
    return streamed(
        [
            {"type": "message_start", "message": body | {"content": []}},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": block | ({"input": {}} if block is use else {"text": ""}),
            },
            *(
                {"type": "content_block_delta", "index": 0, "delta": {"type": kind, name: part}}
                for part in (text[:4], text[4:])
            ),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_client_with_a_tool_and_our_token_as_its_key(serve, server, experience, stream):
    experience.insights.add(LESSON)
    url = serve("--base-url", server.url, EXPEL_TOKEN="our-long-token", OPENAI_API_KEY="the-servers-key")
    server.script, messages = messaging, [{"role": "user", "content": "How many lamps?"}]
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    fields = {"model": "m", "max_tokens": 9, "system": system, "tools": [{"name": "stock", "input_schema": {}}]}
    with anthropic.Anthropic(base_url=url, api_key="our-long-token", max_retries=0) as client:
        for _ in range(2):
            if stream:
                with client.messages.stream(messages=messages, **fields) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(messages=messages, **fields)
            result = {"type": "tool_result", "tool_use_id": "t1", "content": "12"}
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    assert server.requests[1]["system"] == [
        *system,
        {"type": "text", "text": f"Lessons from earlier tasks:\n1. {LESSON}"},
    ]
    assert (server.paths[1], "our-long-token" in str(server.headers[1])) == ("/v1/messages", False)
    assert "the-servers-key" in str(server.headers[1])
    [stored] = experience.trajectories
    assert (
        stored.transcript()
        == 'Task: How many lamps?\nAction: stock[{"item": "lamps"}]\nObservation: 12\nAnswer: Twelve.'
    )


@pytest.mark.slow
@pytest.mark.parametrize("path", ["responses", "messages"])
def test_a_stream_that_ends_in_an_error_is_passed_on_and_not_recorded(url, server, experience, path):
    server.script = lambda request: streamed(
        [{"type": "error", "error": {"message": "Overloaded"}}, {"type": "message_stop"}]
    )
    body = {"input": "Hi", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    assert "Overloaded" in httpx2.post(f"{url}/v1/{path}", json=body).text
    assert list(experience.trajectories) == []


@pytest.mark.slow
def test_our_token_in_x_api_key_gives_way_to_the_servers_key(serve, server):
    url = serve("--base-url", server.url, EXPEL_TOKEN="our-long-token", OPENAI_API_KEY="the-servers-key")
    server.script, body = messaging, {"messages": [{"role": "user", "content": "How many lamps?"}]}
    assert httpx2.post(f"{url}/v1/messages", json=body, headers={"x-api-key": "our-long-token"}).is_success
    assert server.headers[0]["x-api-key"] == "the-servers-key"
