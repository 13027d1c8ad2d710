"""A code skill for TextCraft. It runs in the sandbox, which gives it `act`."""

# ruff: noqa: F821


def craft_planks(batches: int = 1):
    """Turn oak logs into planks, four a batch."""
    for _ in range(batches):
        act("get 1 oak logs")
        act("craft 4 oak planks using 1 oak logs")
