"""Every kind of agent gets an insight just after its step, and the trajectory has the id but not the text."""

import asyncio
import json
import pickle
from itertools import pairwise

import openai
import pytest
from mcp import Client
from support.loopback import calling, text_of
from support.providers import APIS, Caller, Provider, prompt_of

from expel import Attempt, Step
from expel.core.records import Arrival
from expel.server.mcp import mcp_server

TASK, NOTE, OPENING = "Cancel my order.", "Offer a return of A7.", "Be polite."


def cancel(order: str) -> str:
    """Cancel an order."""
    return f"Order {order} has shipped." if order == "A7" else "Cancelled."


@pytest.fixture(autouse=True)
def _lessons(experience):
    experience.insights.add("Offer a return of {o}.", trigger={"action": "cancel", "result": "order {o} has shipped"})


def only_grows(requests):
    return all(later[: len(earlier)] == earlier for earlier, later in pairwise(map(prompt_of, requests)))


def check(attempt, requests):
    """The agent cancelled B1, A7 and C2, and then answered."""
    assert [text_of(request).count(NOTE) for request in requests] == [0, 0, 1, 1]
    assert requests[2]["messages"][-1]["content"].endswith(f"has shipped.\n\nLessons for this step:\n1. {NOTE}")
    assert only_grows(requests)
    assert (attempt.arrivals, "Offer" in attempt.model_dump_json()) == ((Arrival(insight="i1", step=1),), False)


def play_calls(server):
    replies = [calling(("cancel", {"order": order})) for order in ("B1", "A7", "C2")]
    for number, reply in enumerate(replies):
        reply.body["choices"][0]["message"]["tool_calls"][0]["id"] = f"call{number}"
    server.play(*replies, "Done.")


@pytest.mark.parametrize("agent", ["react", "act", "tools"])
def test_a_built_in_agent(experience, server, agent):
    server.play(*(f"Action: cancel[{order}]" for order in ("B1", "A7", "C2")), "Action: Finish[Done.]")
    check(experience.run(TASK, agent=agent, tools=[cancel]).attempt, server.requests)


def with_langchain(url, guidance):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from expel.integrations.langchain import GuidanceMiddleware

    model = ChatOpenAI(model="m", base_url=url, api_key="a-test-key")
    agent = create_agent(model, [cancel], system_prompt="Help.", middleware=[GuidanceMiddleware(guidance)])
    return agent.ainvoke({"messages": [("user", TASK)]})


async def with_langgraph(url, guidance):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    from expel.integrations.langgraph import with_guidance

    model = ChatOpenAI(model="m", base_url=url, api_key="a-test-key").bind_tools([cancel])
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([cancel]))
    graph.add_node("model", lambda state: {"messages": [model.invoke(with_guidance(state["messages"], guidance))]})
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile().invoke({"messages": [("user", TASK)]})


def with_openai_agents(url, guidance):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool

    from expel.integrations.openai_agents import guidance_filter

    model = OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(base_url=url, api_key="a-test-key"))
    config = RunConfig(tracing_disabled=True, call_model_input_filter=guidance_filter(guidance))
    return Runner.run(Agent("Clerk", model=model, tools=[function_tool(cancel)]), TASK, run_config=config)


def with_pydantic_ai(url, guidance):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from expel.integrations.pydantic_ai import GuidanceCapability

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="a-test-key"))
    return Agent(model, tools=[cancel], capabilities=[GuidanceCapability(guidance)]).run(TASK)


