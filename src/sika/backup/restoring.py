"""Restores a backup into a home that has no data."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from sqlalchemy import Connection

from sika.backup import databases
from sika.backup.layout import SCRATCH_PREFIX, TABLES, is_passing
from sika.backup.report import Report
from sika.backup.unpacking import unpack
from sika.config.locations import Locations
from sika.config.settings import DatabaseSettings
from sika.errors import SetupError
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.home import sole_server
from sika.storage.records import RunStatus, StopReason, now

# An operator may have put these in place for the new machine.
_SET_UP = ("config.yaml", ".env")
_WHY = "The run was unfinished in the backup that this server was restored from."


def restore(source: IO[bytes], locations: Locations, report: Report, *, resume_runs: bool) -> int:
    """Returns the number of threads. The home gains nothing until the whole archive has been checked."""
    home = locations.home
    locations.create_home()
    try:
        _require_no_data(home)
        # Inside the home, which may be a mounted volume that cannot be renamed.
        with sole_server(home), TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=home) as folder:
            unpack(source, staged := Path(folder), report)
            if stopped := asyncio.run(_prepare(staged, resume_runs=resume_runs)):
                report.remark(f"Unfinished runs, which end as interrupted at the first start: {stopped}.")
            count = len(databases.thread_ids(staged))
            _move_in(staged, home, report)
    except OSError as error:
        raise SetupError(f"The restore failed: {error}.") from error
    return count


def _require_no_data(home: Path) -> None:
    names = sorted(path.name for path in home.iterdir())
    if data := [name for name in names if not (is_passing(name) or name in _SET_UP)]:
        raise SetupError(
            f"{home} is not empty: it has {', '.join(data[:3])}. A restore overwrites nothing. "
            "Move that folder away, or choose another with --home."
        )


async def _prepare(staged: Path, *, resume_runs: bool) -> int:
    """Opening brings an older schema up to date, and refuses a newer one."""
    async with Database.open(staged, DatabaseSettings()) as database:
        return 0 if resume_runs else await database.write(_stop_runs)


def _stop_runs(db: Connection) -> int:
    """The original went on after the backup, so going on from here would repeat its tool calls."""
    stale = [run for run in runs.all_active(db) if not (run.due_at and run.due_at > now())]
    for run in stale:
        reason = StopReason.ROLLBACK if run.stop_reason is StopReason.ROLLBACK else StopReason.INTERRUPT
        # The server carries out the stop, which keeps the input. A delayed run has no turn in which to do so.
        status = {"status": RunStatus.INTERRUPTED} if run.due_at else {}
        runs.update(db, run, stop_reason=reason, cancel_reason=run.cancel_reason or _WHY, **status)
    return len(stale)


def _move_in(staged: Path, home: Path, report: Report) -> None:
    os.sync()
    _require_no_data(home)  # `sika user add` takes no lock.
    home.chmod(0o700)
    for path in sorted(staged.iterdir(), key=lambda path: path.name == TABLES):
        if not os.path.lexists(home / path.name):
            path.rename(home / path.name)
        elif path.name in _SET_UP:
            report.remark(f"Kept the {path.name} that was there. The backup's own is still in the archive.")
