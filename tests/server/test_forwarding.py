"""Routes that the proxy does not guide reach the provider as they were sent, and come back as they were answered."""

import asyncio
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx2
import openai
import pytest
from support.scripted import LESSON

from expel.io import limits

pytestmark = pytest.mark.slow

TEXT = [{"type": "output_text", "text": "Nine.", "annotations": []}]
ANSWER = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": TEXT}
ANYTHING = {"id": "x1", "object": "response", "model": "m", "output": [ANSWER], "data": [], "has_more": False}


class Anything(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        boundary = self.headers.get("content-type", "").partition("boundary=")[2].encode()
        self.server.seen.append((self.command, self.path, body.replace(boundary, b"") if boundary else body))
        self.send_response(418 if "teapot" in self.path else 200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(ANYTHING).encode() * (self.command != "HEAD"))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Anything) as upstream:
        upstream.url, upstream.seen = f"http://127.0.0.1:{upstream.server_port}", []
        threading.Thread(target=upstream.serve_forever, args=(0.01,), daemon=True).start()
        yield upstream
        upstream.shutdown()


@pytest.fixture
def url(serve, upstream, experience):
    experience.insights.add(LESSON)
    return serve("--base-url", f"{upstream.url}/v1")


def with_openai(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0) as client:
        client.responses.retrieve("resp_1", include=["reasoning.encrypted_content"])
        client.responses.cancel("resp_1")
        client.responses.delete("resp_1")
        client.responses.compact(model="m", input="Hi")
        client.responses.input_tokens.count(model="m", input="Hi")
        client.responses.input_items.list("resp_1", limit=2)
        client.conversations.items.create("conv_1", items=[{"role": "user", "content": "Hi"}])
        client.conversations.items.delete("item_1", conversation_id="conv_1")
        client.chat.completions.list()
        client.models.retrieve("acme/m:1.5 é")
        client.moderations.create(input="Hi")
        client.files.create(file=("a.bin", bytes(range(256))), purpose="batch")
        return client.files.content("file_1").content


def with_anthropic(url):
    with anthropic.Anthropic(base_url=url, api_key="key", max_retries=0) as client:
        client.messages.count_tokens(model="m", messages=[{"role": "user", "content": "Hi"}])
        client.messages.batches.cancel("batch_1")
        client.beta.files.upload(file=("a.bin", bytes(range(256))))
        client.beta.files.delete("file_1")
        return client.models.list(limit=3).data


def with_any_method(url):
    methods = ("GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS", "POST")
    replies = [httpx2.request(method, f"{url}/v1/teapot/?a=%20&a=b", content=b"\xff{") for method in methods]
    return [(reply.status_code, reply.content) for reply in replies]


def with_a_large_file(url):
    return httpx2.post(f"{url}/v1/files", content=b"x" * (limits.REQUEST_BYTES + 1), timeout=60).status_code


@pytest.mark.parametrize("use", [with_openai, with_anthropic, with_any_method, with_a_large_file])
def test_the_provider_cannot_tell_that_there_is_a_proxy(url, upstream, experience, use):
    direct = use(upstream.url), upstream.seen.copy()
    upstream.seen.clear()
    assert (use(url), upstream.seen) == direct
    assert list(experience.trajectories) == []


def test_the_agents_sdk_keeps_its_session_with_the_provider(url, upstream, monkeypatch):
    from agents import Agent, OpenAIConversationsSession, RunConfig, Runner
    from agents.models.openai_provider import OpenAIProvider

    async def ask():
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="key") as client:
            config = RunConfig(model_provider=OpenAIProvider(openai_client=client), tracing_disabled=True)
            session = OpenAIConversationsSession(openai_client=client)
            return await Runner.run(Agent("Clerk"), "How many?", run_config=config, session=session)

    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")  # Its traces would go to OpenAI.
    assert asyncio.run(ask()).final_output == "Nine."
    assert [path for _, path, body in upstream.seen if LESSON.encode() in body] == ["/v1/responses"]
    assert ("POST", "/v1/conversations/x1/items") in [seen[:2] for seen in upstream.seen]


def status_of(url, path, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", path, headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_no_path_leaves_the_upstreams_base(url, upstream):
    paths = ("/v1/../admin", "/v1/files/%2e%2e/%2E%2E/admin", "/v1/..%2fadmin", "/v1/..%5cadmin", "/v2/models")
    assert ({status_of(url, path) for path in paths}, upstream.seen) == ({404}, [])


def test_a_forwarded_route_needs_the_token_too(serve, upstream):
    url = serve("--base-url", upstream.url, EXPEL_TOKEN="our-long-token")
    assert (status_of(url, "/v1/files"), upstream.seen) == (401, [])


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/realtime?model=m"])
def test_a_websocket_is_refused_with_426(url, upstream, path):
    handshake = {"Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==", "Sec-WebSocket-Version": "13"}
    assert (status_of(url, path, Connection="Upgrade", Upgrade="WebSocket", **handshake), upstream.seen) == (426, [])
