"""Runs an import from start to end."""

import sqlite3
from pathlib import Path

from sika.config.locations import Locations
from sika.config.settings import Settings
from sika.errors import SetupError
from sika.importer.accounts import import_accounts
from sika.importer.agents import import_agents
from sika.importer.chats import import_chats
from sika.importer.context import Context, Track
from sika.importer.leftovers import leftovers
from sika.importer.memory import import_memory
from sika.importer.report import KINDS, Report
from sika.importer.schedules import import_schedules
from sika.importer.skills import import_skills
from sika.importer.source import Source
from sika.importer.target import open_target

# In the order of `KINDS`. Each may refer to what those before it have brought.
_PARTS = (import_accounts, import_agents, import_skills, import_memory, import_chats, import_schedules)


def import_home(
    source: Source, locations: Locations, settings: Settings, track: Track, *, is_dry_run: bool
) -> Report:
    _require_apart(source.folder, locations.home)
    with open_target(locations, settings, is_dry_run=is_dry_run) as target:
        context = Context(source, target, track)
        report = context.report
        for kind, part in zip(KINDS, _PARTS, strict=True):
            try:
                part(context)
            except (sqlite3.DatabaseError, OSError) as error:
                report.add_error(kind, f"The list of {kind}", error)
    try:
        report.left += leftovers(source)
    except (sqlite3.DatabaseError, OSError) as error:
        report.add_error("", "The list of what else is left", error)
    return report


def _require_apart(source: Path, home: Path) -> None:
    if home.is_relative_to(source) or source.is_relative_to(home / "users"):
        raise SetupError(f"Sika's home, {home}, overlaps with DeerFlow's. Choose another with --home.")
