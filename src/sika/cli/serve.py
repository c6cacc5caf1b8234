"""`sika serve`."""

import os
import socket
import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from sika.cli import local_model
from sika.cli.options import Config, Home
from sika.config.locations import Locations
from sika.errors import SetupError

_BACKLOG = 2048


def serve(
    model_id: Annotated[
        str | None,
        typer.Argument(metavar="[HF_ID]", help=f"With --local-model. Default: {local_model.DEFAULT_MODEL}"),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 2026,
    home: Home = None,
    config: Config = None,
    local: Annotated[
        bool,
        typer.Option("--local-model", help="Download an open model and run it here, as the default model."),
    ] = False,
) -> None:
    """Start the server."""
    if model_id and not local:
        raise typer.BadParameter("a model id goes with --local-model")
    with ExitStack() as resources:
        listener = resources.enter_context(_listen(host, port))
        models = [resources.enter_context(local_model.running(model_id))] if local else []
        # Imported here, so that the other commands start quickly.
        from sika.cli.server import run_server

        run_server(Locations.find(home, config), models, listener)
    # All is stored and closed. An ordinary exit would wait for any tool that is stuck in a thread.
    sys.stdout.flush()
    os._exit(0)


def _listen(host: str, port: int) -> socket.socket:
    """Done first, so that a busy port is reported before anything slow."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port or --host."
        ) from error
