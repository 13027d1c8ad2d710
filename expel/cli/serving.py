"""serve."""

from importlib.util import find_spec
from typing import Annotated

import typer

from expel.cli.command import Call, Output, command
from expel.cli.options import RECALL
from expel.core.errors import InputError

app = typer.Typer()


@command(app, "serve", RECALL, "Inspect and curate")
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
) -> Output:
    """Open the pages: read and curate the insights, browse trajectories and runs, and try a task.

    They need no chat model and no internet. Stop with Ctrl-C.
    """
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise InputError("The pages need the 'server' extra. In expel's folder, run: pip install \".[server]\"")
    from expel.server.app import serve as run_server
    from expel.server.guard import Access

    access = Access.checked(host, token, allow_host or ())
    experience = call.experience(create=True)
    run_server(experience, access, port, lambda url: call.progress.say(f"Serving {experience.folder} at {url}"))
    return Output({"stopped": True}, ["Stopped."])
