"""An ordinary OpenAI client, pointed at `expel serve --base-url https://api.openai.com/v1`."""

import sys

from openai import OpenAI

server = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8765"
client = OpenAI(base_url=f"{server}/v1")

response = client.chat.completions.with_raw_response.create(
    model="gpt-4.1-mini", messages=[{"role": "user", "content": "We have 9 rugs, 1 reserved. How many can we sell?"}]
)
answer = response.parse().choices[0].message.content

# Whenever you come to know how it went, and from any service:
verdict = {"trajectory": response.headers["X-Expel-Trajectory"], "success": answer == "8"}
print(client.post(f"{server}/api/feedback", body=verdict, cast_to=object))
