"""Logs in, verdicts later, and learning without retries."""

import gzip
import json
from pathlib import Path

import pytest
from anthropic.types import Message, MessageParam
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import TypeAdapter
from support.loopback import calling, text_of
from support.scripted import LESSON

from expel import Experience, InputError, Step
from expel.io import limits
from expel.tasks.log_fields import LogFields
from expel.tasks.logs import read_record
from expel.tasks.traces import Traces


def chat(task, answer="done", **fields):
    return {"messages": [{"role": "user", "content": task}, {"role": "assistant", "content": answer}], **fields}


@pytest.mark.slow
def test_the_published_episodes(conformance, jsonl, cli, server):
    log = jsonl("episodes.jsonl", conformance("hotpotqa_episodes"))
    for imported, duplicates in ((277, 0), (0, 277)):
        report = cli("trajectories", "import", log, "--json")
        assert (report["imported"], report["duplicates"], report["rejected"]) == (imported, duplicates, [])
    server.play("NONE")
    assert cli("extract", "--model", "m", "--json")["calls"] == 35
    assert sum("two attempts at one task" in text_of(request) for request in server.requests) == 28


def test_every_line_is_accounted_for(cli):
    good = json.dumps(chat("Errand.", success=True)).encode()
    lines = {
        b"{broken": "not valid JSON",
        b"[1]": "must be an object",
        b'{"messages": "hello"}': "list of chat messages",
        b'{"messages": [{"role": "user", "content": "Only asked."}]}': "no turn with the role 'assistant'",
        b'{"messages": [{"role": "assistant", "content": "Unasked."}]}': "no task",
        b'{"question": "Why?", "steps": [7]}': "steps must be",
        good.replace(b"true", b'"perhaps"'): "success cannot be",
        good.replace(b"true", b'true, "trial": -1'): "trial must be",
        good.replace(b"Errand", b"\xff"): "not UTF-8",
        b"[" * 5000: "nested too deeply",
        b'"' + b"x" * limits.RECORD_BYTES + b'"': "limit of 16 MB",
    }
    others = [good.replace(b"true", b"true, " + extra) for extra in (b'"task_id": 7', b'"trial": 1')]
    Path("log.jsonl").write_bytes(b"\n".join([good, b"", *lines, good, *others]))
    report = cli("trajectories", "import", "log.jsonl", "--json", status=3)
    assert (report["imported"], report["duplicates"]) == (3, 1)
    assert [rejection["line"] for rejection in report["rejected"]] == list(range(3, 3 + len(lines)))
    for rejection, reason in zip(report["rejected"], lines.values(), strict=True):
        assert reason in rejection["reason"]
    assert "No such file" in cli("trajectories", "import", "missing.jsonl", "--store", "new", status=2)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode("utf-16"),
        lambda rows: json.dumps(rows, indent=2).encode("utf-8-sig"),
        lambda rows: json.dumps(rows).encode(),
        lambda rows: gzip.compress("\n".join(map(json.dumps, rows)).encode()),
    ],
)
def test_a_log_however_it_is_saved(experience, jsonl, save):
    rows = [chat("包裹在哪里\u2028?", success=True), chat("Second.", success=False)]
    experience.trajectories.import_file(jsonl("log.jsonl", rows))
    Path("other").write_bytes(save(rows))
    report = experience.trajectories.import_file("other")
    assert (report.imported, report.duplicates, report.rejected) == (0, 2, ())


KEYS = "messages role content parts type tool_calls function name steps question success trial data text args".split()  # noqa: SIM905
KEYS += ["resourceSpans", "scopeSpans", "spans", "attributes", "gen_ai.input.messages", "gen_ai.output.messages"]
leaves = (
    st.none() | st.booleans() | st.integers() | st.sampled_from(["user", "assistant", "tool", "tool_use", "text", ""])
)
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
)
messages = st.lists(st.fixed_dictionaries({"role": leaves}, optional=dict.fromkeys(KEYS[2:8], values)), max_size=4)


