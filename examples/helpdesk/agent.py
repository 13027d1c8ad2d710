import os

from openai import OpenAI

PROMPT = """Route each help desk request to one of these teams:
- access
- facilities
- hardware
- software
Reply with the name of the team and nothing else."""
client = OpenAI()


def route(task, guidance):
    reply = client.chat.completions.create(
        model=os.environ["EXPEL_MODEL"],
        temperature=0,
        messages=[
            {"role": "system", "content": f"{PROMPT}\n\n{guidance}"},
            {"role": "user", "content": task.instruction},
        ],
    )
    return reply.choices[0].message.content
