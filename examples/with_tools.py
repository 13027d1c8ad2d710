"""No agent of your own: a built-in actor calls your functions."""

from pathlib import Path

from warehouse import stock

from expel import Experience

with Experience("stores/warehouse", model="gpt-4.1-mini", agent="tools", tools=[stock]) as experience:
    print(experience.learn(Path(__file__).with_name("warehouse.toml")))
    print(experience.run("How many rugs can we sell?"))