@pytest.mark.slow
@given(values | st.fixed_dictionaries({"messages": messages}, optional={"success": values}))
def test_any_json_is_a_trajectory_or_a_clear_error(record):
    if isinstance(record, dict):
        assert all(isinstance(error, InputError) for error in Traces().survey(1, record))
    try:
        assert read_record(record, LogFields()).trajectory.task.instruction
    except InputError as error:
        reason = str(error)
        assert reason.endswith(".")


def test_our_own_guidance_in_a_log_is_no_new_evidence(experience, jsonl):
    experience.insights.add(LESSON)
    experience.record("Where do maps go?\n\n1. Think.", "north", success=True)
    guidance, task = experience.recall("Lamps?"), "Where do lamps go?\n1. Be quick."
    recalled = [calling(("recall", {})).body["choices"][0]["message"], {"role": "tool", "content": str(guidance)}]
    plain = chat(task, success=True)
    records = [
        {**plain, "messages": [{"role": "system", "content": str(guidance)}, *plain["messages"]]},
        {**plain, "messages": [{"role": "user", "content": str(guidance)}, *plain["messages"]]},
        chat(f"{guidance}\n\n{task}", success=True),
        chat(f"{task}\n\n{guidance}", success=True),
        {**plain, "messages": [plain["messages"][0], *recalled, plain["messages"][1]]},
    ]
    imported = [experience.trajectories.import_file(jsonl("log.jsonl", records)).imported for _ in range(5)]
    assert imported == [2, 0, 0, 0, 0]
    assert experience.trajectories.select(containing="Lessons") == []
    assert {t.task.instruction for t in experience.trajectories.select(containing="lamps")} == {task}
    assert str(experience.recall("Lamps?")).count("Where do maps go?") == 1


def test_anthropics_messages_as_its_own_types_define_them(experience):
    blocks = [
        {"type": "thinking", "thinking": "Two lookups.", "signature": "s"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "a", "name": "stock", "input": {"item": "灯"}},
        {"type": "tool_use", "id": "b", "name": "stock", "input": {"item": "rugs"}},
    ]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "Closed.", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "12"}]},
    ]
    history = [
        {"role": "user", "content": [{"type": "text", "text": "How many?"}, image]},
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": results},
    ]
    schema = TypeAdapter(MessageParam)
    for message in history:
        assert list(schema.validate_python(message)["content"])
    usage = {"input_tokens": 1, "output_tokens": 1}
    last = Message(
        id="m", type="message", role="assistant", model="m", content=[{"type": "text", "text": "12"}], usage=usage
    )
    stored = experience.trajectories.add({"system": "Be brief.", "messages": [*history, last.model_dump()]})
    assert (stored.task.instruction, stored.answer) == ("How many?\n[image]", "12")
    assert stored.steps == (
        Step(thought="Two lookups.\nLooking.", action='stock[{"item": "灯"}]', observation="12"),
        Step(action='stock[{"item": "rugs"}]', observation="Error: Closed."),
    )
    assert experience.record("How many?", [*history, last]).attempt == stored.attempt


@pytest.fixture
def spans(server):
    """Two runs of a real instrumented agent, the first with an evaluation, and a trace of something else."""
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def stock(item: str) -> int:
        return 12

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    server.script = lambda r: (
        "Twelve." if r["messages"][-1]["role"] == "tool" else calling(("stock", {"item": "lamps"}))
    )
    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(server.url, "key")), tools=[stock])
    agent.instrument = InstrumentationSettings(tracer_provider=provider)
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("request") as span:
        agent.run_sync("Lamps?")
        scores = {"name": "Correctness", "score.label": "fail", "explanation": "Two are reserved."}
        span.add_event("gen_ai.evaluation.result", {f"gen_ai.evaluation.{k}": v for k, v in scores.items()})
    agent.run_sync("Rugs?")
    tracer.start_span("GET /health").end()
    return exporter.get_finished_spans()


