"""The languages of programming tasks, and the sandbox that runs each."""

from expel.core.errors import InputError
from expel.core.programs import Language, Sandbox
from expel.evaluators.unit_tests import can_fail
from expel.messages.code import code_in, completed
from expel.retry.self_tests import assertions
from expel.sandbox import rust_source as rust
from expel.sandbox.process import ProcessSandbox
from expel.sandbox.rust import rust_sandbox
from expel.settings.schema import Settings

LANGUAGES = {
    "python": Language("Python", "#", code_in, completed, assertions, can_fail),
    "rust": Language("Rust", "//", rust.code_in, rust.completed, rust.assertions, rust.can_fail, rust.unwritten),
}


def sandbox_of(settings: Settings) -> Sandbox:
    isolated = settings.sandbox == "bubblewrap"
    if settings.language == "python":
        return ProcessSandbox(isolated=isolated, megabytes=settings.code_memory)
    if settings.agent == "program" or (settings.method, settings.critic_tool) == ("critic", "python"):
        raise InputError(
            "The agent program and the critic tool python run only Python. "
            "For Rust tasks, use --agent code and --revise self-tests."
        )
    return rust_sandbox(isolated=isolated, megabytes=settings.code_memory)
