"""Restores a backup into a home that has no data."""

import asyncio
import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO

import orjson
from sqlalchemy import Connection

from sika.backup import archive, databases
from sika.backup.archive import Parts, ProgressReader, ProgressReporter
from sika.config.locations import Locations
from sika.config.section import MIB
from sika.config.settings import DatabaseSettings
from sika.errors import SetupError
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.home import server_lock
from sika.storage.records import RunStatus, StopReason, now
from sika.workspace import scratch

_MAX_MANIFEST_BYTES = 4096
# An operator may have put these in place for the new machine.
_CONFIG_FILES = ("config.yaml", ".env")
_CANCEL_REASON = "The run was unfinished in the backup that this server was restored from."


class DamagedArchiveError(SetupError):
    def __init__(self, problem: object) -> None:
        super().__init__(
            f"The archive is damaged, or is not a Sika backup ({problem}). Nothing was restored."
        )


def restore(source: IO[bytes], locations: Locations, reporter: ProgressReporter, *, resume_runs: bool) -> int:
    """Restore a backup, and return the number of threads.

    The home gains nothing until the whole archive has been checked.
    """
    home = locations.home
    locations.create_home()
    try:
        _require_no_data(home)
        # Inside the home, which may be a mounted volume that cannot be renamed.
        with server_lock(home), scratch.new_folder(home) as staged:
            _unpack(source, staged, reporter)
            if stopped := asyncio.run(_prepare_database(staged, resume_runs=resume_runs)):
                reporter.message(f"Unfinished runs, which end as interrupted at the first start: {stopped}.")
            count = len(databases.thread_ids(staged))
            _move_in(staged, home, reporter)
    except OSError as error:
        raise SetupError(f"The restore failed: {error}.") from error
    return count


def _require_no_data(home: Path) -> None:
    names = sorted(path.name for path in home.iterdir())
    if data := [name for name in names if not (archive.is_transient(name) or name in _CONFIG_FILES)]:
        raise SetupError(
            f"{home} is not empty: it has {', '.join(data[:3])}. A restore overwrites nothing. "
            "Move that folder away, or choose another with --home."
        )


def _unpack(source: IO[bytes], target: Path, reporter: ProgressReporter) -> None:
    """Unpack an archive into an empty folder. Whatever it holds, nothing is written outside that folder."""
    try:
        with (
            gzip.GzipFile(fileobj=ProgressReader(source, "Unpacking", reporter), mode="rb") as decompressed,
            tarfile.open(fileobj=decompressed, mode="r|") as tar,
        ):
            _check_manifest(tar)
            folders: set[Parts] = {()}
            while entry := tar.next():
                _unpack_one(tar, entry, target, folders)
            while decompressed.read(MIB):  # The checksum is at the very end.
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, OverflowError) as error:
        raise DamagedArchiveError(error) from error
    if not (target / archive.MAIN_DATABASE).is_file():
        raise DamagedArchiveError(f"it has no {archive.MAIN_DATABASE}")


def _check_manifest(tar: tarfile.TarFile) -> None:
    first = tar.next()
    content = tar.extractfile(first) if first and first.name == archive.MANIFEST and first.isreg() else None
    if not content:
        raise DamagedArchiveError(f"it does not begin with {archive.MANIFEST}")
    manifest = orjson.loads(content.read(_MAX_MANIFEST_BYTES))
    if not isinstance(manifest, dict) or manifest.get("format") != archive.FORMAT:
        raise SetupError("The archive was made by a newer Sika. Upgrade to restore it.")


def _unpack_one(tar: tarfile.TarFile, entry: tarfile.TarInfo, target: Path, folders: set[Parts]) -> None:
    """Unpack an entry if it is new and in one of the `folders` made so far, so no link is written through."""
    root, *below = entry.name.split("/")
    parts = tuple(below)
    if root != archive.ROOT or not parts or parts[:-1] not in folders or parts[-1] in ("", ".", ".."):
        raise DamagedArchiveError(f"{entry.name!r} is out of place")
    path = target.joinpath(*parts)
    if os.path.lexists(path):
        raise DamagedArchiveError(f"{entry.name!r} comes twice")
    if entry.isdir():
        path.mkdir(entry.mode & 0o777 | 0o700)
        folders.add(parts)
    elif entry.issym() and not archive.is_server_managed(parts):
        path.symlink_to(entry.linkname)
    elif entry.isreg() and (content := tar.extractfile(entry)):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file, MIB)
        path.chmod(entry.mode & 0o777)
        os.utime(path, (entry.mtime, entry.mtime))
    else:
        raise DamagedArchiveError(f"{entry.name!r} is of a kind that a backup does not have there")


async def _prepare_database(staged: Path, *, resume_runs: bool) -> int:
    """Migrate an older schema, refuse a newer one, and return how many unfinished runs were stopped."""
    async with Database.open(staged, DatabaseSettings()) as database:
        return 0 if resume_runs else await database.write(_stop_runs)


def _stop_runs(db: Connection) -> int:
    """Stop the unfinished runs. The original server went on, so resuming would repeat their tool calls."""
    stale = [run for run in runs.all_active(db) if not (run.due_at and run.due_at > now())]
    for run in stale:
        reason = StopReason.ROLLBACK if run.stop_reason is StopReason.ROLLBACK else StopReason.INTERRUPT
        # The server carries out the stop, which keeps the input. A delayed run has no turn in which to do so.
        status = {"status": RunStatus.INTERRUPTED} if run.due_at else {}
        runs.update(db, run, stop_reason=reason, cancel_reason=run.cancel_reason or _CANCEL_REASON, **status)
    return len(stale)


def _move_in(staged: Path, home: Path, reporter: ProgressReporter) -> None:
    os.sync()
    _require_no_data(home)  # `sika user add` takes no lock.
    home.chmod(0o700)
    for path in sorted(staged.iterdir(), key=lambda path: path.name == archive.MAIN_DATABASE):
        if not os.path.lexists(home / path.name):
            path.rename(home / path.name)
        elif path.name in _CONFIG_FILES:
            reporter.message(
                f"Kept the {path.name} that was there. The backup's own is still in the archive."
            )