async def by_hand(url, guidance):
    messages = [{"role": "system", "content": str(guidance)}, {"role": "user", "content": TASK}]
    async with openai.AsyncOpenAI(base_url=url, api_key="a-test-key") as client:
        while True:
            reply = (await client.chat.completions.create(model="m", messages=messages)).choices[0].message
            messages.append(reply)
            if not reply.tool_calls:
                return messages
            for call in reply.tool_calls:
                result = cancel(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if note := guidance.for_part("clerk").for_step(messages):
                messages[-1]["content"] += f"\n\n{note}"


@pytest.mark.parametrize("framework", [by_hand, with_langchain, with_langgraph, with_openai_agents, with_pydantic_ai])
def test_a_users_own_agent(experience, server, framework):
    async def agent(task, guidance):
        return await framework(server.url, guidance)

    experience.insights.add(OPENING)
    play_calls(server)
    report = experience.run(TASK, agent=agent)
    assert report.complete, report
    check(report.attempt, server.requests)
    assert [text_of(request).count(OPENING) for request in server.requests] == [1] * 4


def test_an_agent_that_gets_tools_finds_it_in_their_results(experience):
    def agent(task, guidance, tools):
        return " ".join(tools["cancel"](order) for order in ("B1", "A7")).count(NOTE)

    attempt = experience.run(TASK, agent=agent, tools=[cancel]).attempt
    assert (attempt.answer, attempt.arrivals) == ("1", (Arrival(insight="i1", step=1),))
    assert attempt.steps[1].observation == cancel("A7")


def test_an_evaluation_tells_triggers_from_no_guidance(experience):
    def agent(task, guidance):
        copy = pickle.loads(pickle.dumps(guidance))
        steps = [Step(action="cancel", observation=cancel("A7"))]
        return "return" if copy.for_step(steps) and guidance.for_step(steps) else "no"

    report = experience.evaluate([{"instruction": TASK, "expected": "return"}], agent=agent, arms="none,insights,expel")
    assert ([arm.solved for arm in report.arms.values()], "no guidance" in str(report)) == ([0, 1, 1], False)
    assert [bool(arm.guidance_tokens) for arm in report.arms.values()] == [False, True, True]


def test_our_text_is_never_stored_as_a_tools(experience):
    note = experience.recall(TASK).for_step([Step(action="cancel", observation=cancel("A7"))])
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "cancel", "arguments": "{}"}}]}
    asked, result = [{"role": "user", "content": TASK}, call], {"role": "tool", "tool_call_id": "c"}
    attempts = [
        Attempt(steps=[Step(action="cancel", observation=f"Shipped.\n\n{note}")]),
        [{"action": "cancel", "observation": f"Shipped.\n{note}"}],
        [*asked, result | {"content": json.dumps({"status": "Shipped.", "hint": note})}],
        [*asked, result | {"content": "Shipped."}, {"role": "user", "content": note}],
        [*asked, result | {"content": "Shipped."}, {"role": "system", "content": note}],
    ]
    for attempt in attempts:
        stored = experience.record(TASK, attempt, success=True)
        assert (len(stored.steps), "Shipped." in stored.transcript()) == (1, True), stored
        assert "Offer" not in stored.model_dump_json()


def test_mcp(experience):
    async def session():
        async with Client(mcp_server(experience)) as client:
            steps = [{"action": "cancel", "observation": cancel("A7")}]
            asked = [("recall", {"task": TASK}), ("recall_step", {"task": TASK, "steps": steps})]
            return [(await client.call_tool(*call)).content[0].text for call in asked]

    opening, later = asyncio.run(session())
    assert ("recall_step" in opening, "Offer" in opening, later.endswith(NOTE)) == (True, False, True)


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("released", [False, True])
def test_the_proxy_adds_it_once_and_sends_it_again_unchanged(experience, server, serve, api, released):
    def start():
        options = ["--release", "v1.release"] if released else ["-k", 0]
        return serve("--base-url", server.url, *options, store=None if released else "store")

    experience.insights.add("Only {n} are free.", trigger={"action": "stock", "result": "1{n}", "unless": "thanks"})
    experience.release("v1.release")
    provider = Provider(server)
    caller = Caller(api, start()).say("Have a look.")
    serve.process.kill()
    caller.url = start()
    caller.say("Thanks, look again.")
    assert (only_grows(server.requests), provider.refusals) == (True, 0)
    assert [json.dumps(request).count("Only 2 are free.") for request in server.requests] == [0, 1, 1, 1]
    assert "Only 2" in json.dumps(prompt_of(server.requests[1])[-1])
    if not released:
        [stored] = experience.trajectories
        [arrival] = stored.attempt.arrivals
        assert (stored.steps[arrival.step].observation, arrival.step, stored.given.insights) == ("12", 1, ("i2",))
        assert "are free" not in stored.model_dump_json()


@pytest.mark.slow
def test_the_proxy_where_the_provider_keeps_the_history_and_an_insight_is_removed_meanwhile(experience, server, serve):
    experience.insights.add("Count again.", trigger={"action": "stock", "result": "12"})
    Provider(server)
    with openai.OpenAI(base_url=f"{serve('--base-url', server.url)}/v1", api_key="key") as client:
        reply = client.responses.create(model="m", input="Have a look.")
        for change in (experience.insights.upvote, experience.insights.remove):
            change("i2")
            result = {"type": "function_call_output", "call_id": reply.output[0].call_id, "output": "12, look"}
            reply = client.responses.create(model="m", input=[result], previous_response_id=reply.id)
    assert ["Count again." in json.dumps(request) for request in server.requests] == [False, True, False]
