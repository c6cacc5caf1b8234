"""The `sika` command."""

import sys

import typer

from sika.cli import accounts, data, doctor, importing, serve
from sika.errors import SikaError, means_disk_full

app = typer.Typer(
    help="Sika, a self-hosted agent gateway.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.command()(serve.worker)
app.command()(data.migrate)
app.command()(doctor.doctor)
app.command()(data.backup)
app.command()(data.restore)
app.add_typer(importing.app, name="import")
app.add_typer(accounts.user, name="user")
app.add_typer(accounts.token, name="token")


def main() -> None:
    """Runs the command line, and reports Sika's own errors and a full disk without a traceback."""
    try:
        app(prog_name="sika")
    except SikaError as error:
        sys.exit(f"sika: {error}")
    except OSError as error:
        if not means_disk_full(error):
            raise
        sys.exit("sika: The disk is full.")
