"""The rule for what may be served also holds for a scope's release, for skills, and after an export."""

import asyncio

import httpx2
import pytest
from mcp import Client

from expel import Experience
from expel.core.skills import Skill
from expel.server.mcp import mcp_server

ASKED, ANSWER = "Who takes refunds for Ada Quill?", "The night desk."


def over_mcp(experience, tool, **arguments):
    async def called():
        async with Client(mcp_server(experience)) as client:
            return str(await client.call_tool(tool, arguments))

    return asyncio.run(called())


def test_a_scope_corrects_an_example_of_its_release_for_itself_alone(experience):
    experience.record(ASKED, ANSWER, success=True)
    experience.release("shared.release")
    with Experience("tenants", release="shared.release") as tenants:
        acme = tenants.scoped("acme")
        acme.record(ASKED, "Nobody.", success=False)
        assert ANSWER in str(acme.recall(ASKED))
        acme.record(ASKED, ANSWER, success=False)
        assert ANSWER not in str(acme.recall(ASKED))
        assert ANSWER in str(tenants.scoped("globex").recall(ASKED))
        assert tenants.scopes() == ["acme"]
        acme.record(ASKED, ANSWER, success=True)
        assert ANSWER in str(acme.recall(ASKED))


@pytest.mark.slow
def test_an_example_of_the_release_leaves_a_running_conversation_once_the_scope_corrects_it(experience, serve, server):
    experience.record(ASKED, ANSWER, success=True)
    experience.release("shared.release")
    url = serve("--base-url", server.url, "--release", "shared.release")
    messages = []

    def told(words):
        messages.append({"role": "user", "content": words})
        body = {"model": "m", "messages": messages}
        reply = httpx2.post(f"{url}/v1/chat/completions", json=body, headers={"X-Expel-Scope": "acme"})
        messages.append(reply.json()["choices"][0]["message"])
        return str(server.requests[-1])

    assert ANSWER in told("Who takes refunds?")
    experience.scoped("acme").record(ASKED, ANSWER, success=False)
    assert ANSWER not in told("Are you sure?")


@pytest.mark.parametrize("verb", ["exclude", "delete"])
def test_a_skill_is_retired_with_the_last_of_its_sources(experience, verb):
    sources = [experience.record(task, ANSWER, success=True).id for task in (ASKED, "Who takes parcels?")]
    skill = Skill(name="refunds", kind="instructions", description="Pay Ada back.", body="Ask.", trajectories=sources)
    experience._store.skills.save(skill)

    def offered():
        released = experience.release("new.release", replace=True)
        return [
            bool(released.skills),
            bool(experience.recall(ASKED).skills),
            "Ada" in over_mcp(experience, "list_skills"),
        ]

    getattr(experience.trajectories, verb)(sources[0])
    assert offered() == [True] * 3
    getattr(experience.trajectories, verb)(sources[1])
    assert offered() == [False] * 3
    experience.skills.restore("refunds")
    assert offered() == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["exclude", "delete"])
def test_what_was_withdrawn_stays_out_of_a_backup_by_every_way_in(experience, cli, serve, jsonl, verb):
    cli("trajectories", verb, experience.record(ASKED, ANSWER, success=True).id, "--store", "store")
    cli("export", "backup.jsonl", "--store", "store"), cli("import", "backup.jsonl", "--store", "copy")
    url, record = serve(store="copy"), {"task": ASKED.upper(), "answer": f"{ANSWER} Or day.", "success": True}
    assert httpx2.post(f"{url}/api/trajectories", json=record).status_code == 200
    cli("trajectories", "import", jsonl("log.jsonl", [record | {"answer": f"{ANSWER} Yes."}]), "--store", "copy")
    with Experience("copy") as copy:
        over_mcp(copy, "record", task=f" {ASKED}", answer=f"{ANSWER} Always.", success=True)
        assert (len(copy.trajectories.select()) >= 3, copy.release("new.release").examples) == (True, 0)
        assert ANSWER not in over_mcp(copy, "recall", task=ASKED)
    assert httpx2.post(f"{url}/api/recall", json={"task": ASKED}).json()["examples"] == []


@pytest.mark.slow
def test_an_exported_log_keeps_what_is_excluded_corrected_or_unapproved(experience, cli, serve, server):
    experience.trajectories.exclude(experience.record(ASKED, ANSWER, success=True).id)
    for success in (True, False):
        experience.record("Who takes parcels?", "billing", success=success)
    body = {"model": "m", "messages": [{"role": "user", "content": "I am Bo Reed."}]}
    reply = httpx2.post(f"{serve('--base-url', server.url)}/v1/chat/completions", json=body)
    experience.feedback(reply.headers["X-Expel-Trajectory"], success=True)
    cli("trajectories", "export", "log.jsonl", "--store", "store")
    cli("trajectories", "import", "log.jsonl", "--store", "copy")
    with Experience("copy") as copy:
        assert (len(copy.trajectories.select()), copy.trajectories.examples()) == (4, [])
        copy.record(ASKED, "The day desk.", success=True)
        assert copy.trajectories.examples() == []
