"""A built-in actor's messages, stable parts first: instructions, insights, examples, attempts, reflections, task."""

from collections.abc import Callable, Iterable
from itertools import groupby

from expel.core.chat import Message
from expel.core.guidance import Guidance
from expel.core.protocols import Prompts
from expel.core.records import Attempt, Step, Task

INVALID = "Invalid action."
Replay = Callable[[Attempt], list[Message]]


def opening(prompts: Prompts, system: str, task: Task, guidance: Guidance, replay: Replay) -> list[Message]:
    """Each example is played as chat turns, through `replay`, and the most similar comes last."""
    messages = [Message(role="system", content=system)]
    for number, example in enumerate(reversed(guidance.examples), 1):
        asked = Message(role="user", content=prompts("task", task=example.task, guidance=Guidance()))
        played = replay(example.attempt)
        told_by_the_user = not example.opening() and played[0].role == "user"
        messages += [message.replace(example=number) for message in (played if told_by_the_user else (asked, *played))]
    return [*messages, Message(role="user", content=prompts("task", task=task, guidance=guidance))]


def turns(steps: Iterable[Step]) -> list[Message]:
    """A first step with nothing but an observation is how the environment opened."""
    messages = []
    for number, step in enumerate(steps):
        if step.kind == "chat":
            said = (Message(role="assistant", content=step.action), Message(role="user", content=step.observation))
            messages += [message for message in said if message.content]
            continue
        lines = [f"{label}: {text}" for label, text in (("Thought", step.thought), ("Action", step.action)) if text]
        if lines or number or not step.observation or step.observation.startswith(INVALID):
            messages.append(Message(role="assistant", content="\n".join(lines) or "(nothing)"))
        if step.observation or not step.finishes:
            messages.append(Message(role="user", content=f"Observation: {step.observation}"))
    return messages


def all_turns(attempt: Attempt) -> list[Message]:
    """An answer ends in `Finish`, also in work that a user's agent did."""
    if attempt.reward is not None:
        return [*turns(attempt.steps), Message(role="user", content="That task is over. The next one:")]
    steps = [step.replace(observation="") if step.finishes else step for step in attempt.steps]
    return turns(steps if steps and steps[-1].finishes else [*steps, Step(action=f"Finish[{attempt}]")])


def alternating(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Joins messages of one role that follow each other, which some chat templates refuse."""
    runs = (list(run) for _, run in groupby(messages, lambda message: message.role))
    return tuple(run[-1].replace(content="\n\n".join(m.content for m in run)) if run[1:] else run[0] for run in runs)
