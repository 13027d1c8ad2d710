"""The spending of one command, and its limits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from expel.core.errors import Stop
from expel.core.records import Usage


@dataclass
class Budget:
    """Calls are limited exactly. Tokens and cost are known only afterwards, so calls in flight can overshoot."""

    max_calls: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    on_spend: Callable[[Usage], None] = lambda usage: None
    spent: Usage = field(default_factory=Usage)
    _in_flight: int = 0
    _agent_runs: int = 0

    @contextmanager
    def call(self) -> Iterator[None]:
        """Holds a place for one call, or raises `Stop`."""
        for flag, used, limit in (
            ("--max-calls", self.spent.calls + self._in_flight + self._agent_runs, self.max_calls),
            ("--max-tokens", self.spent.tokens, self.max_tokens),
            ("--max-cost", self.spent.cost or 0.0, self.max_cost),
        ):
            if limit is not None and used >= limit:
                runs = " Each run of your agent counts as a call." * (flag == "--max-calls" and self._agent_runs > 0)
                raise Stop(f"Reached the limit of {flag} {limit}.{runs}")
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    async def count_run(self) -> None:
        """Takes one call for a run of the user's own agent, whose model calls we cannot see, or raises `Stop`."""
        with self.call():
            self._agent_runs += 1

    def spend(self, usage: Usage) -> None:
        self.spent += usage
        self.on_spend(usage)
