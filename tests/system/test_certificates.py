"""A server whose certificate a private authority has signed, as every kind of client meets it."""

import asyncio
import ssl
from pathlib import Path

import httpx2
import pytest
import trustme

from expel import Experience
from expel.core.errors import Stop
from expel.environments.web import Site

ADVICE = "set SSL_CERT_FILE"


@pytest.fixture
def url(server):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ours.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return server.url.replace("http", "https")


def test_a_chat_model_trusts_it_only_while_the_variable_names_its_authority(url, server, monkeypatch):
    with Experience("store", model="m", base_url=url, retries=0) as experience:
        with monkeypatch.context() as variables:
            variables.setenv("SSL_CERT_FILE", str(Path("ours.pem").absolute()))
            assert experience.run("Is it safe?").answer == "yes"
        assert ADVICE in experience.run("Is it still safe?").stopped
    assert len(server.requests) == 1


def test_an_embedder_tells_a_refused_certificate_from_a_server_that_is_down(url, server):
    with Experience("store", embedder="openai:small", base_url=url, retries=0) as experience:
        experience.record("Where do lamps go?", "north", success=True)
        with pytest.raises(Stop, match=ADVICE):
            experience.reindex()
        server.shutdown()
        server.server_close()
        with pytest.raises(Stop, match=r"No reply came from 127.0.0.1:\d+. Is it running"):
            experience.reindex()


def test_the_proxy_names_the_cause(url, serve):
    body = {"model": "m", "messages": [{"role": "user", "content": "Is it safe?"}]}
    reply = httpx2.post(f"{serve('--base-url', url)}/v1/chat/completions", json=body)
    assert (reply.status_code, ADVICE in reply.text) == (502, True)


def test_an_environment_stops_without_trying_again(url):
    async def visit():
        site = Site(url, timeout=5, retries=100)
        try:
            await asyncio.wait_for(site.get(), 20)
        finally:
            await site.close()

    with pytest.raises(Stop, match=ADVICE):
        asyncio.run(visit())
