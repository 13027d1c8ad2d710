"""Text to unit vectors. Each function loads a model and returns an `Embedder`."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from expel.core.errors import ExpelError
from expel.core.protocols import Embedder, Vectors
from expel.io.inherited import after_fork, never_free
from expel.models.connection import Connection
from expel.models.hub import require_local_extra, silence_telemetry

log = logging.getLogger(__name__)

_ONNX_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_ONNX_TOKENS = 256
_ENDPOINT_BYTES = 8000
_BATCH = 32
_MAY_BE_THE_TEXT = (400, 413, 422, 500)
_SHORTEST = 32
_STAND_IN = "Untitled"


def onnx_minilm() -> Embedder:
    """all-MiniLM-L6-v2 with the vectors of sentence-transformers, but without torch."""
    return _onnx_minilm(os.getpid())


@cache
def _onnx_minilm(process: int) -> Embedder:
    """The child of a fork loads its own, since it lacks the threads of its parent's."""
    silence_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Idle, it would still take a core.
    session = onnxruntime.InferenceSession(_download("onnx/model.onnx"), options, providers=["CPUExecutionProvider"])
    after_fork(lambda: never_free(session))
    tokenizer = _tokenizer(Path(_download("tokenizer.json")))

    def embed(texts: Sequence[str]) -> Any:
        encoded = [list(tokenizer.encode(text).ids) for text in texts]
        ids = np.zeros((len(texts), max(map(len, encoded))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(encoded):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return (session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)

    return _batched(embed)


@cache
def sentence_transformer(name: str) -> Embedder:
    require_local_extra(f"The embedder {name}")
    silence_telemetry()
    import torch
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name)
    after_fork(lambda: torch.set_num_threads(1))  # It would wait for its parent's threads.
    return _batched(lambda texts: model.encode(list(texts), show_progress_bar=False))


def endpoint(name: str, connection: Connection) -> Embedder:
    """A text is cut to OpenAI's limit of 8,192 tokens, each of which is at least a byte, and further if it is refused.

    One that is refused at any length gets the vector of a stand-in, so that it keeps no other task from being found.
    """
    import openai

    from expel.io.http import refused_certificate
    from expel.models.faults import classify

    patient = openai.OpenAI(**connection.client_options(), timeout=connection.timeout, max_retries=connection.retries)
    hasty, warn_once = patient.with_options(max_retries=0), cache(partial(log.warning, "%s %s", name))

    def ask(client: openai.OpenAI, texts: Sequence[str]) -> list[list[float]]:
        response = client.embeddings.create(
            model=name, input=list(texts), encoding_format="float", extra_body=connection.extra_body
        )
        return [item.embedding for item in sorted(response.data, key=lambda item: item.index or 0)]  # Gemini omits 0.

    def fitted(texts: Sequence[str], stand_in: list[list[float]] | None = None) -> list[list[float]]:
        """A refusal is put down to the texts if it says so, or if it recurs once the server has taken the stand-in."""
        try:
            return ask(hasty, texts)
        except openai.APIError as error:
            too_long = classify(error, (), connection).kind == "too long"
            if not (too_long or getattr(error, "status_code", None) in _MAY_BE_THE_TEXT):
                return ask(patient, texts)
        if not (too_long or stand_in):
            return fitted(texts, ask(patient, [_STAND_IN]))
        if half := len(texts) // 2:
            return fitted(texts[:half]) + fitted(texts[half:])
        if len(text := texts[0]) > _SHORTEST:
            warn_once("refused a text, so such texts are compared by their beginnings.")
            return fitted([text[: len(text) * 3 // 4]])
        warn_once("refused a text at any length, so that task is matched only by its rare words.")
        return stand_in or ask(patient, [_STAND_IN])

    def embed(texts: Sequence[str]) -> Any:
        try:
            return fitted([text.encode()[:_ENDPOINT_BYTES].decode(errors="ignore") or " " for text in texts])
        except openai.APIConnectionError as error:
            server = error.request.url.netloc.decode()
            silent = f"No reply came from {server}. Is it running, and is its address right?"
            raise ExpelError(refused_certificate(error, server) or silent) from error

    return _batched(embed)


def _batched(embed: Callable[[Sequence[str]], Any]) -> Embedder:
    def embedder(texts: Sequence[str]) -> Vectors:
        batches = [embed(texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH)]
        vectors: Vectors = np.concatenate(batches, dtype=np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors

    return embedder


def _download(file: str) -> str:
    """Asks the hub only for a file that is not here yet, so that a start needs no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    known = try_to_load_from_cache(_ONNX_REPOSITORY, file)
    return known if isinstance(known, str) else hf_hub_download(_ONNX_REPOSITORY, file)


def _tokenizer(path: Path) -> Any:
    """The file pads and cuts to 128 tokens. It is edited as JSON because tokenizers 1.0 has no setters."""
    from tokenizers import Tokenizer

    config = json.loads(path.read_text(encoding="utf-8"))
    config["padding"] = None
    config["truncation"]["max_length"] = _ONNX_TOKENS
    tokenizer = Tokenizer.from_str(json.dumps(config))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
