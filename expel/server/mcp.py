"""Recall, record, the insights and the skills as MCP tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from expel.core.errors import ExpelError
from expel.core.guidance import with_note
from expel.core.records import Step
from expel.experience import Experience

_INSTRUCTIONS = (
    "This server remembers how earlier tasks went. Call recall before you start a task, and record when it is over, "
    "above all if it failed or the user had to correct you."
)
_MORE = "More lessons wait for particular steps. After an error or a surprising result, call recall_step."
_READS = ToolAnnotations(read_only_hint=True)


def mcp_server(experience: Experience) -> MCPServer:
    server = MCPServer("expel", instructions=_INSTRUCTIONS, log_level="WARNING")

    @server.tool(annotations=_READS, structured_output=False)
    def recall(task: str, part: str = "") -> str:
        """Get the lessons from earlier tasks, the skills that fit, and the most similar tasks that were solved.

        Give the task as it was put to you. If you are one stage of a pipeline, name it in `part`.
        """
        with _explained():
            guidance = experience.recall(task)
            guidance = guidance.for_part(part) if part else guidance
            return with_note(str(guidance), _MORE * bool(guidance.triggered)) or "Nothing has been learned yet."

    @server.tool(annotations=_READS, structured_output=False)
    def recall_step(task: str, steps: list[Step]) -> str:
        """Get the lessons for your latest step. Give the steps so far, with actions and results word for word."""
        with _explained():
            return experience.recall(task, k=0).for_step(steps) or "No lesson concerns this step."

    @server.tool(annotations=ToolAnnotations(destructive_hint=False))
    def record(
        task: str, answer: str = "", steps: list[Step] | None = None, success: bool | None = None, feedback: str = ""
    ) -> dict[str, Any]:
        """Store how a task went: the steps that mattered, and in `answer` the result.

        Set `success` only on evidence, such as tests or the user's word, and put that evidence in `feedback`. Otherwise
        leave both out. Record a failed try and the one that worked separately, under the very same `task`.
        """
        with _explained():
            if not (answer or steps):
                raise ToolError("Give the answer, or the steps that you took.")
            attempt = {"answer": answer or None, "steps": steps}
            return experience.record(task, attempt, success=success, feedback=feedback).summary()

    @server.tool(annotations=_READS)
    def list_insights() -> list[dict[str, Any]]:
        """List all lessons, the most trusted first, with their measured effects where there are any."""
        with _explained():
            return [
                insight.model_dump(mode="json") for insight in experience.insights.overview() if not insight.suspended
            ]

    @server.tool(annotations=_READS)
    def list_skills() -> list[dict[str, Any]]:
        """List the reusable procedures, each with when to use it and how it has done in tests."""
        with _explained():
            return [skill.summary() for skill in experience.skills if not skill.retired]

    @server.tool(annotations=ToolAnnotations(destructive_hint=False), structured_output=False)
    def use_skill(name: str, file: str = "") -> str:
        """Get a skill in full, to follow it. That counts as a use. With `file`, get one of the files that it lists."""
        with _explained():
            skill = experience.skills.get(name)
            files = {one.path: one.text for one in skill.files if not one.base64}
            if skill.retired or (file and file not in files):
                raise ToolError(f"It is retired. {skill.retired}" if skill.retired else "It has no such text file.")
            if not file:
                experience.skills.used(skill.name)
            return files[file] if file else str(skill) + f"\n\nIts files: {', '.join(files)}" * bool(files)

    return server


@contextmanager
def _explained() -> Iterator[None]:
    """The caller sees the message of no other kind of error."""
    try:
        yield
    except ExpelError as error:
        raise ToolError(str(error)) from error