@pytest.mark.slow
@pytest.mark.parametrize(
    "save",
    [
        lambda spans: json.dumps(MessageToDict(encode_spans(spans))),
        lambda spans: "\n".join(json.dumps(MessageToDict(encode_spans([span]))) for span in spans[::-1]),
        lambda spans: "\n".join(span.to_json() for span in spans),
    ],
    ids=["one OTLP batch", "OTLP lines out of order", "console"],
)
def test_opentelemetry_traces(experience, spans, save):
    Path("traces.json").write_text(save(spans))
    report = experience.trajectories.import_file("traces.json")
    assert (report.imported, report.waiting, len(report.rejected)) == (2, 1, 1)
    assert "gen_ai.input.messages" in report.rejected[0].reason
    [failure] = experience.trajectories.select(success=False)
    assert (failure.task.instruction, failure.answer, failure.verdict.feedback) == (
        "Lamps?",
        "Twelve.",
        "Two are reserved.",
    )
    assert [(step.action[:6], step.observation) for step in failure.steps] == [("stock[", "12")]
    assert experience.trajectories.import_file("traces.json").duplicates == 2


def test_an_opentelemetry_event_with_structured_messages(experience, jsonl):
    def encoded(value):
        if isinstance(value, dict):
            return {"kvlistValue": {"values": [{"key": key, "value": encoded(v)} for key, v in value.items()]}}
        return {"arrayValue": {"values": [*map(encoded, value)]}} if isinstance(value, list) else {"stringValue": value}

    said = {
        f"gen_ai.{side}.messages": [{"role": role, "parts": [{"type": "text", "content": text}]}]
        for side, role, text in (("input", "user", "Lamps?"), ("output", "assistant", "Twelve."))
    }
    event = {"traceId": "ab" * 16, "attributes": encoded(said)["kvlistValue"]["values"]}
    experience.trajectories.import_file(
        jsonl("logs.jsonl", [{"resourceLogs": [{"scopeLogs": [{"logRecords": [event]}]}]}])
    )
    assert [(t.task.instruction, t.answer) for t in experience.trajectories] == [("Lamps?", "Twelve.")]


def test_an_export_imports_whole_and_adds_nothing_to_its_own_store(experience, server):
    experience.gather([{"instruction": "Errand.", "expected": "no", "choices": ["yes", "no"], "size": 3}], max_trials=2)
    experience.record("Waiting.", [{"action": "look[]", "observation": "Dark."}])
    assert experience.trajectories.export_file("all.jsonl") == 3
    assert experience.trajectories.import_file("all.jsonl").duplicates == 3
    with Experience("copy") as copy:
        copy.trajectories.import_file("all.jsonl")
        assert list(copy.trajectories) == list(experience.trajectories)


def test_an_episode_that_is_done_without_a_reward_is_a_failure(experience):
    lost = experience.trajectories.add({"task": "Heat the egg.", "steps": [{"action": "look"}], "done": True})
    won = experience.trajectories.add({"task": "Cool it.", "steps": [{"action": "look"}], "done": True, "reward": 1})
    assert (lost.success, experience.recall("Heat the egg.").examples) == (False, (won,))


def test_what_has_no_verdict_waits_for_feedback_or_a_judge(experience, server, cli):
    ids = [experience.record(f"Errand {name}.", "done").id for name in ("good", "bad", "vague", "garbled", "told")]
    assert (experience.extract().calls, experience.recall("Errand.").examples, experience.status().waiting) == (
        0,
        (),
        5,
    )

    def judge(request):
        if "told" in text_of(request):
            experience.feedback(ids[4], success=False, feedback="A person says no.")
        word = {"good": "success", "told": "success", "bad": "FAILURE", "vague": "unclear", "garbled": "?"}
        return f"My reason.\n**Verdict:** {next(v for k, v in word.items() if f'Errand {k}' in text_of(request))}"

    server.script = judge
    words = ["trajectories", "judge", "--store", "store", "--judge-model", "j", "--rubric", "It is done.", "--json"]
    report = cli(*words, status=3)
    assert [report[name] for name in ("succeeded", "failed", "undecided")] == [1, 1, 1]
    assert [t.success for t in experience.trajectories] == [True, False, None, None, False]
    assert (experience.trajectories.get(ids[1]).verdict.feedback, cli(*words, status=3)["calls"]) == ("My reason.", 0)
    assert "It is done." in text_of(server.requests[0])
    cli("trajectories", "feedback", ids[2][:8], "--succeeded", "--store", "store")
    assert len(experience.recall("Errand.").examples) == 2


