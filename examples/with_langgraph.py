"""A LangGraph agent. Its final state is recorded as it is."""

from pathlib import Path

from langchain.agents import create_agent
from warehouse import stock

from expel import Experience
from expel.integrations.langchain import GuidanceMiddleware


def clerk(guidance):
    return create_agent(
        "openai:gpt-4.1-mini",
        [stock],
        system_prompt="Give the number alone.",
        middleware=[GuidanceMiddleware(guidance)],
    )


def agent(task, guidance):
    return clerk(guidance).invoke({"messages": [("user", task.instruction)]})


with Experience("stores/warehouse", model="gpt-4.1-mini") as experience:
    print(experience.learn(Path(__file__).with_name("warehouse.toml"), agent=agent))

    task = "How many rugs can we sell?"  # In production: recall, act, record.
    result = clerk(experience.recall(task)).invoke({"messages": [("user", task)]})
    print(experience.record(task, result, success=True).answer)
