"""`sika migrate`."""

import asyncio

import typer

from sika.cli.options import Config, Home
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.errors import SetupError


def migrate(home: Home = None, config: Config = None) -> None:
    """Copy a SQLite home's data into the PostgreSQL database that the config names. Stop the server first."""
    from rich.progress import Progress

    from sika.storage.transfer import transfer

    locations = Locations.find(home, config)
    settings = LiveConfig(locations).settings.database
    if settings.backend != "postgres":
        raise SetupError("Name the target first: set `database: {backend: postgres, postgres_url: ...}`.")
    with Progress() as progress:
        counts = asyncio.run(transfer(locations.home, settings, progress.track))
    typer.echo(
        f"Copied {counts['users']} users, {counts['threads']} threads and {counts['runs']} runs.\n"
        f"The files stay in {locations.home}. So do sika.db and checkpoints.db, which are no longer used."
    )
