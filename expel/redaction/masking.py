"""Work from logs, records and the proxy as others may see it: with its personal data masked."""

from expel.core.records import Trajectory
from expel.redaction.personal_data import masked

_SEPARATOR = "\n\x1e"


def masked_example(trajectory: Trajectory) -> Trajectory:
    """Its texts are masked together, so that a number which one of them explains is recognised in all."""
    if not trajectory.recorded:
        return trajectory
    task, attempt, verdict = trajectory.task, trajectory.attempt, trajectory.verdict
    texts = [task.id, task.instruction, attempt.answer or "", attempt.system, verdict.feedback if verdict else ""]
    texts += [text for step in attempt.steps for text in step.texts]
    labels = ["Id: ", "Task: ", "Answer: ", *["Text: "] * (len(texts) - 3)]
    whole = _SEPARATOR.join(label + text.replace("\x1e", " ") for label, text in zip(labels, texts, strict=True))
    if (hidden := masked(whole)) == whole:
        return trajectory
    task_id, instruction, answer, system, feedback, *rest = map(str.removeprefix, hidden.split(_SEPARATOR), labels)
    steps = [
        step.replace(thought=thought, action=action, observation=observation)
        for step, thought, action, observation in zip(attempt.steps, rest[::3], rest[1::3], rest[2::3], strict=True)
    ]
    return trajectory.replace(
        task=task.replace(id=task_id, instruction=instruction, expected=None),
        attempt=attempt.replace(answer=attempt.answer and answer, system=system, steps=steps, drafts=()),
        verdict=verdict and verdict.replace(feedback=feedback),
    )
