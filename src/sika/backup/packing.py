"""Makes a backup of a home while the server and its agents change it."""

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
from tempfile import SpooledTemporaryFile
from typing import IO

import orjson

from sika.backup import archive, databases
from sika.backup.archive import Parts, ProgressReader, ProgressReporter
from sika.config.section import MIB
from sika.errors import SetupError
from sika.storage.records import now
from sika.workspace.scratch import PREFIX, new_file, new_folder

# Checkpoints and most uploads are compressed already.
_GZIP_LEVEL = 1
_DATABASE_FILES = {name + suffix for name in archive.DATABASES for suffix in ("", "-wal", "-shm", "-journal")}
# An agent can make paths that no program could unpack.
_MAX_DEPTH = 100
_MAX_PATH_BYTES = 2048
_MAX_READS = 3  # of a file that keeps changing
_REPLACED_MEANWHILE = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.EINVAL)


def back_up(home: Path, target: Path | IO[bytes], reporter: ProgressReporter) -> int:
    """Write a backup, and return the number of threads.

    A file appears whole or not at all, and only its owner can read it.
    """
    if not (db := home / archive.MAIN_DATABASE).is_file():
        raise SetupError(f"{home} is not a Sika home: it has no {db.name}. Name the right one with --home.")
    try:
        if not isinstance(target, Path):
            return _write(home, target, home, reporter)
        with _new_file(target, home) as output:
            return _write(home, output, target.absolute().parent, reporter)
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
    with new_file(path.parent, 0o600) as (draft, file):
        yield file
        file.flush()
        os.fsync(file.fileno())
        draft.replace(path)


def _write(home: Path, output: IO[bytes], scratch_parent: Path, reporter: ProgressReporter) -> int:
    with new_folder(scratch_parent) as scratch:
        # Before the files, so that every file that a conversation names has been written.
        copies = databases.copy(home, scratch, reporter)
        threads = databases.thread_ids(scratch)
        with (
            gzip.GzipFile("", "wb", _GZIP_LEVEL, output) as compressed,
            tarfile.open(fileobj=compressed, mode="w|") as tar,
        ):
            _add_manifest(tar)
            _TreePacker(tar, partial(_belongs_in_backup, threads), scratch, reporter).pack(home)
            # A thread that was deleted meanwhile would come back without its files.
            deleted = threads - databases.thread_ids(home)
            databases.mark_deleted(scratch, deleted)
            # Last, so that an archive that is cut short cannot pass for a home.
            for path in reversed(copies):
                _add_database(tar, path, reporter)
    return len(threads - deleted)


def _belongs_in_backup(threads: set[str], parts: Parts) -> bool:
    match parts:
        case (name,):
            return not (archive.is_transient(name) or name in _DATABASE_FILES)
        case ("users", _, "threads", thread_id):
            return thread_id in threads
    return not parts[-1].startswith(PREFIX)


def _add_manifest(tar: tarfile.TarFile) -> None:
    manifest = orjson.dumps({"format": archive.FORMAT, "version": version("sika"), "created_at": now()})
    entry = tarfile.TarInfo(archive.MANIFEST)
    entry.size, entry.mtime = len(manifest), now().timestamp()
    tar.addfile(entry, io.BytesIO(manifest))


def _add_database(tar: tarfile.TarFile, path: Path, reporter: ProgressReporter) -> None:
    entry = _tar_info((path.name,), tarfile.REGTYPE, path.stat())
    entry.size, entry.mode = path.stat().st_size, 0o600
    with path.open("rb") as content:
        tar.addfile(entry, ProgressReader(content, f"Packing {path.name}", reporter))


def _tar_info(parts: Parts, kind: bytes, status: os.stat_result) -> tarfile.TarInfo:
    entry = tarfile.TarInfo("/".join((archive.ROOT, *parts)))
    entry.type, entry.mode, entry.mtime = kind, status.st_mode & 0o777, status.st_mtime
    return entry


