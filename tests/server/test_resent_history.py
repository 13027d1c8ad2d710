"""What a provider has seen of a conversation reaches it again unchanged, whatever happened in between."""

import json
from itertools import pairwise
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from support.loopback import error
from support.providers import APIS, Caller, Provider, prompt_of
from support.scripted import LESSON

pytestmark = pytest.mark.slow

GREETING = "Hi there!"
LAMPS = "How many brass lamps are left in the warehouse?"
REFUND = "I want a refund for my broken bicycle, please: the bicycle came bent, and I want the refund today."
SOLVED = {"Hi there, hello!": "Welcome", "How many brass lamps are left?": "Zebrawood", "Refund my bicycle.": "Quokka"}


@pytest.fixture
def provider(server, experience):
    experience.insights.add(LESSON)
    for task, answer in SOLVED.items():
        experience.record(task, answer, success=True)
    return Provider(server)


@pytest.fixture
def start(serve, server, provider):
    return lambda *options, **more: serve("--base-url", server.url, *options or ("-k", 1), **more)


def only_grows(requests):
    return all(later[: len(earlier)] == earlier for earlier, later in pairwise(map(prompt_of, requests)))


def where(word, request):
    """The numbers of the messages that hold it, counting the system prompt as 0."""
    prompt = [part for part in prompt_of(request) if part]
    return [number for number, part in enumerate(prompt) if word in json.dumps(part)]


def example(experience, answer):
    return next(one.id for one in experience.trajectories if one.answer == answer)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_through_a_restart_and_a_changed_list(start, serve, server, provider, experience, api, stream):
    caller = Caller(api, start(), stream).say(GREETING).say(f"{LAMPS} Have a look.")
    experience.insights.edit("i1", "Changed meanwhile.")
    experience.record(LAMPS, "Newer", success=True)
    serve.process.kill()
    caller.url = start("-k", 2, "--insight-tokens", 1)
    caller.say([{"type": "input_text" if api == "responses" else "text", "text": REFUND}]).say("Thanks.")

    assert (only_grows(server.requests), provider.refusals, len(server.requests)) == (True, 0, 5)
    found = [where(word, server.requests[-1]) for word in (LESSON, "Welcome", "Zebrawood", "Quokka", "Newer")]
    assert found == [[0], [0], [3], [7], []]
    [stored] = experience.trajectories.select(waiting=True)
    assert (len(stored.given.examples), "Zebrawood" in stored.model_dump_json()) == (3, False)


@pytest.mark.parametrize("api", APIS)
def test_retries_regenerated_turns_and_branches(start, server, provider, experience, api):
    def sent_after_a_failure(caller, said):
        provider.faults.append(error(529))
        with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
            caller.say(said)
        experience.insights.add(f"A lesson that came before {said}")
        caller.say(said)
        return server.requests[-2:]

    caller = Caller(api, start())
    for said in (GREETING, LAMPS):
        failed, retried = sent_after_a_failure(caller, said)
        assert failed == retried
    assert len(experience.trajectories.select(waiting=True)) == 1
    caller.say("Thanks.")

    caller.branch(2).say(LAMPS)
    assert server.requests[-1] == retried
    caller.branch(2).say(REFUND).say("Thanks.")
    assert only_grows([server.requests[0], *server.requests[-2:]])
    assert (where("Quokka", server.requests[-1]), where("Zebrawood", server.requests[-1])) == ([3], [])
    caller.say("Bye.")
    assert (only_grows([retried, server.requests[-1]]), provider.refusals) == (True, 0)


@pytest.mark.parametrize("api", ["responses", "messages"])
@pytest.mark.parametrize("stream", [False, True])
def test_conversations_in_the_same_words_keep_their_own_guidance(start, server, provider, experience, api, stream):
    url = start()
    first = Caller(api, url, stream).say(GREETING)
    experience.insights.edit("i1", "Changed meanwhile.")
    second = Caller(api, url, stream).say(GREETING)
    for said in (LAMPS, "Thanks."):
        first.say(said)
        second.say(said)
    assert [LESSON in json.dumps(request) for request in server.requests] == [True, False] * 3
    assert provider.refusals == 0


