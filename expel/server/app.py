"""The web application, and the server that runs it."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Form, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response
from starlette.staticfiles import StaticFiles

from expel.core.errors import ExpelError, InputError, NotFound, StaleError
from expel.experience import Experience
from expel.server import api, changing, curating, guidance, proxy, runs, skills, trajectories, upstream
from expel.server.guard import Access, Guard
from expel.server.rendering import TEMPLATES, bare_page, local, refusal


def create_app(experience: Experience, access: Access) -> FastAPI:
    app = FastAPI(title="expel", docs_url=None, redoc_url=None, lifespan=upstream.connected)
    app.state.experience, app.state.access = experience, access
    app.include_router(api.router)
    app.include_router(proxy.router)
    for module in (curating, changing, trajectories, runs, guidance, skills):
        app.include_router(module.router, include_in_schema=False)
    for kind in (ExpelError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    @app.get("/static/base.css", include_in_schema=False)
    def shared_style() -> Response:
        return Response(TEMPLATES.get_template("base.css").render(), media_type="text/css")

    app.mount("/static", StaticFiles(packages=[("expel.server", "static")]))

    @app.post("/login", include_in_schema=False)
    def login(token: Annotated[str, Form()] = "", back: Annotated[str, Form()] = "/") -> Response:
        if not access.is_token(token):
            return bare_page("login", 401, back=back, wrong=True)
        response = RedirectResponse(local(back), 303)
        response.set_cookie(*access.cookie, httponly=True, samesite="lax")
        return response

    app.add_middleware(Guard, access=access)
    return app


def serve(experience: Experience, access: Access, port: int, announce: Callable[[str], None]) -> None:
    """Runs until Ctrl-C. `announce` gets the address once it takes connections."""
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {access.host}, port {port}: {error.strerror}. Try --port.") from error
    with listener, suppress(KeyboardInterrupt):
        experience.insights.overview()  # A store that cannot be opened is reported here, and the first page is quick.
        experience.learn_in_background()
        config = uvicorn.Config(
            create_app(experience, access),
            log_level="warning",
            timeout_graceful_shutdown=5,
            server_header=False,
            ws="none",
        )
        logging.getLogger("uvicorn.error").addFilter(_is_news)
        server = uvicorn.Server(config)
        host = f"[{access.host}]" if family == socket.AF_INET6 else access.host
        announce(f"http://{host}:{listener.getsockname()[1]}")
        server.run([listener])


def _is_news(record: logging.LogRecord) -> bool:
    """The guard answers a WebSocket's handshake, so uvicorn's advice to install a library for it would mislead."""
    return not record.getMessage().startswith(("Unsupported upgrade request", "No supported WebSocket library"))


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(
            request, error.status_code, "There is no such page." if error.status_code == 404 else error.detail
        )
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return refusal(request, 400, f"{first['loc'][-1]}: {first['msg']}.")
    if isinstance(error, StaleError):
        return refusal(request, 409, f"{error} Nothing was changed.")
    status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InputError) else 503
    return refusal(request, status, str(error))
