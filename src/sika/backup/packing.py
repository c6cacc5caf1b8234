"""Packs a home's files while agents change them.

Everything is opened from its parent's descriptor, so a folder that is swapped for a link leads nowhere.

Makes a backup.
"""

import errno
import gzip
import io
import os
import sqlite3
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile, SpooledTemporaryFile, TemporaryDirectory
from typing import IO

import orjson

from sika.backup import databases
from sika.backup.archive import (
    DATABASES,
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
from sika.config.section import MIB
from sika.errors import SetupError
from sika.storage.records import now

# An agent can make paths that no program could unpack.
_MAX_DEPTH = 100
_MAX_PATH_BYTES = 2048
_READS_OF_A_CHANGING_FILE = 3
_REPLACED_MEANWHILE = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.EINVAL)


def member(parts: Parts, kind: bytes, found: os.stat_result) -> tarfile.TarInfo:
    entry = tarfile.TarInfo("/".join((ROOT, *parts)))
    entry.type, entry.mode, entry.mtime = kind, found.st_mode & 0o777, found.st_mtime
    return entry


class TreePacker:
    def __init__(
        self, archive: tarfile.TarFile, is_wanted: Callable[[Parts], bool], scratch: Path, report: Report
    ) -> None:
        self._archive = archive
        self._is_wanted = is_wanted
        self._scratch = scratch
        self._report = report
        self._packed_bytes = 0

    def pack(self, home: Path) -> None:
        folder = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._pack_children(folder, ())
        finally:
            os.close(folder)

    def _pack_children(self, folder: int, above: Parts) -> None:
        for parts in filter(self._is_wanted, ((*above, name) for name in sorted(os.listdir(folder)))):
            if len(parts) > _MAX_DEPTH or len(os.fsencode("/".join(parts))) > _MAX_PATH_BYTES:
                self._leave_out(parts, "its path is too long")
                continue
            with ExitStack() as opened:
                if (descriptor := self._open(folder, parts)) is not None:
                    opened.callback(os.close, descriptor)
                    self._pack_opened(descriptor, parts)

    def _open(self, folder: int, parts: Parts) -> int | None:
        """None for a link, which is packed here, and for what cannot be packed."""
        name, follow = parts[-1], is_frame(parts)
        try:
            found = os.stat(name, dir_fd=folder, follow_symlinks=follow)
            if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode):
                flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)
                return os.open(name, flags, dir_fd=folder)
            target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(found.st_mode) else None
        except OSError as error:
            self._cannot_open(folder, parts, error)
            return None
        if target is None:
            self._leave_out(parts, "it is a pipe, a socket or a device")
        else:
            link = member(parts, tarfile.SYMTYPE, found)
            link.linkname = target
            self._archive.addfile(link)
        return None

    def _cannot_open(self, folder: int, parts: Parts, error: OSError) -> None:
        if error.errno == errno.ENOENT and not (is_frame(parts) and parts[-1] in os.listdir(folder)):
            return  # It has just been deleted.
        if is_frame(parts) or error.errno not in (errno.EACCES, *_REPLACED_MEANWHILE):
            raise SetupError(f"Cannot read {'/'.join(parts)!r} in the home: {error.strerror}.") from error
        # One thread's locked file must not stop everybody's backup.
        self._leave_out(parts, "it is locked" if error.errno == errno.EACCES else "it was being replaced")

    def _pack_opened(self, descriptor: int, parts: Parts) -> None:
        found = os.fstat(descriptor)
        if stat.S_ISDIR(found.st_mode):
            self._archive.addfile(member(parts, tarfile.DIRTYPE, found))
            self._pack_children(descriptor, parts)
        elif stat.S_ISREG(found.st_mode):
            # A tar file states the size first, and the original may grow or shrink as it is read.
            with SpooledTemporaryFile(16 * MIB, dir=str(self._scratch)) as content:
                if not any(_copy_unchanged(descriptor, content) for _ in range(_READS_OF_A_CHANGING_FILE)):
                    self._report.remark(f"{'/'.join(parts)!r} kept changing, and may be incomplete.")
                entry = member(parts, tarfile.REGTYPE, found)
                entry.size = content.tell()
                content.seek(0)
                self._archive.addfile(entry, content)
            self._packed_bytes += entry.size
            self._report.progress("Packing files", self._packed_bytes)

    def _leave_out(self, parts: Parts, reason: str) -> None:
        self._report.remark(f"Left out {'/'.join(parts)!r}: {reason}.")


def _copy_unchanged(descriptor: int, content: IO[bytes]) -> bool:
    before = os.fstat(descriptor)
    content.seek(0)
    while (left := before.st_size - content.tell()) > 0:
        if not content.write(os.pread(descriptor, min(left, MIB), content.tell())):
            break
    after = os.fstat(descriptor)
    return (before.st_size, before.st_mtime_ns) == (after.st_size, after.st_mtime_ns)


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
