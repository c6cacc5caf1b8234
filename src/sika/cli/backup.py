"""`sika backup` and `sika restore`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from sika.backup import packing, restoring
from sika.backup.archive import require_sqlite
from sika.cli.options import Config, Home
from sika.cli.progress import ProgressLines
from sika.config.live import LiveConfig
from sika.config.locations import Locations

_PIPE = Path("-")


def backup(
    file: Annotated[Path, typer.Argument(help="A new .tar.gz file, or - for standard output.")],
    home: Home = None,
    config: Config = None,
) -> None:
    """Write all of a SQLite home into one archive. The server may be running."""
    if file == _PIPE and sys.stdout.isatty():
        raise typer.BadParameter("standard output is a terminal; send it to a file or a pipe")
    locations, lines = _begin(home, config), ProgressLines()
    count = packing.back_up(locations.home, sys.stdout.buffer if file == _PIPE else file, lines)
    if (path := locations.config_file()) and not path.parent.resolve().is_relative_to(locations.home):
        lines.remark(f"{path} and what lies beside it are outside the home, so they are not in the backup.")
    lines.remark(f"Backed up {locations.home}. Threads: {count}.")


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
    locations, lines = _begin(home, config), ProgressLines()
    count = restoring.restore(file, locations, lines, resume_runs=resume_runs)
    lines.remark(f"Restored {locations.home}. Threads: {count}.")


def _begin(home: Path | None, config: Path | None) -> Locations:
    locations = Locations.find(home, config)
    require_sqlite(LiveConfig(locations).settings)
    # As with Ctrl-C, so that the scratch files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return locations
