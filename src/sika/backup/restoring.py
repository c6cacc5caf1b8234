"""Unpacks an archive into an empty folder. Whatever it holds, nothing is written outside that folder.

Restores a backup into a home that has no data.
"""

import asyncio
import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import orjson
from sqlalchemy import Connection

from sika.backup import databases
from sika.backup.archive import (
    FORMAT,
    MANIFEST,
    ROOT,
    SCRATCH_PREFIX,
    TABLES,
    Parts,
    Report,
    Reported,
    is_frame,
    is_passing,
)
from sika.config.locations import Locations
from sika.config.section import MIB
from sika.config.settings import DatabaseSettings
from sika.errors import SetupError
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.home import sole_server
from sika.storage.records import RunStatus, StopReason, now

_MAX_MANIFEST_BYTES = 4096


class DamagedArchiveError(SetupError):
    def __init__(self, problem: object) -> None:
        super().__init__(
            f"The archive is damaged, or is not a Sika backup ({problem}). Nothing was restored."
        )


def unpack(source: IO[bytes], target: Path, report: Report) -> None:
    try:
        with (
            gzip.GzipFile(fileobj=Reported(source, "Unpacking", report), mode="rb") as plain,
            tarfile.open(fileobj=plain, mode="r|") as archive,
        ):
            _check_manifest(archive)
            folders: set[Parts] = {()}
            while entry := archive.next():
                _unpack_one(archive, entry, target, folders)
            while plain.read(MIB):  # The checksum is at the very end.
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, OverflowError) as error:
        raise DamagedArchiveError(error) from error
    if not (target / TABLES).is_file():
        raise DamagedArchiveError(f"it has no {TABLES}")


def _check_manifest(archive: tarfile.TarFile) -> None:
    first = archive.next()
    if not (first and first.name == MANIFEST and first.isreg() and (content := archive.extractfile(first))):
        raise DamagedArchiveError(f"it does not begin with {MANIFEST}")
    manifest = orjson.loads(content.read(_MAX_MANIFEST_BYTES))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise SetupError("The archive was made by a newer Sika. Upgrade to restore it.")


def _unpack_one(archive: tarfile.TarFile, entry: tarfile.TarInfo, target: Path, folders: set[Parts]) -> None:
    """An entry has to be new, and in a folder that we made. So no link is ever written through."""
    root, *below = entry.name.split("/")
    parts = tuple(below)
    if root != ROOT or not parts or parts[:-1] not in folders or parts[-1] in ("", ".", ".."):
        raise DamagedArchiveError(f"{entry.name!r} is out of place")
    path = target.joinpath(*parts)
    if os.path.lexists(path):
        raise DamagedArchiveError(f"{entry.name!r} comes twice")
    if entry.isdir():
        path.mkdir(entry.mode & 0o777 | 0o700)
        folders.add(parts)
    elif entry.issym() and not is_frame(parts):
        path.symlink_to(entry.linkname)
    elif entry.isreg() and (content := archive.extractfile(entry)):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file, MIB)
        path.chmod(entry.mode & 0o777)
        os.utime(path, (entry.mtime, entry.mtime))
    else:
        raise DamagedArchiveError(f"{entry.name!r} is of a kind that a backup does not have there")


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
