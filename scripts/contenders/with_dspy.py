"""DSPy's GEPA; or with `k` its KNNFewShot, which shows the nearest training messages with their labels."""

from functools import partial
from typing import Literal

import dspy
from gepa.strategies.proposal_sampling import IndependentSampling
from job import URL, compete, feedback, job, post, right


class Model(dspy.LM):
    """DSPy sends no schema to a model whose name it does not know."""

    supports_response_schema, supported_params = True, frozenset({"response_format"})


actor, teacher = (Model(f"openai/{name}", "chat", api_base=URL, cache=False) for name in ("actor", "teacher"))
dspy.configure(lm=actor, adapter=dspy.JSONAdapter())
fields = {
    "message": (str, dspy.InputField()),
    "answer": (Literal[tuple(job.choices)] if job.choices else str, dspy.OutputField()),
}
program = (dspy.Predict if job.choices else dspy.ChainOfThought)(dspy.Signature(fields, job.instructions))
examples = [dspy.Example(message=text, answer=label).with_inputs("message") for text, label in job.train]


def answer(module, text):
    """A reply that cannot be read is a wrong answer, as it is for our agents."""
    try:
        return module(message=text).answer
    except dspy.AdapterParseError:
        return ""


def metric(gold, prediction, trace=None, pred_name=None, pred_trace=None):
    score = float(right(prediction.answer, gold.answer))
    return dspy.Prediction(score=score, feedback=feedback(prediction.answer, gold.answer))


def embed(texts):
    return [one["embedding"] for one in post("embeddings", input=texts)["data"]]


def by_neighbours():
    """Bootstrapped examples would be the model's own answers, which are worse than the labels."""
    k, embedder = job.options["k"], dspy.Embedder(embed, caching=False)
    optimiser = dspy.KNNFewShot(k, examples, embedder, max_bootstrapped_demos=0, max_labeled_demos=k)
    return partial(answer, optimiser.compile(program))


def by_gepa():
    optimiser = dspy.GEPA(
        metric,
        max_metric_calls=job.budget,
        reflection_lm=teacher,
        num_threads=job.options["workers"],
        gepa_kwargs={"sampling_strategy": IndependentSampling(job.options["proposals"])},
    )
    train, validation = examples[: -job.validation], examples[-job.validation :]
    return partial(answer, optimiser.compile(program, trainset=train, valset=validation))


compete(partial(answer, program), by_neighbours if "k" in job.options else by_gepa)
