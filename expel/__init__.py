"""Make an LLM agent better from its own experience, without touching weights."""

from importlib import import_module

TYPE_CHECKING = False  # To import it from `typing` would slow the start of a hook.

if TYPE_CHECKING:
    from expel.agents.actions import Tools
    from expel.core.errors import ExpelError, InputError, StaleError
    from expel.core.guidance import Guidance
    from expel.core.insights import Insight, Trigger
    from expel.core.records import Attempt, Step, Task, Trajectory, Verdict
    from expel.core.skills import Skill
    from expel.evidence.arms import Arm
    from expel.experience import Experience
    from expel.guidance.retrievers import Retriever, Successes
    from expel.learners.protocol import Learner
    from expel.learners.workspace import Workspace
    from expel.release import Release
else:

    def __getattr__(name: str) -> object:
        """Each name is loaded at its first use, so that `expel --help` need not wait for any."""
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"expel.{module}"), name, None):
                return found
        raise AttributeError(f"module 'expel' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


_MODULES = (
    "core.errors",
    "core.records",
    "core.insights",
    "core.skills",
    "core.guidance",
    "guidance.retrievers",
    "agents.actions",
    "evidence.arms",
    "learners.protocol",
    "experience",
    "release",
)

__all__ = [
    "Arm",
    "Attempt",
    "ExpelError",
    "Experience",
    "Guidance",
    "InputError",
    "Insight",
    "Learner",
    "Release",
    "Retriever",
    "Skill",
    "StaleError",
    "Step",
    "Successes",
    "Task",
    "Tools",
    "Trajectory",
    "Trigger",
    "Verdict",
    "Workspace",
]
