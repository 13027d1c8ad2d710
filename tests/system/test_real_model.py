"""SmolLM2-135M-Instruct, in process."""

import pytest

from expel import Experience
from expel.core.chat import Message, Request, choice_reply
from expel.core.errors import ModelError
from expel.models.local.job import Job

pytestmark = pytest.mark.real_model

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["Name a fruit.", "What is the capital of France, and which river runs through it?", "Count to nine."]


@pytest.fixture(scope="module")
def generate():
    import torch

    from expel.models.local.decoding import Decoder

    decoder = Decoder(NAME, torch.float32)

    def run(*questions, temperature=0.0, seed=0, **fields):
        requests = [Request(messages=[Message(role="user", content=q)], enough_tokens=12, **fields) for q in questions]
        jobs = [Job(request, temperature, seed) for request in requests]
        run.passes = len(list(decoder.generate(jobs)))
        return [job.result for job in jobs]

    return run


def test_batching_and_prefix_reuse_give_the_text_of_plain_generation(generate):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, model = (
        AutoTokenizer.from_pretrained(NAME),
        AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32),
    )
    expected = []
    for question in QUESTIONS:
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        tokens = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt["input_ids"].shape[1] :]
        expected.append(tokenizer.decode(tokens, skip_special_tokens=True))

    assert [reply.text for reply in generate(*QUESTIONS)] == expected
    assert generate.passes <= len(QUESTIONS) + 11
    again = generate(*QUESTIONS)
    assert [reply.text for reply in again] == expected
    assert all(reply.usage.cached_tokens == reply.usage.prompt_tokens - 1 for reply in again)


@pytest.mark.parametrize("choices", [("Rome", "Paris", "Oslo"), ("Paris", "Paris, Texas"), ("Paris",)])
def test_a_reply_is_held_to_the_choices(generate, choices):
    [reply] = generate("What is the capital of France?", choices=choices)
    assert reply.text == choice_reply("Paris")


def test_sampling_follows_its_seed(generate):
    first, same, other = (generate("Invent a name.", temperature=1.5, seed=seed)[0].text for seed in (1, 1, 2))
    assert first == same != other


def test_a_prompt_past_the_window_fails_alone(generate):
    too_long, fine = generate("word " * 9000, "Count to nine.")
    assert isinstance(too_long, ModelError)
    assert fine.text


def test_a_model_that_cannot_load_stops_the_run():
    with Experience("store", model="local:./no/such/folder") as experience:
        assert "could not run" in experience.run("Hello?").stopped


def test_all_three_phases(cli):
    """Too few tickets to show a gain: this checks that every phase runs on a real model."""
    result = cli("demo", "--limit", 3, "--json")
    gathered, extracted = result["learn"]["gather"], result["learn"]["extract"]
    assert result["complete"]
    assert gathered["solved_by_trial"][0] < gathered["solved"]
    assert extracted["insights"] > 0
    assert [arm["total"] for arm in result["arms"].values()] == [3] * 5
    assert result["arms"]["expel"]["usage"]["cached_tokens"] > 0
    assert len(cli("recall", "My parcel is late", "--store", result["store"], "--json")["examples"]) == 3