def test_a_client_goes_on_from_a_stream_that_broke_off(start, server, provider, experience):
    provider.faults += ["break off"] * 2
    caller = Caller("messages", start(), stream=True).say(GREETING)
    experience.insights.edit("i1", "Changed meanwhile.")
    caller.say(LAMPS).say("Thanks.")
    assert (only_grows(server.requests), provider.refusals, where("Zebrawood", server.requests[-1])) == (True, 0, [3])


def test_a_recall_that_fails_later_costs_no_earlier_guidance(start, serve, server, provider):
    caller = Caller("messages", start()).say(GREETING)
    caller.url = start("--embedder", "openai:another")
    caller.say(LAMPS)
    caller.url = start()
    caller.say(LAMPS)
    assert (only_grows(server.requests), where("Zebrawood", server.requests[-1])) == (True, [5])


def test_a_message_that_cannot_be_read_costs_none_either(start, server, provider):
    caller = Caller("chat", start()).say(GREETING)
    caller.messages.append({"role": "narrator", "content": "Later that day."})
    caller.say(LAMPS)
    assert (only_grows(server.requests), where("Zebrawood", server.requests[-1])) == (True, [4])


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("store", ["", "elsewhere"])
def test_from_a_release_that_is_restarted_and_replaced(start, server, provider, experience, api, store):
    experience.release("live.expel", k=1)
    caller = Caller(api, start("--release", "live.expel", store=store)).say(GREETING).say(f"{LAMPS} Have a look.")
    caller.url = start("--release", "live.expel", store=store)
    caller.say("Thanks.")
    experience.insights.edit("i1", "Changed meanwhile.")
    experience.release("next.expel", k=1)
    Path("next.expel").replace("live.expel")
    caller.say(REFUND)
    assert (only_grows(server.requests), provider.refusals, where("Zebrawood", server.requests[-1])) == (True, 0, [3])
    assert {path.name for path in Path().iterdir()} == {"store", "live.expel", store} - {""}


@pytest.mark.parametrize("options", [(), ("--release", "live.expel")])
def test_instructions_stay_where_the_provider_keeps_the_history(start, server, provider, experience, options):
    experience.release("live.expel", k=1)
    previous = {}
    for said in (GREETING, LAMPS, "Thanks."):
        url = start(*options, store="" if options else "store")
        reply = httpx2.post(f"{url}/v1/responses", json={"input": said, **previous}, timeout=60)
        previous = {"previous_response_id": reply.json()["id"]}
    [instructions] = {request["instructions"] for request in server.requests}
    assert (LESSON in instructions, "Welcome" in json.dumps(server.requests[0])) == (True, True)
    assert ["Zebrawood" in request["input"] for request in server.requests] == [False, True, False]


def test_a_branch_of_a_kept_history_holds_only_its_own_turns(start, server, provider, experience):
    url = start()
    for said, previous in ((GREETING, None), (LAMPS, "resp1"), (LAMPS, "resp1"), (REFUND, "resp1")):
        reply = httpx2.post(f"{url}/v1/responses", json={"input": said, "previous_response_id": previous}, timeout=60)
    assert server.requests[1] == server.requests[2]
    assert experience.trajectories.get(reply.headers["x-expel-trajectory"]).task.instruction == f"{GREETING}\n{REFUND}"


@pytest.mark.parametrize("withdraw", ["delete", "exclude"])
def test_a_withdrawn_example_leaves_a_running_conversation(start, server, provider, experience, withdraw):
    experience.insights.add("A lesson that is long enough to be stored only once, however many conversations get it.")
    caller = Caller("messages", start()).say(GREETING).say(LAMPS)
    getattr(experience.trajectories, withdraw)(example(experience, "Zebrawood"))
    if withdraw == "delete":
        assert not any(b"Zebrawood" in path.read_bytes() for path in Path("store").rglob("*") if path.is_file())
    caller.say("Thanks.")
    assert ("Zebrawood" in json.dumps(server.requests[2:]), provider.refusals) == (False, 1)
    assert only_grows([server.requests[0], server.requests[-1]])


