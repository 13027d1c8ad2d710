"""An agent as a program, in any language: JSON comes on standard input, and the answer goes to standard output.

expel learn examples/warehouse.toml --model gpt-4.1-mini --agent "shell:python examples/shell_agent.py"
"""

import json
import sys

from openai import OpenAI
from warehouse import STOCK

request = json.load(sys.stdin)
system = f"Give the number alone. On the shelf and reserved: {STOCK}\n\n{request['guidance']['text']}"
messages = [{"role": "system", "content": system}, {"role": "user", "content": request["task"]["instruction"]}]
print(OpenAI().chat.completions.create(model="gpt-4.1-mini", messages=messages).choices[0].message.content)
