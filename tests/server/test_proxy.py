"""The proxy and the HTTP API of a real `expel serve`, through the real OpenAI client."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import openai
import pytest
from support.loopback import Raw, calling, completion, error, text_of
from support.scripted import LESSON

from expel.io import limits

KEY = "callers-own-key"
HELLO = [{"role": "user", "content": "Where do lamps go?"}]


@pytest.fixture
def url(serve, server, experience):
    experience.insights.add(LESSON)
    return serve("--base-url", server.url)


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:
        yield client


def say(client, messages, **fields):
    """The trajectory's id, and the messages with the reply."""
    response = client.chat.completions.with_raw_response.create(model="m", messages=messages, **fields)
    return response.headers.get("x-expel-trajectory"), [*messages, response.parse().choices[0].message]


def event(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return f"data: {json.dumps({'id': 'c', 'choices': [choice]}, ensure_ascii=False)}\r\n\r\n".encode()


@pytest.mark.slow
def test_a_conversation_is_one_trajectory_with_one_guidance(client, url, server, experience):
    server.play(calling(("find", {"good": "lamps"})), "north")
    first, messages = say(client, [{"role": "system", "content": "Be brief."}, *HELLO])
    experience.insights.edit("i1", "Changed meanwhile.")
    experience.record("Where do lamps go now?", "east", success=True)
    second, messages = say(client, [*messages, {"role": "tool", "tool_call_id": "call0", "content": "Aisle 4"}])
    systems = [request["messages"][0]["content"] for request in server.requests]
    assert (first, systems) == (second, [f"Be brief.\n\nLessons from earlier tasks:\n1. {LESSON}"] * 2)

    stored = experience.trajectories.get(first)
    assert [(step.action, step.observation) for step in stored.steps] == [('find[{"good": "lamps"}]', "Aisle 4")]
    assert (stored.answer, stored.success, stored.given.insights) == ("north", None, ("i1",))
    verdict = {"trajectory": first, "success": False, "feedback": "Wrong depot"}
    assert httpx2.post(f"{url}/api/feedback", json=verdict).json()["success"] is False

    third, _ = say(client, [*messages, {"role": "user", "content": "Sure?"}])
    assert (third != first, experience.trajectories.get(first).steps) == (True, stored.steps)
    assert server.requests[-1]["messages"][0]["content"] == systems[0]
    say(client, HELLO)
    assert "Changed meanwhile." in server.requests[-1]["messages"][0]["content"]


@pytest.mark.slow
def test_conversations_that_open_alike_stay_apart(client, server, experience):
    server.script = lambda request: f"Heard {request['messages'][-1]['content']}"

    def converse(number):
        first, messages = say(client, HELLO)
        second, _ = say(client, [*messages, {"role": "user", "content": f"number {number}"}])
        return first, second

    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(converse, range(6)))
    assert {first for first, _ in ids} == {second for _, second in ids} == {t.id for t in experience.trajectories}
    assert [experience.trajectories.get(second).answer for _, second in ids] == [f"Heard number {n}" for n in range(6)]