def test_a_deleted_conversation_goes_on_unchanged_and_is_not_recorded_again(start, server, provider, experience):
    caller = Caller("messages", start()).say("My name is Wanda Okonkwo.")
    experience.trajectories.delete(example(experience, "Noted."))
    caller.say(LAMPS).say("Thanks.")
    assert (only_grows(server.requests), provider.refusals) == (True, 0)
    assert not any(b"Okonkwo" in path.read_bytes() for path in Path("store").rglob("*") if path.is_file())


def test_tokens_are_counted_and_a_clients_own_choice_stands(start, provider):
    caller = Caller("messages", start()).say(GREETING)
    messages = [*caller.messages, {"role": "user", "content": LAMPS}]
    strict = {"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}}
    with anthropic.Anthropic(base_url=caller.url, api_key="key", max_retries=0) as client:
        assert client.messages.count_tokens(model="m", system="Be brief.", messages=messages).input_tokens == 7
        with pytest.raises(anthropic.BadRequestError, match="different conversation"):
            client.messages.create(model="m", max_tokens=9, system="Changed.", messages=messages, extra_body=strict)


def test_a_long_conversation_gets_a_limited_number_of_examples(start, server, provider, experience):
    topics = ["volcanoes", "saxophones", "penguins", "mortgages", "lasagne", "telescopes", "chess", "vaccines"]
    for topic in topics:
        experience.record(f"Tell me about {topic}.", "Gladly", success=True)
    caller = Caller("chat", start())
    for number, topic in enumerate(topics, 1):
        caller.say(f"Now {topic}. " * number * 2)
    assert json.dumps(server.requests[-1]).count("> Task:") == 4


def test_a_first_turn_is_regenerated_by_its_id_and_is_otherwise_a_new_conversation(start, server, experience):
    url, body = f"{start()}/v1/responses", {"input": GREETING}
    first = httpx2.post(url, json=body, timeout=60).headers["x-expel-trajectory"]
    experience.insights.edit("i1", "Changed meanwhile.")
    for known in (first, ""):
        httpx2.post(url, json=body, headers={"x-expel-trajectory": known}, timeout=60)
    assert [request == server.requests[0] for request in server.requests] == [True, True, False]


@pytest.mark.parametrize("habit", ["prefills", "pauses", "rewords", "searches", "reminds", "refers"])
def test_a_client_that_does_not_repeat_replies_plainly(start, server, provider, experience, habit):
    def said(role, content):
        return {"role": role, "content": content}

    search = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "Found."},
        {"type": "text", "text": "Noted."},
    ]
    reply = {
        "prefills": [said("assistant", "Well: Noted.")],
        "rewords": [said("assistant", "noted")],
        "searches": [said("assistant", search)],
        "refers": [{"type": "item_reference", "id": "m1"}],
    }.get(habit, [said("assistant", "Noted.")])
    going_on = {"pauses": reply, "reminds": [*reply, said("user", "<system-reminder>Go on.</system-reminder>")]}
    url, messages, sent = start(), [], []

    def send(*more):
        path, field = ("responses", "input") if habit == "refers" else ("messages", "messages")
        httpx2.post(f"{url}/v1/{path}", json={field: [*messages, *more]}, timeout=60).raise_for_status()
        sent.append(server.requests[-1] | {field: server.requests[-1][field][: len(messages)]})

    for words in (GREETING, LAMPS, "Thanks."):
        messages.append(said("user", words))
        send(*[said("assistant", "Well:")] * (habit == "prefills"))
        experience.insights.add(f"A lesson that came after {words}")
        if habit in going_on:
            messages += going_on[habit]
            send()
        messages += reply
    assert (only_grows(sent), len(where("Zebrawood", sent[-1]))) == (True, 1)
    assert len(experience.trajectories.select(waiting=True)) == 1
