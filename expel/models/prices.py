"""What a call costs, in US dollars."""

from collections.abc import Callable

from expel.core.records import Usage

Price = Callable[[Usage], float]


def flat_price(prompt: float, completion: float) -> Price:
    """From dollars per million tokens."""
    return lambda usage: (usage.prompt_tokens * prompt + usage.completion_tokens * completion) / 1e6


def list_price(model: str) -> Price | None:
    """The provider's price, from the table that ships with genai-prices. None for a model not in it."""
    import genai_prices

    def price(usage: Usage) -> float:
        tokens = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cache_read_tokens=min(usage.cached_tokens, usage.prompt_tokens),
        )
        return float(genai_prices.calc_price(tokens, model).total_price)

    try:
        price(Usage())
    except LookupError:
        return None
    return price
