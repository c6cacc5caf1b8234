"""Lists and packs what the agent has made. Everything here blocks."""

import hashlib
import io
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from sika.config.section import MIB
from sika.errors import InvalidInputError, NotFoundError
from sika.workspace import paths
from sika.workspace.files import FileInfo, ThreadFiles
from sika.workspace.paths import VirtualPath

_MAX_LISTED = 1000
# What the dates in a zip archive can hold.
_EARLIEST, _LATEST = 315_619_200, 4_354_732_800


@dataclass(frozen=True)
class Output:
    path: str
    size: int
    version: str  # changes whenever the file does


@dataclass(frozen=True)
class Outputs:
    files: list[Output]
    is_cut: bool
    version: str


def list_outputs(files: ThreadFiles) -> Outputs:
    found: list[FileInfo] = []
    with suppress(NotFoundError):
        found += islice(visible_files(files, paths.parse(paths.OUTPUTS)), _MAX_LISTED + 1)
    listed = [Output(str(file.path), file.status.st_size, file.version) for file in found[:_MAX_LISTED]]
    return Outputs(listed, len(found) > _MAX_LISTED, hashlib.sha256(ascii(listed).encode()).hexdigest()[:16])


def visible_files(files: ThreadFiles, folder: VirtualPath) -> Iterator[FileInfo]:
    """Yield a folder's own files before those of its subfolders, so that a large one crowds out none."""
    entries = [entry for entry in files.entries(folder) if not entry.name.startswith(".")]
    yield from (entry for entry in entries if entry.is_file)
    for entry in entries:
        if entry.is_folder and len(entry.path.parts) < paths.MAX_DEPTH:
            with suppress(InvalidInputError, NotFoundError):
                yield from visible_files(files, entry.path)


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


def archive(files: ThreadFiles, folder: VirtualPath) -> Iterator[bytes]:
    """Yield a zip archive of a folder piece by piece. Links and Sika's own hidden folders are left out."""
    with ZipFile(pipe := _Pipe(), "w") as packed:
        for entry in files.walk(folder):
            if entry.is_file and entry.path.parts[1] not in (".tool-results", ".converted"):
                with (
                    suppress(InvalidInputError, NotFoundError),
                    files.open(entry.path) as source,
                    packed.open(_zip_entry(entry, folder), "w") as target,
                ):
                    while chunk := source.read(MIB):
                        target.write(chunk)
                        yield pipe.take()
    yield pipe.take()


def _zip_entry(file: FileInfo, folder: VirtualPath) -> ZipInfo:
    # On Windows, a backslash in a name would begin a path of the name's own choosing.
    name = "/".join(file.path.parts[len(folder.parts) - 1 :]).replace("\\", "_")
    entry = ZipInfo(name, time.localtime(min(max(file.status.st_mtime, _EARLIEST), _LATEST))[:6])
    entry.compress_type, entry.file_size = ZIP_DEFLATED, file.status.st_size
    entry.external_attr = (file.status.st_mode & 0o100755) << 16
    return entry
