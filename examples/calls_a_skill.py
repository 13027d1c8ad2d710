"""An agent of Pydantic AI that is handed a world's commands and a stored skill as its tools."""

from pathlib import Path

from pydantic_ai import Agent

from expel import Experience


async def agent(task, guidance, tools):
    crafter = Agent("openai-chat:gpt-4.1-mini", instructions=str(guidance), tools=list(tools))
    return await crafter.run(f"{task.instruction}\n\n{tools.observation}")


with Experience("stores/crafting") as experience:
    experience.skills.add(Path(__file__).with_name("planks.py"))
    report = experience.run("craft 8 oak planks", agent=agent, world="textcraft")
    print(report.attempt.work(), f"Reward: {report.attempt.reward}", sep="\n")
