"""Gets a conversation past Claude's refusal of a thinking block whose history has changed.

We change a history only where we must, as when a person has deleted an example in it. The client cannot know that.
"""

import json
import logging

import httpx2
from fastapi import Request

from expel.io.limits import load_json
from expel.server import upstream

log = logging.getLogger(__name__)

PATHS = ("messages", "messages/count_tokens")
_REFUSAL = b"bound to a different conversation"
_BETA = "thinking-binding-controls-2026-08-01"


async def forward(request: Request, path: str, body: bytes) -> httpx2.Response:
    """After that refusal the provider is asked to drop the block, unless the client has said what should happen."""
    reply = await upstream.forward(request, path, body)
    if path not in PATHS or reply.status_code != 400 or _REFUSAL not in await upstream.read(reply):
        return reply
    fields = load_json(body.decode(errors="replace"), "The request")
    thinking = {"type": "adaptive"} | (fields.get("thinking") or {})
    if "block_binding" in thinking:
        return reply
    log.warning("The provider refused a thinking block whose history has changed, so it is asked to drop that block.")
    fields["thinking"] = thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    return await upstream.forward(request, path, json.dumps(fields).encode(), ("anthropic-beta", _BETA))