def test_a_corrected_verdict_withdraws_the_example_and_its_batch(experience, server):
    stored = experience.record("Errand.", "done", success=True)
    assert experience.recall("Errand.").examples
    experience.extract(max_calls=0)
    experience.feedback(stored.id, success=False)
    assert (experience.recall("Errand.").examples, experience.extract().calls) == ((), 0)


@pytest.mark.parametrize(("policy", "batches"), [("wait", 1), ("feedback", 2), ("nearest", 3)])
def test_failures_without_a_retry(experience, server, policy, batches):
    experience.record("Refund the broken lamp.", "refunded", success=True)
    experience.record("What is the capital of Peru?", "Lima", success=True)
    experience.record("Refund the broken kettle.", "refused", success=False, feedback="Broken goods are refunded.")
    experience.record("Refund the torn rug.", "refused", success=False)
    server.play("NONE")
    assert experience.estimate("extract", lone_failures=policy).calls == 3 * batches
    assert [experience.extract(lone_failures=policy).batches for _ in range(2)] == [batches, 0]
    assert experience.status().lone_failures == 3 - batches
    for prompt in map(text_of, server.requests[1:]):
        assert ("broken lamp" in prompt, "Peru" in prompt) == (policy == "nearest", False)


@pytest.mark.slow
def test_an_over_long_trajectory_is_cut_for_prompts_and_kept_whole(experience, server):
    page = "A long page. " * 50_000
    stored = experience.record(
        "Read it.", [{"action": "open[it]", "observation": page}, {"action": "Finish[read]"}], success=True
    )
    server.play("NONE")
    experience.extract()
    guidance = str(experience.recall("Read this."))
    assert (len(text_of(server.requests[0])) < 52_000, len(guidance) < 8200, "> Answer: read" in guidance) == (
        True,
    ) * 3
    assert experience.trajectories.get(stored.id).steps[0].observation == page
    with pytest.raises(InputError, match="limit of 16 MB"):
        experience.record("Too much.", "x" * limits.RECORD_BYTES)


def test_each_evaluation_stays_with_its_own_answer_and_a_bad_span_costs_only_itself(experience, jsonl):
    def span(trace, answer, label=None, operation="chat"):
        said = {
            f"gen_ai.{side}.messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
            for side, role, text in (("input", "user", f"Task {trace}"), ("output", "assistant", answer))
        }
        said["gen_ai.output.messages"] = said["gen_ai.output.messages"][: 9 if answer == "cut" else None]
        scores = {"gen_ai.evaluation.name": "n", "gen_ai.evaluation.score.label": label}
        events = [{"attributes": scores}] if label else []
        attributes = said | {"gen_ai.operation.name": operation}
        return {"traceId": trace, "spanId": answer + operation, "attributes": attributes, "events": events}

    spans = [span("a", "wrong", "fail"), span("a", "right", "pass"), span("b", "cut")]
    spans += [span("c", "real"), span("c", "A Title"), span("c", "real", "pass", "invoke_agent")]
    report = experience.trajectories.import_file(
        jsonl("t.jsonl", [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}])
    )
    assert {t.answer: t.success for t in experience.trajectories} == {
        "wrong": False,
        "right": True,
        "real": True,
        "A Title": None,
    }
    assert [rejection.reason[:13] for rejection in report.rejected] == ["Span cutchat:"]


def test_a_greeting_loose_feedback_and_a_tools_own_types(experience):
    listing = [{"type": "file", "name": "a.txt"}, {"type": "user_profile"}]
    history = [{"role": "assistant", "content": "Hi!"}, {"role": "user", "content": "List them."}]
    history += [{"type": "function_call", "name": "ls"}, {"type": "function_call_output", "output": listing}]
    stored = experience.trajectories.add(
        {"messages": history, "feedback": "Thumbs down", "score": 1, "metadata": "prod"}
    )
    assert (stored.task.instruction, stored.success) == ("List them.", None)
    assert [step.observation for step in stored.steps] == [json.dumps(listing), "Feedback: Thumbs down\nScore: 1"]


def test_langchains_dumps(experience):
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict

    history = [HumanMessage("Lamps?"), AIMessage("12")]
    stored = [experience.trajectories.add({"messages": dump}) for dump in (dumpd(history), messages_to_dict(history))]
    assert (stored[0], stored[0].answer) == (stored[1], "12")
