"""GEPA rewrites the instructions, from feedback that names the right answer.

Under the general prompt of `optimize_anything`, a small model writes Python in place of instructions. The option
`paper_prompt` gives it GEPA's own prompt for rewriting instructions. The option `show_choices` shows it the answers
that the agent may give, which are not part of the instructions. Without them it invents a list of its own.
"""

import litellm  # noqa: F401  (or it would load while the clock runs)
from gepa.optimize_anything import EngineConfig, GEPAConfig, ReflectionConfig, optimize_anything
from gepa.strategies.instruction_proposal import InstructionProposalSignature
from gepa.strategies.proposal_sampling import IndependentSampling
from job import attempt, compete, feedback, job, right


def evaluator(candidate, example):
    text, label = example
    answer, reasoning = attempt(candidate, text)
    shown = {"Message": text, "Reasoning": reasoning, "Answer": answer, "Feedback": feedback(answer, label)}
    shown["Allowed answers"] = job.options.get("show_choices") and ", ".join(job.choices)
    return float(right(answer, label)), {name: said for name, said in shown.items() if said}


def agent(instructions):
    return lambda text: attempt(instructions, text).answer


def learn():
    sampling = IndependentSampling(job.options["proposals"])
    engine = EngineConfig(max_metric_calls=job.budget, max_workers=job.options["workers"], sampling_strategy=sampling)
    engine.max_candidate_proposals = job.options.get("rewrites")
    reflection = ReflectionConfig(reflection_lm="openai/teacher")
    objective = "Instructions under which a model gives each message its right answer."
    if job.options.get("paper_prompt"):
        reflection.reflection_prompt_template, objective = InstructionProposalSignature.default_prompt_template, None
    result = optimize_anything(
        job.instructions,
        evaluator=evaluator,
        dataset=job.train[: -job.validation],
        valset=job.train[-job.validation :],
        objective=objective,
        config=GEPAConfig(engine=engine, reflection=reflection),
    )
    return agent(result.best_candidate)


compete(agent(job.instructions), learn)
