"""Which scope a request is for. Every route gets its `Experience` here, and in no other way."""

import re
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.types import Scope

from expel.core.errors import InputError
from expel.experience import Experience

HEADER = "x-expel-scope"
_PREFIXED = re.compile(r"(/s/[0-9a-f]{32})(/.*)?")
"""A scope's pages have addresses of their own, so that two tabs can show two scopes."""


def without_prefix(scope: Scope) -> Scope:
    found = _PREFIXED.fullmatch(scope["path"])
    return {**scope, "path": found[2] or "/", "expel.prefix": found[1]} if found else scope


def prefix_of(request: Request) -> str:
    return str(request.scope.get("expel.prefix", ""))


def is_confined(request: Request) -> bool:
    """Whether the caller is held to one scope, and must not learn of the others."""
    return bool(request.app.state.experience.scope) or HEADER in request.headers


def experience_of(request: Request) -> Experience:
    store: Experience = request.app.state.experience
    named = {*map(_decoded, request.headers.getlist(HEADER)), *filter(None, [store.scope])}
    if prefix := prefix_of(request):
        if not (name := store._folders.name_of(prefix.removeprefix("/s/"))):
            del request.scope["expel.prefix"]  # So the error's page leads out of it.
            raise HTTPException(404, "There is no such scope. It may have been deleted.")
        named.add(name)
    if len(named) > 1:
        raise HTTPException(403, "This request is for another scope than the one that it is held to.")
    return store.scoped(named.pop()) if named and not store.scope else store


async def for_a_program(request: Request) -> Experience:
    experience = experience_of(request)
    if request.app.state.access.require_scope and not experience.scope:
        raise InputError("This server needs a scope. Name it in the header X-Expel-Scope.")
    return experience


Scoped = Annotated[Experience, Depends(for_a_program)]


def _decoded(header: str) -> str:
    try:
        return header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header
