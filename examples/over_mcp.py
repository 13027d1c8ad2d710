"""What a coding agent does with `expel mcp`."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

TASK = "Add a column to the orders table."


async def main():
    words = ["-m", "expel", "mcp", "--store", "stores/coding"]
    async with Client(StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))) as client:
        steps = [{"action": "make migration", "observation": "Wrote 0007_orders.sql"}]
        await client.call_tool("record", {"task": TASK, "steps": steps, "answer": "Added.", "success": True})
        guidance = await client.call_tool("recall", {"task": "Add a column to the users table."})
        print(guidance.content[0].text)


asyncio.run(main())
