"""serve and mcp."""

from contextlib import suppress
from typing import Annotated

import typer

from expel.cli.command import Call, Output, command
from expel.core.extras import require_extra
from expel.experience import Experience
from expel.settings.options import SERVE

app = typer.Typer()


@command(app, "serve", SERVE)
def serve(
    call: Call,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8765,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(envvar="EXPEL_TOKEN", metavar="TEXT", help="A secret that visitors must give. Use the variable."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that visitors reach it by. It needs a token.")
    ] = None,
    require_scope: Annotated[
        bool, typer.Option("--require-scope", help="Refuse a request to the API or the proxy without X-Expel-Scope.")
    ] = False,
) -> Output:
    """Serve the pages, the HTTP API and, with --base-url, a proxy that adds the guidance to your agent's calls.

    The pages need no chat model and no internet. Stop with Ctrl-C.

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
    """Offer recall, record and the insight list to a coding agent, over MCP on standard input and output.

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