@pytest.mark.slow
def test_fields_headers_and_errors_pass_untouched_and_no_key_is_stored(client, server, experience):
    reply = completion(f"Your key is {KEY[:3]}", novel={"a": [1.5, None]})
    reply.headers = {"X-Request-Id": "r7"}
    refusal = error(429, "Slow down.", {"Retry-After": "7"}, code="rate_limit")
    server.play(reply, refusal, "Fine.")
    extra = {"extra_body": {"top_z": {"deep": [1]}}, "extra_headers": {"OpenAI-Project": "p1"}}
    response = client.chat.completions.with_raw_response.create(model="m", messages=HELLO, **extra)
    assert (response.http_response.json(), response.headers["x-request-id"]) == (reply.body, "r7")
    assert {**server.requests[0], "messages": 0} == {"model": "m", "messages": 0, "top_z": {"deep": [1]}}
    assert (server.headers[0]["Authorization"], server.headers[0]["OpenAI-Project"]) == (f"Bearer {KEY}", "p1")

    more = [*HELLO, response.parse().choices[0].message, {"role": "user", "content": "More."}]
    with pytest.raises(openai.RateLimitError) as raised:
        say(client, more)
    assert (raised.value.response.json(), raised.value.response.headers["retry-after"]) == (refusal.body, "7")
    assert say(client, more)[0] == response.headers["x-expel-trajectory"], "The retry is still the same turn."
    assert not any(KEY.encode() in path.read_bytes() for path in Path("store").rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_stream_is_relayed_as_it_comes_and_recorded_whole(client, server, experience):
    seen = threading.Event()
    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"good"'}}
    rest = event({"content": "看"}) + event({"tool_calls": [call]})
    rest += event({"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]}) + event({}, "tool_calls")

    def pieces():
        yield event({"role": "assistant", "content": "Look "})
        assert seen.wait(20), "The proxy held the first chunk back."
        yield from (rest[start : start + 7] for start in range(0, len(rest), 7))
        yield b": a comment\n\ndata: [DONE]\n\n"

    server.script = lambda request: Raw(pieces())
    stream = client.chat.completions.create(model="m", messages=HELLO, stream=True)
    chunks = [seen.set() or chunk for chunk in stream]
    [step] = experience.trajectories.get(stream.response.headers["x-expel-trajectory"]).steps
    assert (len(chunks), step.thought, step.action) == (5, "Look 看", 'find[{"good": 1}]')


@pytest.mark.slow
@pytest.mark.parametrize("end", [b"", b'data: {"error": {"message": "Overloaded"}}\n\ndata: [DONE]\n\n'])
def test_a_broken_stream_is_no_trajectory(url, server, experience, end):
    sent = event({"content": "Half"}) + end
    server.script = lambda request: Raw(piece for piece in [sent])
    response = httpx2.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": HELLO, "stream": True})
    assert (response.content, experience.status().trajectories) == (sent, 0)


@pytest.mark.slow
def test_a_request_goes_through_when_recall_fails(serve, server, experience):
    experience.record("Solved.", "done", success=True)
    server.script = lambda request: "Fine." if "messages" in request else error(500)
    url = serve("--base-url", server.url, "--embedder", "openai:broken", "--retries", 0)
    trajectory, messages = say(openai.OpenAI(base_url=f"{url}/v1", api_key=KEY), HELLO)
    assert (server.requests[-1]["messages"], messages[-1].content) == (HELLO, "Fine.")
    assert experience.trajectories.get(trajectory).answer == "Fine."


@pytest.mark.slow
def test_it_forwards_to_the_configured_upstream_alone(url, serve, server):
    server.play(Raw("", 307, {"Location": f"{server.url}/elsewhere"}))
    body = {"model": "m", "messages": HELLO, "base_url": f"{server.url}/elsewhere"}
    assert httpx2.post(f"{url}/v1/chat/completions", json=body).status_code == 307
    assert httpx2.post(f"{url}/elsewhere", json=body).status_code == 404
    assert "--base-url" in httpx2.post(f"{serve()}/v1/chat/completions", json=body).json()["error"]["message"]
    assert len(server.requests) == 1
    server.shutdown()
    server.server_close()
    assert httpx2.post(f"{url}/v1/chat/completions", json=body).status_code == 502


@pytest.mark.slow
def test_a_proxy_whose_upstream_is_itself_says_so(serve):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = serve("--port", port, "--base-url", f"http://127.0.0.1:{port}/v1")
    assert "this very server" in httpx2.post(f"{url}/v1/chat/completions", json={"messages": HELLO}).text


@pytest.mark.slow
def test_the_token_never_reaches_the_upstream(serve, server):
    url = serve("--base-url", server.url, EXPEL_TOKEN="open-sesame", OPENAI_API_KEY="servers-key")
    with pytest.raises(openai.AuthenticationError):
        say(openai.OpenAI(base_url=f"{url}/v1", api_key=KEY), HELLO)
    say(openai.OpenAI(base_url=f"{url}/v1", api_key="open-sesame"), HELLO)
    say(openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, default_headers={"X-Expel-Token": "open-sesame"}), HELLO)
    assert [headers["Authorization"] for headers in server.headers] == ["Bearer servers-key", f"Bearer {KEY}"]
    assert "open-sesame" not in "".join(map(str, server.headers))


@pytest.mark.slow
def test_services_share_a_store_through_the_api(url, experience):
    with httpx2.Client(base_url=f"{url}/api", timeout=60) as api:
        record = {"messages": [*HELLO, {"role": "assistant", "content": "north"}], "success": True}
        first, again = (api.post("/trajectories", json=record).json() for _ in range(2))
        assert (first, api.get("/trajectories").json()) == (again, [first])
        assert api.post("/insights", json={"text": "Mine.", "pinned": True}).json()["id"] == "i2"
        recalled = experience.recall("Lamps?").summary() | {"step": ""}
        assert api.post("/recall", json={"task": "Lamps?"}).json() == recalled
        assert api.patch("/insights/i2", json={"text": "New.", "was": "Older."}).status_code == 409
        assert api.patch("/insights/i2", json={"text": "New.", "was": "Mine.", "pinned": False}).json()["count"] == 3
        api.delete("/insights/i1")
        assert [insight["text"] for insight in api.get("/insights").json()] == ["New."]
        assert api.get(f"/trajectories/{first['id']}").json()["attempt"]["answer"] == "north"
        assert api.delete(f"/trajectories/{first['id']}").json()["deleted"] == [first["id"]]
        assert api.get("/status").json()["trajectories"] == 0

        assert api.post("/feedback", json={"trajectory": first["id"], "success": True}).status_code == 404
        for path, body in (
            ("/feedback", {"trajectory": first["id"]}),
            ("/recall", {"task": " "}),
            ("/trajectories", {}),
        ):
            response = api.post(path, json=body)
            assert (response.status_code, bool(response.json()["error"]["message"])) == (400, True)
    assert {"/api/feedback", "/api/recall", "/v1/chat/completions"} <= httpx2.get(f"{url}/openapi.json").json()[
        "paths"
    ].keys()


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/api/trajectories"])
def test_requests_past_the_limits_are_refused(url, server, path):
    def post(content):
        return httpx2.post(url + path, content=content, headers={"Content-Type": "application/json"}, timeout=60)

    for depth in (limits.DEPTH + 1, 100_000):
        assert post(b'{"messages":' + b"[" * depth + b"]" * depth + b"}").status_code == 400
    huge = b" " * (limits.REQUEST_BYTES + 1)
    assert (post(huge).status_code, post(iter([huge])).status_code, server.requests) == (413, 413, [])


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_online_mode_shows_failures_and_survives_a_kill(serve, server, experience, cli):
    options = ("--base-url", server.url, "--model", "m", "--learn-every", 3)
    url = serve(*options)

    def solve(number):
        httpx2.post(f"{url}/api/trajectories", json={"task": f"Errand {number}", "answer": "done", "success": True})

    server.play(error(401))
    for number in range(3):
        solve(number)
    eventually(lambda: experience.status().problems)
    assert "background learning: Stopped: m: The key was refused" in cli("status", "--store", "store")
    serve.process.kill()

    server.play(f"ADD: {LESSON}")
    url = serve(*options)
    eventually(lambda: len(experience.insights) and not experience.status().problems)
    for number in range(3, 6):
        solve(number)
    eventually(lambda: experience.insights.version == 2)
    assert [text_of(request).count("> Task:") for request in server.requests] == [3, 3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("by", ["system", "user", "header"])
def test_two_callers_who_open_alike_keep_their_own_ids(client, by):
    def turn(name, messages, known=""):
        system = [{"role": "system", "content": f"Serve {name}."}] * (by == "system")
        fields = {"user": {"user": name}, "header": {"extra_headers": {"X-Expel-Trajectory": known}}}.get(by, {})
        trajectory, said = say(client, [*system, *messages], **fields)
        return trajectory, [*said[len(system) :], {"role": "user", "content": f"I am {name}."}]

    opened = {name: turn(name, HELLO) for name in ("one", "two")}
    assert [turn(name, messages, first)[0] == first for name, (first, messages) in opened.items()] == [True, True]


@pytest.mark.slow
def test_a_retry_after_a_timeout_is_the_same_turn(client, server, experience):
    first, messages = say(client, HELLO)
    more, release = [*messages, {"role": "user", "content": "More."}], threading.Event()
    server.script = lambda request: release.wait(20) and "Unseen."
    with pytest.raises(openai.APITimeoutError):
        say(client, more, timeout=2)
    time.sleep(0.5)  # The client's own backoff.
    server.play("Seen.")
    second, _ = say(client, more)
    release.set()
    assert (second, [trajectory.answer for trajectory in experience.trajectories]) == (first, ["Seen."])


@pytest.mark.slow
@pytest.mark.parametrize("shared", [False, True])
def test_one_callers_conversation_reaches_another_only_with_approval(serve, server, experience, shared):
    url = serve("--base-url", server.url, *["--share-examples"] * shared)
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:

        def told_to_a_stranger(words):
            say(client, [{"role": "user", "content": words}])
            return text_of(server.requests[-1])

        hers, _ = say(client, [{"role": "user", "content": "I am Ada Quill, and my card is 4111 1111 1111 1111."}])
        client.post(f"{url}/api/feedback", body={"trajectory": hers, "success": True}, cast_to=object)
        assert ("Quill" in told_to_a_stranger("Will it rain?"), experience.status().unapproved) == (shared, not shared)
        server.play("ADD: Greet Ada Quill by her first name.")
        assert experience.extract().held == (not shared)
        experience.trajectories.approve(hers)
        assert "I am Ada Quill, and my card is [CARD]." in told_to_a_stranger("Will it snow?")
