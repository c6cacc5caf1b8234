"""`sika serve`."""

import ipaddress
import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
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
    host: Annotated[str, typer.Option(envvar="GATEWAY_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, envvar="GATEWAY_PORT", help="The port to listen on.")
    ] = 2026,
    home: Home = None,
    config: Config = None,
    graphs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A langgraph.json, whose graphs are hosted too.")
    ] = None,
    local: Annotated[
        bool,
        typer.Option("--local-model", help="Download an open model and run it here, as the default model."),
    ] = False,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="No login, for one person on their own machine.")
    ] = False,
) -> None:
    """Start the server."""
    if model_id and not local:
        raise typer.BadParameter("a model id goes with --local-model")
    with ExitStack() as resources:
        listener = resources.enter_context(_listen(host, port, only_loopback=no_auth))
        bound, port = listener.getsockname()[:2]
        models = [resources.enter_context(local_model.running(model_id))] if local else []
        # Imported here, so that the other commands start quickly.
        from sika.app import ServeOptions
        from sika.cli.server import run_server

        name = (
            "localhost"
            if ipaddress.ip_address(bound).is_unspecified
            else f"[{bound}]"
            if ":" in bound
            else bound
        )
        run_server(
            Locations.find(home, config),
            ServeOptions(f"http://{name}:{port}", models, no_auth, graphs),
            listener,
        )
    # All is stored and closed. An ordinary exit would wait for any tool that is stuck in a thread.
    sys.stdout.flush()
    os._exit(0)


def _listen(host: str, port: int, *, only_loopback: bool) -> socket.socket:
    """Done first, so that a busy port is reported before anything slow."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = str(socket.getaddrinfo(host or None, port, family, flags=socket.AI_PASSIVE)[0][4][0])
        if only_loopback and not ipaddress.ip_address(address).is_loopback:
            raise SetupError("--no-auth serves this machine alone. Leave out --host, or leave out --no-auth.")
        return socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port or --host."
        ) from error
