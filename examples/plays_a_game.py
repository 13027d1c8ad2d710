"""An agent of your own that plays a text environment, and learns from its rewards."""

from openai import OpenAI

from expel import Experience

client = OpenAI()


class Vault:
    """Any class with Gymnasium's reset and step will do. Here the knob opens the door, but only after a knock."""

    def reset(self):
        self.knocked = False
        return "You stand at a door. You can knock, push, or turn knob.", {}

    def step(self, command):
        won = self.knocked and command == "turn knob"
        self.knocked = self.knocked or command == "knock"
        seen = "The door opens." if won else "Something clicks." if command == "knock" else "Nothing happens."
        return seen, float(won), won, False, {}


def agent(task, guidance, tools):
    messages = [{"role": "system", "content": f"{task.instruction} Reply with one command.\n\n{guidance}"}]
    while not tools.done:
        messages.append({"role": "user", "content": tools.observation})
        command = client.chat.completions.create(model="gpt-4.1-mini", messages=messages).choices[0].message.content
        messages.append({"role": "assistant", "content": command})
        tools["act"](command)


with Experience("stores/vault", model="gpt-4.1-mini") as experience:
    print(experience.learn(["Open the door."], agent=agent, environment=Vault, max_steps=3))
