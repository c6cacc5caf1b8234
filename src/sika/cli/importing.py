"""`sika import`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sika.cli.options import Config, Home
from sika.config.live import LiveConfig
from sika.config.locations import Locations

if TYPE_CHECKING:
    from sika.importer.report import Report

app = typer.Typer(help="Bring in the data of another program.", no_args_is_help=True)


@app.command()
def deerflow(
    folder: Annotated[Path, typer.Argument(help="DeerFlow's home, such as backend/.deer-flow.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be imported, and import nothing.")
    ] = False,
    database: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: data/deerflow.db in that folder.")
    ] = None,
    checkpoints: Annotated[
        Path | None, typer.Option(metavar="FILE", help="If DeerFlow's `checkpointer` has a file of its own.")
    ] = None,
    home: Home = None,
    config: Config = None,
) -> None:
    """Import accounts, chats, agents, skills, memory and schedules from DeerFlow 2 on SQLite."""
    # Imported here, so that the other commands start quickly.
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from sika.importer.deerflow import import_home
    from sika.importer.source import open_source

    locations = Locations.find(home, config)
    settings = LiveConfig(locations, quiet=True).settings
    # As with Ctrl-C, so that the scratch files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bars = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    with open_source(folder.expanduser(), database, checkpoints) as source, bars:
        report = import_home(source, locations, settings, bars.track, is_dry_run=dry_run)
    _show(report, dry_run)
    typer.echo(
        "\nThis was a dry run: nothing was imported." if dry_run else f"\nImported into {locations.home}."
    )
    raise typer.Exit(1 if report.failed else 0)


def _show(report: "Report", is_dry_run: bool) -> None:
    from sika.importer.report import KINDS, Outcome

    row = "{:<14}{:>10}{:>17}{:>7}".format
    typer.echo(row("", "to import" if is_dry_run else "imported", "imported before", "left"))
    for kind in KINDS:
        typer.echo(row(kind, *(report.counts[kind, outcome] for outcome in Outcome)))
    sections = {"Damaged or unreadable, and left": report.failed, "Left": report.left, "Notes": report.notes}
    for heading, lines in sections.items():
        if lines:
            typer.echo(f"\n{heading}:")
        for line in lines:
            # Names are the users' own, and must not steer the terminal.
            typer.echo("  " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))
