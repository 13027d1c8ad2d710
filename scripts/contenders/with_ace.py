"""ACE fills a skillbook, from feedback that names the right answer. It updates that one task at a time, by design."""

from functools import partial
from types import SimpleNamespace

from ace import ACE, Agent, EnvironmentResult, Reflector, Sample, Skillbook, SkillManager
from ace.core.outputs import AgentOutput
from ace.steps.reflect import ReflectStep
from job import attempt, compete, feedback, job, right

CONTEXT = job.instructions + f" Answer with one of: {', '.join(job.choices)}." * bool(job.choices) + "\n\n"
"""It opens each question, because the reflector is not shown a sample's context."""


def generate(*, question, skillbook, **unused):
    """A tiny model does far better with this than with ACE's own agent, whose answer is free text."""
    lessons = skillbook.as_prompt() if skillbook.skills() else ""
    answer, reasoning = attempt(job.instructions, question.removeprefix(CONTEXT), lessons)
    return AgentOutput(reasoning=reasoning, final_answer=answer)


def evaluate(sample, output):
    """ACE's own environment looks for the label inside the answer, and would misjudge numbers."""
    given = output.final_answer, sample.ground_truth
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
    runner.run([Sample(question=CONTEXT + text, ground_truth=label) for text, label in job.train], epochs=1)
    return answer


compete(answer, learn)
