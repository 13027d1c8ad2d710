"""Make an LLM agent better from its own experience, without touching weights."""

from expel.core.errors import ExpelError, InputError, StaleError
from expel.core.guidance import Guidance
from expel.core.insights import Insight
from expel.core.records import Attempt, Step, Task, Trajectory, Verdict
from expel.core.skills import Skill
from expel.experience import Experience

__all__ = [
    "Attempt",
    "ExpelError",
    "Experience",
    "Guidance",
    "InputError",
    "Insight",
    "Skill",
    "StaleError",
    "Step",
    "Task",
    "Trajectory",
    "Verdict",
]
