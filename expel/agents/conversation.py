"""The messages of a built-in actor, stable parts first: instructions, insights, examples, reflections, task."""

from collections.abc import Callable, Iterable

from expel.core.chat import Message
from expel.core.guidance import Guidance
from expel.core.protocols import Prompts
from expel.core.records import Attempt, Step, Task


def opening(
    prompts: Prompts, system: str, task: Task, guidance: Guidance, replay: Callable[[Attempt], list[Message]]
) -> list[Message]:
    """Each example is played as chat turns, through `replay`, and the most similar comes last."""
    messages = [Message(role="system", content=system)]
    for example in reversed(guidance.examples):
        messages.append(Message(role="user", content=prompts("task", task=example.task, guidance=Guidance())))
        messages += replay(example.attempt)
    return [*messages, Message(role="user", content=prompts("task", task=task, guidance=guidance))]


def turns(steps: Iterable[Step]) -> list[Message]:
    messages = []
    for step in steps:
        lines = [f"{label}: {text}" for label, text in (("Thought", step.thought), ("Action", step.action)) if text]
        messages.append(Message(role="assistant", content="\n".join(lines) or "(nothing)"))
        if not step.finishes:
            messages.append(Message(role="user", content=f"Observation: {step.observation}"))
    return messages


def all_turns(attempt: Attempt) -> list[Message]:
    """Ends in `Finish`, also for work that a user's agent did."""
    finished = attempt.steps and attempt.steps[-1].finishes
    return turns(attempt.steps if finished else [*attempt.steps, Step(action=f"Finish[{attempt}]")])
