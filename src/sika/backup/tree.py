"""Packs a home's files while agents change them.

Everything is opened from its parent's descriptor, so a folder that is swapped for a link leads nowhere.
"""

import errno
import os
import stat
import tarfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from sika.backup.layout import ROOT, Parts, is_frame
from sika.backup.report import Report
from sika.config.section import MIB
from sika.errors import SetupError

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
