"""What is served is what was measured: every way in gives a task the same guidance."""

import asyncio
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from support.loopback import text_of

from expel import Experience
from expel.server.mcp import mcp_server

TASK = "Where do the maps go?"


@pytest.mark.slow
@pytest.mark.parametrize("recorded", [False, True])
def test_every_way_in_gives_the_guidance_that_eval_measures(server, serve, jsonl, recorded):
    jsonl("examples.jsonl", [{"instruction": "Where do the ropes go?", "expected": "east"}])
    Path("list.md").write_text("- Weigh it first.")
    Path("expel.toml").write_text('examples = "examples.jsonl"\ninsight_file = "list.md"')
    told = []

    def agent(task, guidance):
        told.append(str(guidance))
        return "north"

    async def over_mcp(experience):
        async with Client(mcp_server(experience)) as client:
            return (await client.call_tool("recall", {"task": TASK})).content[0].text

    with Experience("store", agent=agent) as experience:
        experience.insights.add("Not this one.")
        if recorded:
            experience.record("Where do the charts go?", "north", success=True)
        experience.evaluate([{"instruction": TASK, "expected": "north"}], arms="expel")
        experience.run(TASK)
        told += [str(experience.recall(TASK)), asyncio.run(over_mcp(experience))]
    with httpx2.Client(base_url=serve("--base-url", server.url), trust_env=False, timeout=60) as client:
        told.append(client.post("/api/recall", json={"task": TASK}).json()["text"])
        chat = [{"role": "user", "content": TASK}]
        for _ in range(2):
            reply = client.post("/v1/chat/completions", json={"model": "m", "messages": chat}).json()
            chat += [reply["choices"][0]["message"], {"role": "user", "content": "Are you sure?"}]
        page = client.post("/recall", data={"task": TASK}, headers={"Origin": str(client.base_url).rstrip("/")}).text

    assert (len(told), len({*told})) == (5, 1)
    example = "charts" if recorded else "ropes"
    assert all(words in text for words in ("Weigh it first.", example) for text in (told[0], page))
    assert "Not this one." not in told[0]
    assert [told[0] in text_of(request) for request in server.requests] == [True, True]
