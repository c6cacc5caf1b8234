"""`sika serve` and `sika worker`, each in one process or several."""

import ipaddress
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Annotated

import typer

from sika.cli import local_model
from sika.cli.options import Config, Graphs, Home
from sika.config.locations import Locations
from sika.errors import SetupError, SikaError

_BACKLOG = 2048
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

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

        status = _run_processes(run, workers)
    _exit_at_once(status)


def worker(home: Home = None, config: Config = None, graphs: Graphs = None, workers: _Workers = 1) -> None:
    """Execute a cluster's runs, with no API."""

    def run() -> None:
        from sika.app import ServeOptions
        from sika.cli.server import run_server

        run_server(Locations.find(home, config), ServeOptions(graphs=graphs, cluster_for="sika worker"), [])

    _exit_at_once(_run_processes(run, workers))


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


def _run_processes(run: Callable[[], None], count: int) -> int:
    """Calls `run` in `count` processes, and returns the exit status.

    A process that is killed is replaced. One that fails to start ends them all.
    """
    if count == 1:
        run()
        return 0
    is_stopping, status = False, 0

    def start() -> BaseProcess:
        (process := multiprocessing.get_context("fork").Process(target=_run_child, args=(run,))).start()
        return process

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        for process in running:
            process.terminate()

    running = [start() for _ in range(count)]
    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    while running:
        wait([process.sentinel for process in running], timeout=1)
        for ended in [process for process in running if process.exitcode is not None]:
            running.remove(ended)
            if is_stopping:
                continue
            if (ended.exitcode or 0) > 0:
                status = 1
                stop()
            else:
                running.append(start())
    return status


def _run_child(run: Callable[[], None]) -> None:
    os.setpgrp()  # Ctrl+C is to reach it once, through its parent.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        run()
    except SikaError as error:
        sys.exit(f"sika: {error}")
    _exit_at_once(0)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _exit_at_once(status: int) -> None:
    """Exits without waiting for tools that are stuck in OS threads. All is stored and closed by then."""
    sys.stdout.flush()
    os._exit(status)
