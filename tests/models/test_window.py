import json
import re

import pytest
from support.loopback import Raw, completion, error, text_of
from support.scripted import depot, parcels, role

from expel import Experience

PROSE = "The courier left the crate beside the gate, and nobody signed for it. "
COUNTERS = {
    "characters": lambda text: len(text) // 4,
    "words": lambda text: len(text.split()),
    "dense": lambda text: len(text.encode()) // 2,
}


def counting(script, tokens=COUNTERS["characters"], window=10**9):
    """Drops the oldest turns that do not fit the window, and then the start of what is left."""

    def serve(request):
        system, *turns = request["messages"]
        while turns[1:] and tokens(text_of({"messages": [system, *turns]})) > window:
            del turns[0]
        seen = text_of({"messages": [system, *turns]})
        reply = script(seen if tokens(seen) <= window else seen[-len(seen) * window // tokens(seen) :])
        return completion(reply, usage={"prompt_tokens": min(window, tokens(seen)), "completion_tokens": 5})

    return serve


def reads_on(steps):
    def script(seen):
        if "Where does the parcel" not in seen:
            return "Action: Finish[I have no task]"
        return "Action: page[next]" if seen.count(PROSE + "END") < steps else "Action: Finish[north]"

    return script


def pages(sentences):
    def page(which: str) -> str:
        """Gives a page of the report."""
        return PROSE * sentences + "END"

    return {"tools": [page], "agent": "react", "max_trials": 1, "max_repeats": 9}


@pytest.mark.parametrize("tokens", COUNTERS)
@pytest.mark.parametrize("sentences", [58, 400])
def test_a_task_that_the_server_dropped_is_an_error_and_no_failure(experience, server, tokens, sentences):
    server.script = counting(reads_on(6), COUNTERS[tokens], 4096)
    report = experience.gather(parcels(3), **pages(sentences))
    assert (report.errors, experience.status().trajectories) == (3, 0)
    assert "OLLAMA_CONTEXT_LENGTH" in report.problems[0].message
    server.script = counting(reads_on(6), COUNTERS[tokens])
    assert experience.gather(parcels(3), **pages(sentences)).solved == 3


@pytest.mark.parametrize("text", [PROSE * 235, PROSE * 900, "包裹在门口。" * 3000])
def test_one_long_task_that_was_cut_is_an_error(experience, server, text):
    server.script = counting(lambda seen: "south", window=4096)
    report = experience.gather([{"instruction": f"Answer north. {text}", "expected": "north"}])
    assert (report.errors, experience.status().failures) == (1, 0)


@pytest.mark.parametrize("tokens", ["characters", "dense"])
@pytest.mark.parametrize(
    "unit",
    [
        PROSE,
        "Курьер оставил ящик возле ворот. ",
        "包裹在门口。",
        "พัสดุอยู่ที่ประตู",
        "-" * 70 + "\n",
        "1 2 3 ",
        " " * 40 + "x\n",
    ],
)
def test_a_server_that_reads_everything_is_never_blamed(experience, server, caplog, tokens, unit):
    server.script = counting(lambda seen: "north", COUNTERS[tokens])
    tasks = [{"instruction": f"Task {n}: {unit * (n * 3000 // len(unit))}", "expected": "north"} for n in range(1, 9)]
    report = experience.gather(tasks)
    assert (report.solved, report.calls, "OLLAMA" in caplog.text) == (8, 8, False)
    assert len(server.requests) <= (8 if (unit, tokens) == (PROSE, "characters") else 16)


@pytest.mark.slow
def test_examples_give_way_before_the_server_drops_them_unseen(experience, server):
    server.script = counting(lambda seen: "north", window=4096)
    for number in range(3):
        experience.record(f"Parcel {number}. " + f"Box {number} went to the gate " * 300, "north", success=True)
    assert experience.run("Where does the box go?").answer == "north"
    assert 0 < text_of(server.requests[-1]).count("Parcel ") < 3


@pytest.mark.parametrize(("window", "status"), [(4096, "warning"), (32_768, "ok")])
def test_doctor_probes_the_window(experience, server, window, status):
    server.script = counting(lambda seen: "OK", window=window)
    [finding] = [one for one in experience.doctor().findings if one.check == "actor: context window"]
    assert (finding.status, "4,096" in finding.message) == (status, window == 4096)


def test_the_writers_schema_has_only_keywords_that_claude_takes(experience, server):
    server.script = depot
    experience.learn(parcels(2))
    [*_, schema] = (json.dumps(request["response_format"]) for request in server.requests if role(request) == "writer")
    assert set(re.findall(r'"((?:m[ai][xn]|unique|oneOf|pattern)\w*)":', schema)) == set()


def test_a_refused_schema_is_reported_and_the_others_are_still_sent(experience, server, caplog):
    def picky(request):
        return error(400, "Too odd a schema.") if "west" in json.dumps(request.get("response_format")) else "north"

    server.script = picky
    choices = (["north", "west"], ["north", "west"], ["north", "south"])
    tasks = [task | {"choices": own} for task, own in zip(parcels(3), choices, strict=True)]
    assert experience.gather(tasks, concurrency=1).solved == 3
    assert ["response_format" in request for request in server.requests] == [True, False, False, True]
    assert caplog.text.count("Too odd a schema") == 1


@pytest.mark.parametrize(
    ("refusal", "refuses"),
    [
        (error(500, "input is too large to process. increase the physical batch size"), lambda text: len(text) > 2048),
        (error(400, "Cannot do that."), lambda text: len(text) > 700),
        (error(500, "unsupported value: NaN"), lambda text: "crate" in text[:40]),
    ],
)
def test_a_text_that_the_embedder_refuses_blocks_no_other(server, caplog, refusal, refuses):
    def embeddings(request):
        vectors = [[float(word in text) for word in ("lamps", "books", "crate", "")] for text in request["input"]]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return refusal if any(map(refuses, request["input"])) else Raw({"data": data})

    server.script = embeddings
    long = "A crate: " + " ".join(f"item {number}" for number in range(500))
    with Experience("store", embedder="openai:e", base_url=server.url) as experience:
        for task in (long, "Where do lamps go?", "Where do books go?"):
            experience.record(task, "north", success=True)
        found = [experience.recall(text, k=1).examples for text in ("Some lamps", "Some books", long)]
    assert [one.task.instruction for [one] in found] == ["Where do lamps go?", "Where do books go?", long]
    assert "refused a text" in caplog.text
