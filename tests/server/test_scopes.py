"""One tenant's experience never reaches another, by any way in."""

import asyncio
import json
import time
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from support.loopback import text_of

from expel import Experience, InputError
from expel.server.mcp import mcp_server

QUESTION = "What is my delivery address?"
ADDRESSES = {"acme": "1 Anvil Road", "Müller & Söhne": "2 Mill Lane"}


@pytest.fixture
def tenants(experience):
    for name, address in ADDRESSES.items():
        experience.scoped(name).record(QUESTION, address, success=True)
        experience.scoped(name).insights.add(f"Deliveries go to {address}.")
    return experience


def seen_in(text):
    return [name for name, address in ADDRESSES.items() if address in str(text)]


def header(name):
    return {"X-Expel-Scope": name.encode()}


@pytest.mark.parametrize("name", ADDRESSES)
def test_python_the_commands_mcp_and_exports(tenants, cli, server, name):
    own = ["--store", "store", "--scope", name]
    cli("export", "all.jsonl", *own), cli("trajectories", "export", "log.jsonl", *own), cli("release", "v1", *own)
    cli("run", QUESTION, "--model", "m", *own)

    async def over_mcp():
        async with Client(mcp_server(tenants.scoped(name))) as client:
            return await client.call_tool("recall", {"task": QUESTION})

    outputs = [tenants.scoped(name).recall(QUESTION), cli("recall", QUESTION, *own), cli("insights", "list", *own)]
    outputs += [Path(file).read_bytes() for file in ("all.jsonl", "log.jsonl", "v1")]
    for output in (*outputs, server.requests, asyncio.run(over_mcp())):
        assert seen_in(output) == [name]
    assert seen_in(tenants.recall(QUESTION)) == []
    assert "2 scopes" in cli("export", "root.jsonl", "--store", "store")


def test_a_backup_holds_the_scopes_and_keeps_them_apart(tenants, cli):
    cli("export", "all.jsonl", "--store", "store")
    assert "2 scopes" in cli("import", "all.jsonl", "--store", "copy")
    with Experience("copy") as copy:
        assert seen_in(copy.recall(QUESTION)) == []
        assert [seen_in(copy.scoped(name).recall(QUESTION)) for name in ADDRESSES] == [[name] for name in ADDRESSES]
    assert "cannot become a scope" in cli("import", "all.jsonl", "--store", "other", "--scope", "one", status=2)

    text = Path("all.jsonl").read_text()
    Path("short.jsonl").write_text(text[: text.rindex('{"expel_store"')])
    assert "cut short" in cli("import", "short.jsonl", "--store", "other", status=2)
    assert not Path("other").exists()


@pytest.mark.slow
def test_the_api_the_proxy_and_the_pages(tenants, serve, server):
    url, body = (
        serve("--base-url", server.url, "--require-scope"),
        {"messages": [{"role": "user", "content": QUESTION}]},
    )
    for name in ADDRESSES:
        reply = httpx2.post(f"{url}/v1/chat/completions", json=body, headers=header(name))
        recalled = httpx2.post(f"{url}/api/recall", json={"task": QUESTION}, headers=header(name))
        page = httpx2.get(url, headers=header(name)).text
        assert [seen_in(one) for one in (server.requests[-1], recalled.text, page)] == [[name]] * 3
        assert "x-expel-scope" not in server.headers[-1]
    assert "acme" not in page
    verdict = {"trajectory": reply.headers["x-expel-trajectory"], "success": True}
    assert httpx2.post(f"{url}/api/feedback", json=verdict, headers=header("acme")).status_code == 404
    for path, headers in (("v1/chat/completions", {}), ("api/recall", {}), ("v1/chat/completions", header(""))):
        assert httpx2.post(f"{url}/{path}", json=body, headers=headers).status_code == 400
    other = tenants.scoped("acme").folder.name
    assert httpx2.get(f"{url}/s/{other}/", headers=header(name)).status_code == 403
    assert seen_in(httpx2.get(f"{url}/s/{other}/").text) == ["acme"]
    assert len(server.requests) == 2


@pytest.mark.slow
def test_a_server_of_one_scope_refuses_another(tenants, serve):
    url = serve("--scope", "acme")
    assert seen_in(httpx2.get(f"{url}/api/insights").text) == ["acme"]
    assert httpx2.get(f"{url}/api/insights", headers=header("Müller & Söhne")).status_code == 403


def test_a_name_is_data_and_reading_creates_no_scope(experience):
    names = ["../../outside", "/etc", "A", "a", "con", "x" * 400, "."]
    for name in names:
        assert str(experience.scoped(name).recall(QUESTION)) == ""
        assert experience.scoped(name).status().tasks == 0
    assert experience.scopes() == []
    for name in names:
        experience.scoped(name).insights.add(f"This is number {names.index(name)}.")
    assert (experience.scopes(), [path.name for path in Path().iterdir()]) == (sorted(names), ["store"])
    for name in ("", " ", None):
        with pytest.raises(InputError, match="scope cannot be"):
            experience.scoped(name)


@pytest.mark.slow
def test_scopes_are_listed_exported_and_deleted_also_under_a_running_server(tenants, cli, serve):
    url = serve()
    assert seen_in(httpx2.get(f"{url}/api/insights", headers=header("acme")).text) == ["acme"]
    assert [row["name"] for row in cli("scopes", "list", "--store", "store", "--json")] == sorted(ADDRESSES)
    cli("scopes", "export", "acme", "acme.jsonl", "--store", "store")
    cli("scopes", "delete", "acme", "--store", "store")
    assert httpx2.get(f"{url}/api/insights", headers=header("acme")).json() == []
    assert not any(b"Anvil" in file.read_bytes() for file in Path("store").rglob("*") if file.is_file())
    assert "no scope 'acme'" in cli("scopes", "delete", "acme", "--store", "store", status=2)
    assert "no scope 'acme'" in cli("status", "--store", "store", "--scope", "acme", status=2)
    cli("import", "acme.jsonl", "--store", "store", "--scope", "back")
    assert seen_in(tenants.scoped("back").recall(QUESTION)) == ["acme"]


@pytest.mark.slow
def test_only_the_scopes_used_last_stay_open(experience):
    first = experience.scoped("0")
    for number in range(70):
        experience.scoped(str(number)).insights.add(f"This is number {number}.")
    assert len(list(Path("store").glob("scopes/*/expel.db-wal"))) == 64
    assert [insight.text for insight in first.insights] == ["This is number 0."]


@pytest.mark.slow
def test_each_scope_learns_from_its_own_verdicts_under_one_budget(server):
    server.script = lambda request: f"ADD: Deliveries go to {ADDRESSES[seen_in(text_of(request))[0]]} by default."
    with Experience("store", model="m", base_url=server.url, max_calls=2) as experience:
        experience.learn_in_background(1)
        for name, address in (*ADDRESSES.items(), ("late", "3 Slow Street")):
            (tenant := experience.scoped(name)).record(QUESTION, address, success=True)
            deadline = time.monotonic() + 30
            while not (len(tenant.insights) or tenant.status().problems) and time.monotonic() < deadline:
                time.sleep(0.05)
        assert [seen_in(list(experience.scoped(name).insights)) for name in ADDRESSES] == [[n] for n in ADDRESSES]
        assert "--max-calls" in tenant.status().problems[-1].message
        assert [len(seen_in(json.dumps(request))) for request in server.requests] == [1, 1]
        assert experience.status().spending == {}
