"""Sorts an endpoint's errors by what to do about them."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

import aiohttp
import openai

from expel.core.text import one_line
from expel.io.http import refused_certificate
from expel.models.completions import Failed
from expel.models.connection import Connection

Kind = Literal["transient", "unreachable", "request", "too long", "fatal"]
"""Try again; try again, then stop the run; give up on this request; send less; stop the run."""

_LONGEST_WAIT = 120.0
_BAD_KEY = "The key was refused; check {key}."
_NO_BALANCE = "The account has no balance left."
_FILTERED = "The provider's content filter refused this request."
_TOO_LONG = "The prompt is too long for the model, even when shortened."
_BY_WORDING: tuple[tuple[Kind, str, str], ...] = (
    ("fatal", _NO_BALANCE, "insufficient_quota"),  # OpenAI
    ("fatal", _NO_BALANCE, "credit balance is too low"),  # Anthropic
    ("fatal", _BAD_KEY, "API_KEY_INVALID|API key (not valid|expired)|pass a valid API key"),  # Gemini
    ("request", _FILTERED, "content_filter|content_policy_violation|ContentPolicyViolation"),  # Azure, LiteLLM
    ("request", _FILTERED, "flagged_input|requires moderation|was flagged"),  # OpenRouter, OpenAI
    ("request", _FILTERED, "Content Exists Risk"),  # DeepSeek
    ("too long", _TOO_LONG, "context_length_exceeded|maximum context (length|limit)"),  # OpenAI, vLLM, Mistral
    ("too long", _TOO_LONG, "tokens exceed the configured limit|exceeds the context window"),  # OpenAI
    ("too long", _TOO_LONG, "max_tokens must be at least 1"),  # vLLM
    ("too long", _TOO_LONG, "exceed_context_size|context size has been exceeded|available context size"),  # llama.cpp
    ("too long", _TOO_LONG, "too large to process|input is larger than the max context"),  # llama.cpp's embeddings
    ("too long", _TOO_LONG, "input length exceeds the context length"),  # Ollama's embeddings
    ("too long", _TOO_LONG, "prompt is too long|exceed context limit|request_too_large"),  # Anthropic
    ("too long", _TOO_LONG, "exceeds the maximum number of tokens allowed"),  # Gemini
    ("too long", _TOO_LONG, "longer than the model's context length"),  # SGLang
    ("too long", _TOO_LONG, r"`inputs` (tokens \+ `max_new_tokens` must be|must have less than)"),  # TGI
    ("too long", _TOO_LONG, "ContextWindowExceeded|Input is too long"),  # LiteLLM, Bedrock
)
"""These go before the status, which providers do not agree on."""
_BY_STATUS: dict[int, tuple[Kind, str]] = {
    401: ("fatal", _BAD_KEY),
    402: ("fatal", _NO_BALANCE),
    403: ("fatal", "The key may not use this model; check {key} and --model."),
    404: ("fatal", "The server does not know this model or path; check --model and --base-url (it often ends in /v1)."),
    413: ("too long", _TOO_LONG),
}
_RETRY_DELAY = re.compile(r'retryDelay\\*"\s*:\s*\\*"(\d+(?:\.\d+)?)s')
"""Gemini's, in the body."""


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str
    retry_after: float | None = None
    throttled: bool = False
    field: str | None = None
    """An optional field to leave out of the next try."""


def classify(error: Exception, sent: Collection[str], connection: Connection) -> Fault:
    """`sent` names the request's optional fields."""
    if isinstance(error, openai.APIStatusError):
        return _of_response(error.status_code, error.response.text, error.response.headers, sent, connection)
    if isinstance(error, Failed):
        return _of_response(error.status, error.body, {}, sent, connection)
    if not isinstance(error, openai.APIConnectionError):
        return Fault("transient", "The server's reply was not a chat completion.")
    cause = error.__cause__ and error.__cause__.__cause__  # The SDK reports even a dropped connection as a timeout.
    server = error.request.url.netloc.decode()
    if refused := refused_certificate(error, server):
        return Fault("fatal", refused)
    if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Fault("unreachable", f"Could not connect to {server}. Is it running, and is --base-url right?")
    if isinstance(cause, TimeoutError):
        return Fault("transient", "No reply in time. Raise --timeout, or lower --concurrency.")
    return Fault("transient", "The connection broke before the reply was whole.")


def _of_response(
    status: int, body: str, headers: Mapping[str, str], sent: Collection[str], connection: Connection
) -> Fault:
    """The key is kept out of the message, which gets stored."""
    said = _message(body).replace(connection.api_key, "[key]") if connection.api_key else _message(body)
    detail = f"(HTTP {status}: {one_line(said)[:300]})"
    worded = ((kind, advice) for kind, advice, words in _BY_WORDING if re.search(words, body, re.IGNORECASE))
    if known := next(worded, _BY_STATUS.get(status)):
        return Fault(known[0], f"{known[1].format(key=connection.key_source)} {detail}")
    if status in (408, 409, 429) or status >= 500:
        wait = _retry_after(body, headers)
        if wait is not None and wait > _LONGEST_WAIT:
            return Fault("fatal", f"The server asks for a wait of {wait:.0f} s. {detail}")
        return Fault("transient", f"The server keeps failing. {detail}", retry_after=wait, throttled=status == 429)
    # Servers without structured output word their refusal in many ways, so it is the first suspect.
    suspects = [field for field in sent if field in body] or [field for field in sent if field == "response_format"]
    return Fault("request", f"The server refused the request. {detail}", field=next(iter(suspects), None))


def _message(body: str) -> str:
    """Gemini puts its error into a list."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        value = json.loads(body)
        value = value[0] if isinstance(value, list) else value
        return str(value.get("error", value)["message"])
    return body


def _retry_after(body: str, headers: Mapping[str, str]) -> float | None:
    header = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(delay[1] if (delay := _RETRY_DELAY.search(body)) else header))
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    return None
