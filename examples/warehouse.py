"""The tool that the examples share. The lesson to be learned is that reserved goods cannot be sold."""

STOCK = {"lamps": (12, 2), "kettles": (7, 4), "chairs": (40, 15), "rugs": (9, 1)}


def stock(item: str) -> dict[str, int]:
    """How many of an item are on the shelf, and how many of those are reserved. Name it in the plural."""
    if item not in STOCK:
        raise ValueError(f"No such item. There are: {', '.join(STOCK)}.")
    return dict(zip(("on_shelf", "reserved"), STOCK[item], strict=True))
