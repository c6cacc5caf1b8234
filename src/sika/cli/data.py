"""The commands that copy a home's data: `sika backup`, `sika restore` and `sika migrate`."""

import asyncio
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from sika.backup import packing, restoring
from sika.backup.archive import require_sqlite
from sika.cli.options import Config, Home
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.section import MIB
from sika.errors import SetupError

_PIPE = Path("-")
_SECONDS_BETWEEN_LINES = 2


def backup(
    file: Annotated[Path, typer.Argument(help="A new .tar.gz file, or - for standard output.")],
    home: Home = None,
    config: Config = None,
) -> None:
    """Write all of a SQLite home into one archive. The server may be running."""
    if file == _PIPE and sys.stdout.isatty():
        raise typer.BadParameter("standard output is a terminal; send it to a file or a pipe")
    locations, lines = _prepare(home, config), _ProgressLines()
    count = packing.back_up(locations.home, sys.stdout.buffer if file == _PIPE else file, lines)
    if (path := locations.config_file()) and not path.parent.resolve().is_relative_to(locations.home):
        lines.message(f"{path} and what lies beside it are outside the home, so they are not in the backup.")
    lines.message(f"Backed up {locations.home}. Threads: {count}.")


def restore(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A backup, or - for standard input.")],
    resume_runs: Annotated[
        bool,
        typer.Option("--resume-runs", help="Let unfinished runs go on. For a backup of a stopped server."),
    ] = False,
    home: Home = None,
    config: Config = None,
) -> None:
    """Unpack a backup into a home that has no data."""
    locations, lines = _prepare(home, config), _ProgressLines()
    count = restoring.restore(file, locations, lines, resume_runs=resume_runs)
    lines.message(f"Restored {locations.home}. Threads: {count}.")


def migrate(home: Home = None, config: Config = None) -> None:
    """Copy a SQLite home's data into the PostgreSQL database that the config names. Stop the server first."""
    from rich.progress import Progress

    from sika.storage.transfer import transfer

    locations = Locations.find(home, config)
    settings = LiveConfig(locations, quiet=True).settings.database
    if settings.backend != "postgres":
        raise SetupError("Name the target first: set `database: {backend: postgres, postgres_url: ...}`.")
    with Progress() as progress:
        counts = asyncio.run(transfer(locations.home, settings, progress.track))
    typer.echo(
        f"Copied {counts['users']} users, {counts['threads']} threads and {counts['runs']} runs.\n"
        f"The files stay in {locations.home}. So do sika.db and checkpoints.db, which are no longer used."
    )


def _prepare(home: Path | None, config: Path | None) -> Locations:
    locations = Locations.find(home, config)
    require_sqlite(LiveConfig(locations, quiet=True).settings)
    # As with Ctrl-C, so that the scratch files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return locations


class _ProgressLines:
    """Shows progress on standard error as plain lines, which suit a terminal and cron's mail alike."""

    def __init__(self) -> None:
        self._stage = ""
        self._shown_at = 0.0
        self._is_finished = False

    def progress(self, stage: str, done: int, total: int | None = None) -> None:
        is_due = time.monotonic() - self._shown_at > _SECONDS_BETWEEN_LINES
        if stage != self._stage or is_due or (done == total and not self._is_finished):
            self._stage, self._shown_at, self._is_finished = stage, time.monotonic(), done == total
            share = f" of {total / MIB:.1f} MiB ({done / total:.0%})" if total else " MiB"
            self.message(f"{stage}: {done / MIB:.1f}{share}")

    def message(self, text: str) -> None:
        typer.echo(text, err=True)
