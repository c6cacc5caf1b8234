"""`sika serve` and `sika worker`, each in one process or several."""

import ipaddress
import socket
from contextlib import ExitStack
from typing import Annotated

import typer

from sika.cli import local_model
from sika.cli.options import Config, Graphs, Home
from sika.cli.processes import exit_at_once, run_processes
from sika.config.locations import Locations
from sika.errors import SetupError

_BACKLOG = 2048

_Workers = Annotated[
    int, typer.Option(min=1, max=256, help="How many processes. Several need PostgreSQL and Redis.")
]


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
    graphs: Graphs = None,
    workers: _Workers = 1,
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
        host = "localhost" if ipaddress.ip_address(bound).is_unspecified else bound
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

        def run() -> None:
            # Imported here, so that the other commands start quickly.
            from sika.app import ServeOptions
            from sika.cli.server import run_server

            options = ServeOptions(address, models, no_auth, graphs, "--workers" if workers > 1 else None)
            run_server(Locations.find(home, config), options, [listener])

        status = run_processes(run, workers)
    exit_at_once(status)


def worker(home: Home = None, config: Config = None, graphs: Graphs = None, workers: _Workers = 1) -> None:
    """Execute a cluster's runs, with no API."""

    def run() -> None:
        from sika.app import ServeOptions
        from sika.cli.server import run_server

        run_server(Locations.find(home, config), ServeOptions(graphs=graphs, cluster_for="sika worker"), [])

    exit_at_once(run_processes(run, workers))


def _listen(host: str, port: int, *, only_loopback: bool) -> socket.socket:
    """Opens the listening socket. It comes first, so that a busy port is reported before anything slow."""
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
