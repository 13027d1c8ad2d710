import socket
import threading
from pathlib import Path

import pytest
from support.loopback import TRANSIENT, completion, error
from support.scripted import depot, parcels

from expel import InputError


@pytest.mark.slow
@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_passing_fault_is_retried_and_not_counted(experience, server, fault):
    server.play(TRANSIENT[fault], "fine")
    report = experience.run("Well?")
    assert (report.answer, report.calls, len(server.requests)) == ("fine", 1, 2)


@pytest.mark.slow
def test_a_hang_times_out_and_is_retried(experience, server):
    retried = threading.Event()
    server.script = lambda _: (retried.wait(20) and "late") if len(server.requests) == 1 else "fine"
    assert experience.run("Well?", timeout=1).answer == "fine"
    retried.set()


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(401), "OPENAI_API_KEY"),
        (error(404), "--model"),
        (error(429, code="insufficient_quota"), "balance"),
        (error(429, headers={"Retry-After": "900"}), "900 s"),
    ],
)
def test_a_hopeless_fault_stops_at_once(experience, server, reply, advice):
    server.play(reply)
    report = experience.gather(parcels(5), concurrency=1)
    assert advice in report.stopped
    assert (len(server.requests), experience.status().trajectories, experience.status().pending_tasks) == (1, 0, 5)


def test_a_server_that_is_not_there_stops_the_run(experience):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        report = experience.gather(parcels(5), base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", retries=0)
    assert "Could not connect" in report.stopped


def test_an_outage_stops_the_run_and_is_never_a_failure(experience, server):
    server.play(error(500))
    report = experience.gather(parcels(12), concurrency=1, retries=1)
    assert (report.errors, len(server.requests), experience.status().failures) == (7, 16, 0)
    server.script = depot
    assert experience.gather(parcels(12)).solved == 12


@pytest.mark.parametrize(
    "reply",
    [
        error(400, code="context_length_exceeded"),
        error(400, "This model's maximum context length is 4096 tokens."),
        error(400, type="exceed_context_size_error"),
        error(500, "Context size has been exceeded."),
    ],
)
def test_an_overflow_with_nothing_to_cut_costs_one_task(experience, server, reply):
    server.play(reply, "north")
    report = experience.gather(parcels(2), concurrency=1)
    assert (report.solved, report.errors, len(server.requests)) == (1, 1, 2)
    assert "too long" in report.problems[0].message


def test_nothing_optional_is_sent_by_default(experience, server):
    experience.run("Well?", agent="react")
    assert set(server.requests[0]) == {"model", "messages"}


def test_fields_that_the_server_turns_down_are_left_out(experience, server, caplog):
    def picky(request):
        if "temperature" in request:
            return error(400, "Unsupported value.", param="temperature", code="unsupported_value")
        if "max_tokens" in request:
            return error(422, "Extra field: max_tokens")
        return error(400, "No grammars here.") if "response_format" in request else "North."

    server.script = picky
    report = experience.gather(parcels(2), choices="north,south", temperature=0, reply_tokens=50, concurrency=1)
    assert (report.solved, report.calls, len(server.requests)) == (2, 2, 5)
    assert set(server.requests[-1]) == {"model", "messages", "max_completion_tokens"}
    assert "temperature" in caplog.text


def test_usage_is_priced_and_estimated_where_it_is_missing(experience, server):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
    server.play(completion("a", usage=usage), completion("a", usage=usage), completion("b", usage=None))
    assert experience.run("Well?", price="2/10").usage.cost == pytest.approx(0.003)
    assert 0 < experience.run("Well?", model="gpt-4.1-mini").usage.cost < 0.00056
    estimated = experience.run("Well?").usage
    assert (estimated.prompt_tokens > 10, estimated.cost) == (True, None)


def test_a_silently_cut_prompt_gets_a_warning(experience, caplog):
    experience.run("word " * 4000)
    assert "OLLAMA_CONTEXT_LENGTH" in caplog.text


def test_a_key_that_the_server_echoes_is_not_stored(experience, server):
    server.play(error(400, "Bad request from sk-very-secret"))
    assert "[key]" in str(experience.gather(parcels(1), api_key="sk-very-secret"))
    assert not any(b"very-secret" in path.read_bytes() for path in Path("store").glob("expel.db*"))


def test_the_call_limit_is_exact_and_the_rest_is_resumed(experience, server):
    server.script = depot
    stopped = experience.learn(parcels(10), max_calls=13)
    assert (stopped.gather.calls, len(server.requests), stopped.complete) == (13, 13, False)
    assert experience.status().pending_tasks == 10 - stopped.gather.solved
    stopped = experience.learn(parcels(10), max_calls=20)
    assert (stopped.gather.calls, stopped.extract.calls) == (17, 3)
    assert experience.learn(parcels(10)).complete
    assert len(server.requests) == experience.status().usage.calls == 42


@pytest.mark.parametrize("limit", [{"max_tokens": 300}, {"max_cost": 0.25, "price": "scripted=1000/0"}])
def test_token_and_cost_limits(experience, limit):
    assert experience.gather(parcels(10), concurrency=1, **limit).calls == 3


def test_an_unknown_price_is_never_free(experience):
    with pytest.raises(InputError, match="--price"):
        experience.gather(parcels(1), max_cost=1)


@pytest.mark.parametrize(("command", "total"), [("gather", 6), ("evaluate", 12)])
def test_a_run_of_your_own_agent_counts_as_a_call_and_is_not_repeated(experience, command, total, caplog):
    def agent(task, guidance):
        with Path("runs").open("a") as file:
            file.write(".")
        return "north"

    experience.insights.add("Think of the compass.")
    run = getattr(experience, command)
    assert "Each run of your agent" in run(parcels(6), agent=agent, max_calls=1).stopped
    assert (Path("runs").stat().st_size, "no effect" in caplog.text) == (1, False)
    assert run(parcels(6), agent=agent, max_calls=total - 1).complete
    assert Path("runs").stat().st_size == total


def test_your_own_agent_and_the_reflector_share_the_call_limit(experience, server):
    runs = []
    report = experience.gather(parcels(6), agent=lambda task, guidance: runs.append(1) or "south", max_calls=9)
    assert (len(runs) + len(server.requests), report.calls) == (9, len(server.requests))
