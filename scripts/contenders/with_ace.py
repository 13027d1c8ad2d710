"""ACE fills a skillbook, from feedback that names the right answer. It updates that one task at a time, by design."""

import logging
from functools import partial
from logging.handlers import BufferingHandler
from types import SimpleNamespace

from ace import ACE, Agent, EnvironmentResult, Reflector, Sample, Skillbook, SkillManager
from ace.core.outputs import AgentOutput
from ace.steps.reflect import ReflectStep
from job import attempt, compete, feedback, job, right
from pydantic_ai import AgentRunError

CONTEXT = job.instructions + f" Answer with one of: {', '.join(job.choices)}." * bool(job.choices) + "\n\n"
"""It opens each question, because the reflector is not shown a sample's context."""


def generate(*, question, skillbook, **unused):
    """A tiny model does far better with this than with ACE's own agent, whose answer is free text."""
    lessons = skillbook.as_prompt() if skillbook.skills() else ""
    answer, reasoning = attempt(job.instructions, question.removeprefix(CONTEXT), lessons)
    return AgentOutput(reasoning=reasoning, final_answer=answer)


def evaluate(sample, agent_output):
    """ACE's own environment looks for the label inside the answer, and would misjudge numbers."""
    given = agent_output.final_answer, sample.ground_truth
    return EnvironmentResult(feedback(*given), sample.ground_truth, {"correct": float(right(*given))})


agent = SimpleNamespace(generate=generate) if job.options.get("plain_agent") else Agent("openai-chat:actor")
skillbook = Skillbook()


def answer(text):
    return agent.generate(question=CONTEXT + text, context="", skillbook=skillbook).final_answer


def learn():
    teachers = {"reflector": Reflector("openai-chat:teacher"), "skill_manager": SkillManager("openai-chat:writer")}
    runner = ACE.from_roles(
        agent=agent, **teachers, environment=SimpleNamespace(evaluate=evaluate), skillbook=skillbook
    )
    if workers := job.options.get("workers"):
        ReflectStep.max_workers = workers
        runner.pipeline.run = partial(runner.pipeline.run, workers=workers)
    samples = [Sample(question=CONTEXT + text, ground_truth=label) for text, label in job.train]
    logging.getLogger("ace").addHandler(log := BufferingHandler(capacity=float("inf")))
    errors = [result.error for result in runner.run(samples, epochs=1)]
    errors += [record.exc_info[1] for record in log.buffer if record.exc_info]
    # ACE goes on after any error. Only the model's own mistakes and a spent budget belong in its score.
    if ours := [error for error in errors if error and not isinstance(error, AgentRunError)]:
        raise ours[0]
    return answer


compete(answer, learn)
