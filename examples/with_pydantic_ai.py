"""An agent of Pydantic AI. Its result is recorded as it is."""

from pathlib import Path

from pydantic_ai import Agent
from warehouse import stock

from expel import Experience
from expel.integrations.pydantic_ai import GuidanceCapability


def clerk(guidance):
    return Agent(
        "openai-chat:gpt-4.1-mini",
        instructions="Give the number alone.",
        tools=[stock],
        capabilities=[GuidanceCapability(guidance)],
    )


async def agent(task, guidance):
    return await clerk(guidance).run(task.instruction)


with Experience("stores/warehouse", model="gpt-4.1-mini") as experience:
    print(experience.learn(Path(__file__).with_name("warehouse.toml"), agent=agent))

    task = "How many rugs can we sell?"  # In production: recall, act, record.
    result = clerk(experience.recall(task)).run_sync(task)
    print(experience.record(task, result, success=True).answer)
