"""A request on its way through a local model."""

from dataclasses import dataclass

from expel.core.chat import Reply, Request
from expel.core.errors import ExpelError


@dataclass(eq=False)
class Job:
    request: Request
    temperature: float = 0.0
    seed: int = 0
    result: Reply | ExpelError | None = None
