"""Unpacks an archive into an empty folder. Whatever it holds, nothing is written outside that folder."""

import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO

import orjson

from sika.backup.layout import FORMAT, MANIFEST, ROOT, TABLES, Parts, is_frame
from sika.backup.report import Report, Reported
from sika.config.section import MIB
from sika.errors import SetupError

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
