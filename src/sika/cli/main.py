"""The `sika` command."""

import sys

import typer

from sika.cli.chat.command import chat
from sika.errors import SikaError, means_disk_full


def make_app(*, only_chat: bool = False) -> typer.Typer:
    """Gathers the commands. All but `chat` import parts of the server, which takes a second."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Sika, a self-hosted agent gateway.")(lambda: None)
    if only_chat:
        app.command()(chat)
        return app

    from sika.cli import accounts, data, doctor, importing, serve

    for command in (serve.serve, chat, serve.worker, data.migrate, doctor.doctor, data.backup, data.restore):
        app.command()(command)
    app.add_typer(importing.app, name="import")
    app.add_typer(accounts.user, name="user")
    app.add_typer(accounts.token, name="token")
    return app


def main() -> None:
    """Runs the command line, and reports Sika's own errors and a full disk without a traceback."""
    try:
        make_app(only_chat=sys.argv[1:2] == ["chat"])(prog_name="sika")
    except SikaError as error:
        sys.exit(f"sika: {error}")
    except OSError as error:
        if not means_disk_full(error):
            raise
        sys.exit("sika: The disk is full.")
