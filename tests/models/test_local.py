"""Tiny models with random weights: `local:` must give what their own `generate()` gives.

These run on the GPU if there is one, and need no download.
"""

import pytest

from expel import Experience, Task
from expel.core.chat import ask, choice_reply
from expel.models.local.job import Job

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 32, "initializer_range": 0.5}
HEADS = SMALL | {"num_attention_heads": 2, "num_key_value_heads": 2}
ARCHITECTURES = {
    "llama": HEADS,
    "gemma2": HEADS | {"head_dim": 8, "sliding_window": 4},
    "lfm2": HEADS | {"layer_types": ["conv", "full_attention"]},
    "mamba": SMALL | {"state_size": 4},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0},
}
NO_SYSTEM_ROLE = (
    "{% for m in messages %}{{ raise_exception('No system role.') if m.role == 'system' else m.content }}{% endfor %}"
)


QUESTIONS = ("Name a fruit.", "Name a fruit that is green.", "Why?", "Name a fruit.")


def save_tiny(architecture, dtype):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    options = {"vocab_size": 259, "eos_token_id": 1, "pad_token_id": 0} | ARCHITECTURES[architecture]
    config = hf.AutoConfig.for_model(architecture, **options)
    kind = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    model = kind.from_config(config, dtype=dtype)
    tokenizer = hf.ByT5Tokenizer(extra_ids=0, chat_template=NO_SYSTEM_ROLE)
    model.save_pretrained("tiny")
    tokenizer.save_pretrained("tiny")
    return model.eval().to(torch.accelerator.current_accelerator(check_available=True)), tokenizer


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_any_architecture_generates_and_keeps_to_the_choices(architecture):
    import torch

    from expel.models.local.decoding import Decoder

    model, tokenizer = save_tiny(architecture, torch.float32)

    def generated(question, tokens):
        prompt = tokenizer(f"Be brief.\n\n{question}", add_special_tokens=False, return_tensors="pt").to(model.device)
        ids = model.generate(**prompt, max_new_tokens=tokens, do_sample=False)[0]
        start = 0 if model.config.is_encoder_decoder else prompt["input_ids"].shape[1]
        return tokenizer.decode(ids[start:], skip_special_tokens=True)

    asked = list(zip(QUESTIONS, (6, 3, 8, 4), strict=True))
    free = [Job(ask("Be brief.", question, tokens=tokens)) for question, tokens in asked]
    held = Job(free[0].request.replace(choices=["fig", "kiwi"]))
    list(Decoder("tiny", torch.float32).generate([*free, held]))
    assert [job.result.text for job in free] == [generated(*one) for one in asked]
    assert held.result.text in map(choice_reply, ["fig", "kiwi"])


@pytest.mark.slow
def test_samples_follow_the_models_probabilities_and_their_seeds():
    import torch

    from expel.models.local.decoding import Decoder

    model, tokenizer = save_tiny("llama", torch.float32)
    prompt = tokenizer('Be brief.\n\nWhy?{"answer": "', add_special_tokens=False, return_tensors="pt").to(model.device)
    logits = model(**prompt).logits[0, -1, tokenizer.convert_tokens_to_ids(["a", "b", "c"])]
    request = ask("Be brief.", "Why?", tokens=9).replace(choices=["a", "b", "c"])
    jobs = [Job(request, temperature=2, seed=seed % 300) for seed in range(320)]
    list(Decoder("tiny", torch.float32).generate(jobs))
    texts = [job.result.text for job in jobs]
    shares = [texts[:300].count(choice_reply(choice)) / 300 for choice in request.choices]
    assert shares == pytest.approx((logits / 2).softmax(-1).tolist(), abs=0.07)
    assert texts[300:] == texts[:20]


@pytest.mark.slow
def test_a_large_model_on_a_processor_runs_in_8_bits_with_nearly_the_same_logits(monkeypatch, caplog):
    import torch

    from expel.models.local import processor
    from expel.models.local.decoding import Decoder

    wide = {"hidden_size": 128, "intermediate_size": 256, "initializer_range": 0.02, "attention_bias": True}
    monkeypatch.setitem(ARCHITECTURES, "llama", HEADS | wide)
    monkeypatch.setattr(processor, "_LARGE", 1000)
    if not processor.needs_8_bits(10**6):
        pytest.skip("The model would not run on an x86 processor")
    model, _ = save_tiny("llama", torch.float32)
    ids, decoder = torch.arange(3, 43).view(2, 20), Decoder("tiny")
    with torch.inference_mode():
        exact, near = model(ids).logits, decoder._model(ids).logits
    assert 0.002 < (exact - near).norm() / exact.norm() < 0.05
    assert "8-bit weights" in caplog.text
    list(decoder.generate([job := Job(ask("Be brief.", "Why?", tokens=4))]))
    assert job.result.usage.completion_tokens == 4


def test_a_gpu_runs_the_model_in_the_precision_that_it_was_saved_in(tmp_path):
    import torch

    if not (gpu := torch.accelerator.current_accelerator(check_available=True)):
        pytest.skip("there is no GPU")
    save_tiny("llama", torch.bfloat16)
    tasks = [Task(instruction=question, expected="fig", choices=["fig", "kiwi"]) for question in QUESTIONS[:3]]
    weights = set()

    def note(layer, _):
        weights.update((weight.device.type, weight.dtype) for weight in layer.parameters(recurse=False))

    with (
        torch.nn.modules.module.register_module_forward_pre_hook(note),
        Experience("store", model=f"local:{tmp_path / 'tiny'}", temperature=0.7) as experience,
    ):
        assert experience.evaluate(tasks, arms="none").complete
    assert weights == {(gpu.type, torch.bfloat16)}
