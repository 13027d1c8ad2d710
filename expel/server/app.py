"""The web application, and the server that runs it."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Form, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles

from expel.core.errors import ExpelError, InputError, StaleError
from expel.experience import Experience
from expel.server import browsing, changing, curating
from expel.server.guard import Access
from expel.server.rendering import TEMPLATES, bare_page, local

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache, private",
}


def create_app(experience: Experience, access: Access) -> FastAPI:
    app = FastAPI(title="expel", docs_url=None, redoc_url=None)
    app.state.experience = experience
    for module in (curating, changing, browsing):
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

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        path, response = request.scope["path"], Response()
        if refusal := access.refusal(request):
            response = PlainTextResponse(refusal, 403)
        elif path == "/login" or path.startswith("/static/") or access.admits(request):
            response = await proceed(request)
        else:
            response = bare_page("login", 401, back=path if request.method == "GET" else "/", wrong=False)
            response.headers["WWW-Authenticate"] = "Bearer"
        response.headers.update(_HEADERS)
        return response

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
        server = uvicorn.Server(uvicorn.Config(create_app(experience, access), log_level="warning"))
        host = f"[{access.host}]" if family == socket.AF_INET6 else access.host
        announce(f"http://{host}:{listener.getsockname()[1]}")
        server.run([listener])


async def _explain(request: Request, error: Exception) -> Response:
    """The page repeats any text that was typed, so that a refusal loses nothing."""
    if isinstance(error, HTTPException):
        status, message = error.status_code, "There is no such page." if error.status_code == 404 else error.detail
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, message = 400, f"{first['loc'][-1]}: {first['msg']}."
    elif isinstance(error, StaleError):
        status, message = 409, f"{error} Nothing was changed."
    else:
        missing = 404 if request.method == "GET" else 400
        status, message = missing if isinstance(error, InputError) else 503, str(error)
    return bare_page("error", status, message=message, draft=getattr(request.state, "draft", ""))
