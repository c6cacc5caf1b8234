"""Lists what the agent has made. Everything here blocks."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sika.errors import InvalidInputError, NotFoundError
from sika.workspace import paths
from sika.workspace.files import FileInfo, ThreadFiles
from sika.workspace.paths import VirtualPath

_MAX_LISTED = 1000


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
