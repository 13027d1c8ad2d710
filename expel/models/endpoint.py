"""Any server that speaks OpenAI's chat completions API."""

import asyncio
import logging
import os
import random
import ssl
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2
import openai

from expel.core.chat import CHOICE_FIELD, Reply, Request, object_schema
from expel.core.errors import ModelError, Stop, TooLong, Truncated
from expel.core.records import Usage
from expel.core.text import digest
from expel.models.completions import Completion, Failed, read_completion
from expel.models.connection import Connection
from expel.models.faults import Fault, classify
from expel.models.throttle import Throttle
from expel.models.window import Window

with suppress(ImportError):
    import httpx  # noqa: F401  The SDK looks into it, and fails if another thread is loading it for Chroma just then.

log = logging.getLogger(__name__)

_LIMITS = ("max_tokens", "max_completion_tokens")
_SCHEMA = "response_format"
_WIDEN = "Raise its context window (Ollama: OLLAMA_CONTEXT_LENGTH)."
_LOST_CALLS_IN_AN_OUTAGE = 8
_OUR_KEY: openai.RequestOptions = {"security": {"bearer_auth": True}}
"""And never an admin key from the variables."""


class Endpoint:
    """Retries what may pass, and does without optional fields that the server turns down."""

    def __init__(
        self, name: str, connection: Connection, *, temperature: float | None = None, reply_tokens: int | None = None
    ) -> None:
        self.name = name
        self._connection = connection
        self._client = openai.AsyncOpenAI(
            **connection.client_options(),
            timeout=openai.Timeout(connection.timeout, connect=min(connection.timeout, 5)),
            max_retries=0,
            # The default client looks through all its connections at each request.
            http_client=openai.DefaultAioHttpClient(verify=_tls(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))),
        )
        self._temperature = temperature
        self._reply_tokens = reply_tokens
        self._refused_fields: set[str] = set()
        self._refused_schemas: set[str] = set()
        self._throttle, self._window = Throttle(), Window()
        self._lost_in_a_row = 0
        self._warnings: set[str] = set()

    async def reply(self, request: Request) -> Reply:
        """Its tokens include those of any request that was sent to see whether the server read the whole prompt."""
        completion, probes = await self._complete(request), list[Usage]()

        async def count(probe: Request) -> int:
            answered = await self._complete(probe)
            probes.append(answered.to_reply(probe).usage.replace(calls=0))
            return answered.tokens_read

        read, reply = completion.tokens_read, completion.to_reply(request)
        if cut := await self._window.cut(request, read, count) if read else False:
            raise Truncated(f"{self.name}: The server read only {read:,} tokens of a longer prompt. {_WIDEN}")
        if cut is None:
            self._warn_once(f"counts too few tokens for a prompt, so the server may be cutting prompts. {_WIDEN}")
        if not reply.finished:
            self._warn_once("had a reply cut off at a length limit. Raise --reply-tokens, or the server's limit.")
        return reply.replace(usage=sum(probes, reply.usage)) if probes else reply

    async def close(self) -> None:
        await self._client.close()

    async def _complete(self, request: Request) -> Completion:
        """A short wait that the server asks for uses up only that share of a retry, so patience is the same.

        A field, or one schema, is given up for good only once a request has gone through without it.
        """
        failures, suspects = 0.0, dict[str, Fault]()
        while True:
            async with self._throttle.turn() as refused:
                fields = self._optional_fields(request, self._refused_fields | suspects.keys())
                try:
                    completion = await self._ask(request, fields)
                except (openai.OpenAIError, ValueError, Failed) as error:
                    fault = classify(error, fields, self._connection)
                else:
                    self._do_without(suspects, request)
                    return completion
                if fault.throttled:
                    refused()
            if fault.field:
                suspects[fault.field] = fault
            elif fault.kind in ("transient", "unreachable") and failures < self._connection.retries:
                backoff = min(0.5 * 3**failures, 32) if fault.throttled else min(0.5 * 2**failures, 8)
                await asyncio.sleep(
                    backoff * random.uniform(1, 1.25) if fault.retry_after is None else fault.retry_after
                )
                failures += min(1, (fault.retry_after or backoff) / backoff)
            else:
                raise self._give_up(fault)

    async def _ask(self, request: Request, fields: dict[str, Any]) -> Completion:
        body = {"model": self.name, "messages": [message.as_sent() for message in request.messages], **fields}
        body |= {**self._connection.extra_body, **({"tools": request.tools} if request.tools else {})}
        response = await self._client.post("/chat/completions", body=body, cast_to=httpx2.Response, options=_OUR_KEY)
        completion = read_completion(response.json())
        self._lost_in_a_row = 0
        return completion

    def _optional_fields(self, request: Request, refused: Set[str]) -> dict[str, Any]:
        """The older name of the limit comes first. Some servers ignore the newer, but none ignores the older."""
        own = self._connection.extra_body.keys()
        limit = next((name for name in _LIMITS if name not in refused), _LIMITS[0])
        schema = _response_format(request)
        fields = {
            "temperature": self._temperature,
            limit: None if own & {*_LIMITS} else self._reply_tokens,
            _SCHEMA: None if self._refused_schemas and digest(schema) in self._refused_schemas else schema,
        }
        return {name: value for name, value in fields.items() if value is not None and name not in {*refused, *own}}

    def _do_without(self, refused: Mapping[str, Fault], request: Request) -> None:
        for field in refused.keys() & {"temperature", _LIMITS[-1]}:
            self._warn_once(f"does not take `{field}`, so it is left out.", probed=False)
        if fault := refused.get(_SCHEMA):
            self._refused_schemas.add(digest(_response_format(request)))
            kind = "a choice" if request.choices else "a reply"
            self._warn_once(f"refused the JSON schema for {kind}, so that one is left out.", fault.message)
        self._refused_fields |= refused.keys() - {_SCHEMA}

    def _give_up(self, fault: Fault) -> ModelError | Stop:
        self._lost_in_a_row += fault.kind == "transient"
        hopeless = fault.kind in ("fatal", "unreachable") or self._lost_in_a_row >= _LOST_CALLS_IN_AN_OUTAGE
        return (Stop if hopeless else TooLong if fault.kind == "too long" else ModelError)(
            f"{self.name}: {fault.message}"
        )

    def _warn_once(self, message: str, detail: str = "", *, probed: bool = True) -> None:
        """`probed` marks in the log's record a fault for which `doctor` has a check of its own."""
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s %s%s", self.name, message, detail and f" {detail}", extra={"probed": probed})


@cache
def _tls(*certificates: str | None) -> ssl.SSLContext:
    """Loading the trusted certificates takes longer than the rest of a `run`, so each set of them is loaded once."""
    return httpx2.create_ssl_context()


def _response_format(request: Request) -> dict[str, Any] | None:
    choice = object_schema(**{CHOICE_FIELD: {"type": "string", "enum": list(request.choices)}})
    name, schema = ("choice", choice) if request.choices else ("reply", request.reply_schema)
    return schema and {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}
