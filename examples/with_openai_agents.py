"""An agent of the OpenAI Agents SDK. Its result is recorded as it is."""

from pathlib import Path

from agents import Agent, RunConfig, Runner, function_tool, set_default_openai_api, set_tracing_disabled
from warehouse import stock

from expel import Experience
from expel.integrations.openai_agents import guidance_filter

set_tracing_disabled(True)
set_default_openai_api("chat_completions")  # For any compatible server. With OpenAI itself, leave this out.

clerk = Agent("Clerk", instructions="Give the number alone.", model="gpt-4.1-mini", tools=[function_tool(stock)])


def guided(guidance):
    return RunConfig(call_model_input_filter=guidance_filter(guidance))


async def agent(task, guidance):
    return await Runner.run(clerk, task.instruction, run_config=guided(guidance))


with Experience("stores/warehouse", model="gpt-4.1-mini") as experience:
    print(experience.learn(Path(__file__).with_name("warehouse.toml"), agent=agent))

    task = "How many rugs can we sell?"  # In production: recall, act, record.
    result = Runner.run_sync(clerk, task, run_config=guided(experience.recall(task)))
    print(experience.record(task, result, success=True).answer)
