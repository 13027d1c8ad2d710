"""An agent of the OpenAI Agents SDK. Its result is recorded as it is."""

from pathlib import Path

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled
from warehouse import stock

from expel import Experience

set_tracing_disabled(True)
set_default_openai_api("chat_completions")  # For any compatible server. With OpenAI itself, leave this out.


def clerk(guidance):
    return Agent(
        "Clerk",
        instructions=f"Give the number alone.\n\n{guidance}",
        model="gpt-4.1-mini",
        tools=[function_tool(stock)],
    )


async def agent(task, guidance):
    return await Runner.run(clerk(guidance), task.instruction)


with Experience("stores/warehouse", model="gpt-4.1-mini") as experience:
    print(experience.learn(Path(__file__).with_name("warehouse.toml"), agent=agent))

    task = "How many rugs can we sell?"  # In production: recall, act, record.
    result = Runner.run_sync(clerk(experience.recall(task)), task)
    print(experience.record(task, result, success=True).answer)
