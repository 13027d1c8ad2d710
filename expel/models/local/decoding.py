"""Generation: each prompt goes on from its longest cached prefix, then all decode in one batch.

A model whose cache cannot be cut and padded goes through its own `generate()` instead, one prompt at a time.
"""

import inspect
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from jinja2 import TemplateError
from torch.nn.functional import pad
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DynamicCache,
    DynamicLayer,
)
from transformers.utils import logging as transformers_logging

from expel.core.chat import Message, Reply, choice_reply
from expel.core.errors import TooLong
from expel.core.records import Usage
from expel.models.local.job import Job
from expel.models.local.prefixes import PrefixCache, States, shared_length
from expel.models.local.processor import fast_attention, load, needs_8_bits, pack_weights, quantize

log = logging.getLogger(__name__)


@dataclass
class _Row:
    job: Job
    prompt: list[int]
    open_choices: dict[str, list[int]]
    """The replies still possible, each with the tokens that it has left."""
    random: torch.Generator
    cached: int = 0
    tokens: list[int] = field(default_factory=list)


class Decoder:
    """Loads a model's weights. Not for use from two threads at once."""

    def __init__(self, name: str, dtype: torch.dtype | None = None) -> None:
        transformers_logging.disable_progress_bar()
        self._tokenizer, config = AutoTokenizer.from_pretrained(name), AutoConfig.from_pretrained(name)
        if not (self._tokenizer.chat_template or config.is_encoder_decoder):
            log.warning("%s has no chat template, so it may not follow instructions.", name)
        kind: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        with torch.device("meta"):
            outline = kind.from_config(config)
        self._shares_prefixes = _has_plain_attention(outline)  # Other kinds may read a layer's weights directly.
        if self._shares_prefixes and not dtype and needs_8_bits(outline.num_parameters()):
            log.warning("%s is large for a processor, so it runs with 8-bit weights.", name)
            self._model = load(kind, name, torch.bfloat16)
            quantize(self._model)
        else:
            self._model = load(kind, name, dtype)
            if self._shares_prefixes:
                pack_weights(self._model)
        self._window: int = getattr(self._model.config, "max_position_embeddings", 2**31)
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._prefixes = PrefixCache()

    @torch.inference_mode()
    def generate(self, jobs: Sequence[Job]) -> Iterator[None]:
        """Sets each job's result as soon as it is known, and yields after every pass through the model."""
        unfinished: list[tuple[_Row, States]] = []
        for row in map(self._row, jobs):
            if len(row.prompt) >= self._window:
                row.job.result = TooLong(
                    f"The prompt has {len(row.prompt):,} tokens; the model takes {self._window:,}."
                )
                continue
            if not self._shares_prefixes:
                self._generate_alone(row)
            elif (states := self._prefill(row)) and not row.job.result:
                unfinished.append((row, states))
            yield
        if unfinished:
            yield from self._decode([row for row, _ in unfinished], [states for _, states in unfinished])

    def _row(self, job: Job) -> _Row:
        prompt = self._prompt(job.request.messages)
        choices = {reply: self._encode(reply) for reply in map(choice_reply, job.request.choices)}
        opening = shared_length(*choices.values())  # All choices start alike, so that part needs no decoding.
        opening *= not self._model.config.is_encoder_decoder
        prompt += next(iter(choices.values()), [])[:opening]
        endings = {reply: [*ids[opening:], self._tokenizer.eos_token_id] for reply, ids in choices.items()}
        return _Row(job, prompt, endings, torch.Generator().manual_seed(job.seed))

    def _prompt(self, messages: Sequence[Message]) -> list[int]:
        if not self._tokenizer.chat_template:
            return list(self._tokenizer.encode("".join(f"{m.content}\n\n" for m in messages), verbose=False))
        turns = [message.model_dump() for message in messages]
        try:
            options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
            return self._encode(self._tokenizer.apply_chat_template(turns, **options))
        except TemplateError:
            if messages[0].role != "system":
                raise
        system, first, *rest = messages  # Some templates have no system role.
        return self._prompt([first.replace(content=f"{system.content}\n\n{first.content}"), *rest])

    def _tensor(self, rows: list[list[int]]) -> torch.Tensor:
        return torch.tensor(rows, device=self._model.device)

    def _forward(self, rows: list[list[int]], **options: Any) -> Any:
        with fast_attention():
            return self._model(self._tensor(rows), **options)

    def _generate_alone(self, row: _Row) -> None:
        """We still pick each token, so choices, stops and seeds work as they do in a batch."""

        def pick(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            self._advance(row, scores[0])
            return torch.full_like(scores, -torch.inf).index_fill(1, ids.new_tensor(row.tokens[-1:]), 0)

        ids = self._tensor([row.prompt])
        with fast_attention():
            self._model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=max(row.job.request.enough_tokens, *map(len, row.open_choices.values()), 1),
                do_sample=False,
                num_beams=1,
                logits_processor=[pick],
                stopping_criteria=[lambda ids, scores, **_: ids.new_tensor([row.job.result is not None]).bool()],
            )

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _prefill(self, row: _Row) -> States:
        row.cached, states = self._prefixes.longest(row.prompt[:-1])
        cache = DynamicCache(states or None)
        output = self._forward([row.prompt[row.cached :]], cache=cache, logits_to_keep=1)
        states = [(layer.keys, layer.values) for layer in cache.layers]
        self._prefixes.keep(row.prompt, states)
        self._advance(row, output.logits[0, -1])
        return states

    def _decode(self, rows: list[_Row], states: list[States]) -> Iterator[None]:
        width = max(len(row.prompt) for row in rows)
        cache = _stacked(states, width)
        mask = (
            torch.stack([torch.arange(width) >= width - len(row.prompt) for row in rows]).long().to(self._model.device)
        )
        while rows:
            mask = pad(mask, (0, 1), value=1)
            output = self._forward(
                [row.tokens[-1:] for row in rows],
                attention_mask=mask,
                position_ids=mask.sum(dim=1, keepdim=True) - 1,
                cache=cache,
            )
            for row, logits in zip(rows, output.logits[:, -1], strict=True):
                self._advance(row, logits)
            going = [index for index, row in enumerate(rows) if row.job.result is None]
            if len(going) < len(rows):
                rows, mask = [rows[index] for index in going], mask[going]
                cache.batch_select_indices(going)
            yield

    def _advance(self, row: _Row, logits: torch.Tensor) -> None:
        """Takes the row's next token, and sets its result if that was the last."""
        token = _pick(row, logits.float().cpu())
        row.tokens.append(token)
        request = row.job.request
        if request.choices:
            row.open_choices = {reply: ids[1:] for reply, ids in row.open_choices.items() if ids[0] == token}
            text, finished, exhausted = next(iter(row.open_choices)), len(row.open_choices) == 1, False
        else:
            text = self._tokenizer.decode(row.tokens, skip_special_tokens=True)
            finished = token in self._ends or any(stop in text.lstrip() for stop in request.stop)
            exhausted = len(row.tokens) >= min(request.enough_tokens, self._window - len(row.prompt))
        if finished or exhausted:
            usage = Usage(
                calls=1, prompt_tokens=len(row.prompt), completion_tokens=len(row.tokens), cached_tokens=row.cached
            )
            row.job.result = Reply(text=text, finished=finished, usage=usage)


