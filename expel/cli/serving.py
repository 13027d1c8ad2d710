"""serve and mcp."""

from contextlib import suppress
from typing import Annotated

import typer

from expel.cli.command import Call, Output, command
from expel.experience import Experience
from expel.io.extras import require_extra
from expel.settings.options import PAGES, SERVE

app = typer.Typer()


@command(app, "serve", PAGES)
def serve(
    call: Call,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port to listen on. 0 picks a free port.")
    ] = 8765,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. Any address but loopback needs --token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="EXPEL_TOKEN",
            metavar="TEXT",
            help="A secret that clients must send. Prefer the variable, because a flag shows in process lists.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that clients may use to reach the server. Needs --token."),
    ] = None,
    require_scope: Annotated[
        bool, typer.Option("--require-scope", help="Refuse API and proxy requests that have no X-Expel-Scope header.")
    ] = False,
) -> Output:
    """Start a web server with pages for reviewing the store, an HTTP API and a proxy.

    With `--base-url`, the proxy adds the guidance to your agent's model calls and forwards them to that server. The
    pages need no chat model and no internet connection. Press Ctrl-C to stop.

    Example: `expel serve --base-url https://api.openai.com/v1 --insight-model gpt-4.1 --learn-every 20`
    """
    require_extra("server", "expel serve", "fastapi", "uvicorn", "python_multipart")
    from expel.server.app import serve as run_server
    from expel.server.guard import Access

    access = Access.checked(host, token, allow_host or (), require_scope)
    experience = call.experience(create=True)
    run_server(experience, access, port, lambda url: call.progress.say(f"Serving {_served(experience)} at {url}"))
    return Output({"stopped": True}, ["Stopped."])


@command(app, "mcp", SERVE, owns_stdout=True)
def mcp(call: Call) -> Output:
    """Start an MCP server that lets a coding agent recall guidance, record attempts and work with the insights.

    The server talks over standard input and output, so your coding agent starts it.

    Example: `claude mcp add expel -- expel mcp --store ~/.expel/my-project`
    """
    require_extra("server", "expel mcp", "mcp")
    from expel.server.mcp import mcp_server

    experience = call.experience(create=True)
    experience.learn_in_background()
    with suppress(KeyboardInterrupt):
        mcp_server(experience).run()
    return Output(None, [])


def _served(experience: Experience) -> str:
    serving = experience._serving
    store = f"{'' if experience.folder.exists() else 'a new store, '}{experience.folder}"
    if not serving.release:
        return store
    return f"the release {serving.release}, recording " + (
        f"in {store}," if serving.conversations.records else "nothing,"
    )
