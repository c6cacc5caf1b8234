"""Makes a backup."""

import gzip
import io
import os
import sqlite3
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import IO

import orjson

from sika.backup import databases
from sika.backup.layout import DATABASES, FORMAT, MANIFEST, SCRATCH_PREFIX, TABLES, Parts, is_passing
from sika.backup.report import Report, Reported
from sika.backup.tree import TreePacker, member
from sika.errors import SetupError
from sika.storage.records import now

# Checkpoints and most uploads are compressed already.
_GZIP_LEVEL = 1
_DATABASE_FILES = {name + suffix for name in DATABASES for suffix in ("", "-wal", "-shm", "-journal")}


def back_up(home: Path, target: Path | IO[bytes], report: Report) -> int:
    """Returns the number of threads. A file appears whole or not at all, and only its owner can read it."""
    if not (home / TABLES).is_file():
        raise SetupError(f"{home} is not a Sika home: it has no {TABLES}. Name the right one with --home.")
    try:
        if not isinstance(target, Path):
            return _write(home, target, home, report)
        with _new_file(target, home) as output:
            return _write(home, output, target.absolute().parent, report)
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"The backup failed: {error}.") from error


@contextmanager
def _new_file(path: Path, home: Path) -> Iterator[IO[bytes]]:
    if os.path.lexists(path):
        raise SetupError(f"{path} exists already. Give the backup a new name.")
    if not path.parent.is_dir():
        raise SetupError(f"There is no folder {path.parent}.")
    if path.resolve().is_relative_to(home):
        raise SetupError(f"{path} is inside the home that it is a backup of. Choose a place outside it.")
    with NamedTemporaryFile(dir=path.parent, prefix=SCRATCH_PREFIX, delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _write(home: Path, output: IO[bytes], room: Path, report: Report) -> int:
    with TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=room) as folder:
        scratch = Path(folder)
        # Before the files, so that every file that a conversation names has been written.
        copies = databases.copy(home, scratch, report)
        threads = databases.thread_ids(scratch)
        with (
            gzip.GzipFile("", "wb", _GZIP_LEVEL, output) as compressed,
            tarfile.open(fileobj=compressed, mode="w|") as archive,
        ):
            _add_manifest(archive)
            TreePacker(archive, partial(_is_wanted, threads), scratch, report).pack(home)
            # A thread that was deleted meanwhile would come back without its files.
            gone = threads - databases.thread_ids(home)
            databases.mark_deleted(scratch, gone)
            # Last, so that an archive that is cut short cannot pass for a home.
            for path in reversed(copies):
                _add_database(archive, path, report)
    return len(threads - gone)


def _is_wanted(threads: set[str], parts: Parts) -> bool:
    match parts:
        case (name,):
            return not (is_passing(name) or name in _DATABASE_FILES)
        case ("users", _, "threads", thread_id):
            return thread_id in threads
    return True


def _add_manifest(archive: tarfile.TarFile) -> None:
    manifest = orjson.dumps({"format": FORMAT, "version": version("sika"), "created_at": now()})
    entry = tarfile.TarInfo(MANIFEST)
    entry.size, entry.mtime = len(manifest), now().timestamp()
    archive.addfile(entry, io.BytesIO(manifest))


def _add_database(archive: tarfile.TarFile, path: Path, report: Report) -> None:
    entry = member((path.name,), tarfile.REGTYPE, path.stat())
    entry.size, entry.mode = path.stat().st_size, 0o600
    with path.open("rb") as content:
        archive.addfile(entry, Reported(content, f"Packing {path.name}", report))
