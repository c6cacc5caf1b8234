"""Zip archives that are sent while they are made. Everything here blocks."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from sika.config.section import MIB
from sika.errors import InvalidInputError, NotFoundError
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath

# What the dates in a zip archive can hold.
_EARLIEST, _LATEST = 315_619_200, 4_354_732_800


class _Pipe(io.RawIOBase):
    """Holds what `zipfile` has written until it is taken."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken


class Archive:
    """Each method adds to the archive, and gives the bytes that this makes."""

    def __init__(self) -> None:
        self._pipe = _Pipe()
        self._zip = ZipFile(self._pipe, "w", ZIP_DEFLATED)

    def add_bytes(self, name: str, content: bytes) -> bytes:
        self._zip.writestr(ZipInfo(name, time.localtime()[:6]), content, ZIP_DEFLATED)
        return self._pipe.take()

    def add_file(self, name: str, source: BinaryIO) -> Iterator[bytes]:
        status = os.fstat(source.fileno())
        # On Windows, a backslash in a name would begin a path of the name's own choosing.
        entry = ZipInfo(
            name.replace("\\", "_"), time.localtime(min(max(status.st_mtime, _EARLIEST), _LATEST))[:6]
        )
        entry.compress_type, entry.file_size = ZIP_DEFLATED, status.st_size
        entry.external_attr = (status.st_mode & 0o100755) << 16
        with self._zip.open(entry, "w") as target:
            while chunk := source.read(MIB):
                target.write(chunk)
                yield self._pipe.take()

    def add_folder(self, name: str, files: ThreadFiles, folder: VirtualPath) -> Iterator[bytes]:
        """Links and Sika's own hidden folders are left out."""
        for entry in files.walk(folder):
            if entry.is_file and entry.path.parts[1] not in (".tool-results", ".converted"):
                with suppress(InvalidInputError, NotFoundError), files.open(entry.path) as source:
                    yield from self.add_file("/".join((name, *entry.path.parts[len(folder.parts) :])), source)

    def close(self) -> bytes:
        self._zip.close()
        return self._pipe.take()


def archive(files: ThreadFiles, folder: VirtualPath) -> Iterator[bytes]:
    """Yields a zip archive of one folder piece by piece."""
    packed = Archive()
    yield from packed.add_folder(folder.parts[-1], files, folder)
    yield packed.close()