class _TreePacker:
    """Adds a home's files to a tar archive.

    Everything is opened from its parent's descriptor, so a folder that is swapped for a link leads nowhere.
    """

    def __init__(
        self,
        tar: tarfile.TarFile,
        include: Callable[[Parts], bool],
        scratch: Path,
        reporter: ProgressReporter,
    ) -> None:
        self._tar = tar
        self._include = include
        self._scratch = scratch
        self._reporter = reporter
        self._packed_bytes = 0

    def pack(self, home: Path) -> None:
        folder = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._pack_children(folder, ())
        finally:
            os.close(folder)

    def _pack_children(self, folder: int, parent: Parts) -> None:
        for parts in filter(self._include, ((*parent, name) for name in sorted(os.listdir(folder)))):
            if len(parts) > _MAX_DEPTH or len(os.fsencode("/".join(parts))) > _MAX_PATH_BYTES:
                self._skip(parts, "its path is too long")
                continue
            with ExitStack() as opened:
                if (descriptor := self._open(folder, parts)) is not None:
                    opened.callback(os.close, descriptor)
                    self._pack_opened(descriptor, parts)

    def _open(self, folder: int, parts: Parts) -> int | None:
        """Open a file or a folder. Return None for a link, which is packed here, and for what is skipped."""
        name, follow = parts[-1], archive.is_server_managed(parts)
        try:
            status = os.stat(name, dir_fd=folder, follow_symlinks=follow)
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)
                return os.open(name, flags, dir_fd=folder)
            target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(status.st_mode) else None
        except OSError as error:
            self._handle_open_error(folder, parts, error)
            return None
        if target is None:
            self._skip(parts, "it is a pipe, a socket or a device")
        else:
            link = _tar_info(parts, tarfile.SYMTYPE, status)
            link.linkname = target
            self._tar.addfile(link)
        return None

    def _handle_open_error(self, folder: int, parts: Parts, error: OSError) -> None:
        is_managed = archive.is_server_managed(parts)
        if error.errno == errno.ENOENT and not (is_managed and parts[-1] in os.listdir(folder)):
            return  # It has just been deleted.
        if is_managed or error.errno not in (errno.EACCES, *_REPLACED_MEANWHILE):
            raise SetupError(f"Cannot read {'/'.join(parts)!r} in the home: {error.strerror}.") from error
        # One thread's locked file must not stop everybody's backup.
        self._skip(parts, "it is locked" if error.errno == errno.EACCES else "it was being replaced")

    def _pack_opened(self, descriptor: int, parts: Parts) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self._tar.addfile(_tar_info(parts, tarfile.DIRTYPE, status))
            self._pack_children(descriptor, parts)
        elif stat.S_ISREG(status.st_mode):
            # A tar file states the size first, and the original may grow or shrink as it is read.
            with SpooledTemporaryFile(16 * MIB, dir=str(self._scratch)) as content:
                if not any(_copy_unchanged(descriptor, content) for _ in range(_MAX_READS)):
                    self._reporter.message(f"{'/'.join(parts)!r} kept changing, and may be incomplete.")
                entry = _tar_info(parts, tarfile.REGTYPE, status)
                entry.size = content.tell()
                content.seek(0)
                self._tar.addfile(entry, content)
            self._packed_bytes += entry.size
            self._reporter.progress("Packing files", self._packed_bytes)

    def _skip(self, parts: Parts, reason: str) -> None:
        self._reporter.message(f"Left out {'/'.join(parts)!r}: {reason}.")


def _copy_unchanged(descriptor: int, content: IO[bytes]) -> bool:
    """Copy a file into `content`, and tell whether it stayed unchanged meanwhile."""
    before = os.fstat(descriptor)
    content.seek(0)
    while (left := before.st_size - content.tell()) > 0:
        if not content.write(os.pread(descriptor, min(left, MIB), content.tell())):
            break
    after = os.fstat(descriptor)
    return (before.st_size, before.st_mtime_ns) == (after.st_size, after.st_mtime_ns)