def _has_plain_attention(model: Any) -> bool:
    """Whether every layer keeps the keys and values of every token, and positions can be given."""
    if model.config.is_encoder_decoder or "position_ids" not in inspect.signature(model.forward).parameters:
        return False
    if getattr(model, "_is_stateful", False):
        return False
    return {*map(type, DynamicCache(config=model.config).layers)} == {DynamicLayer}


def _pick(row: _Row, logits: torch.Tensor) -> int:
    if allowed := [ids[0] for ids in row.open_choices.values()]:
        penalty = torch.full_like(logits, -torch.inf)
        penalty[allowed] = 0
        logits = logits + penalty
    if not row.job.temperature:
        return int(logits.argmax())
    # `torch.multinomial` draws a number for every token of the vocabulary, which takes three times as long.
    shares = (logits.double() / row.job.temperature).softmax(-1).cumsum(-1)
    drawn = torch.rand(1, generator=row.random, dtype=shares.dtype) * shares[-1]
    return int(torch.searchsorted(shares, drawn, right=True))


def _stacked(rows: list[States], width: int) -> Any:
    """One cache for a batch, its rows padded on the left."""

    def stack(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat([pad(tensor, (0, 0, width - tensor.shape[2], 0)) for tensor in tensors])

    return DynamicCache([tuple(map(stack, zip(*layer, strict=True))) for layer in zip(*rows, strict=True)])
