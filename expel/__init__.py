"""Make an LLM agent better from its own experience, without touching weights."""

from expel.core.errors import ExpelError, InputError, StaleError
from expel.core.guidance import Guidance
from expel.core.insights import Insight
from expel.core.records import Attempt, Step, Task, Trajectory, Verdict
from expel.experience import Experience

__all__ = [
    "Attempt",
    "ExpelError",
    "Experience",
    "Guidance",
    "InputError",
    "Insight",
    "StaleError",
    "Step",
    "Task",
    "Trajectory",
    "Verdict",
]
