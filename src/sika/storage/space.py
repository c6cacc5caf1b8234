"""Room on the disk: checks before a large write, and a reserve for deletions. Everything here blocks."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sika.config.section import MIB
from sika.errors import DiskFullError

RESERVE_FILE = "reserve"
_RESERVE_BYTES = 2 * MIB
_SHARE_OF_DISK = 16  # so that the reserve does not fill a tiny one
_CHUNK_BYTES = 64 * 1024


def require_space(path: Path, size: int) -> None:
    """Raises unless so many bytes fit at a path, which need not exist yet.

    Trying it out would fill the disk for a moment, and fail whatever others are writing.
    """
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    usage = shutil.disk_usage(nearest)
    if usage.total and size > usage.free:  # Some network file systems tell no size.
        raise DiskFullError


class Reserve:
    """A file that keeps some space back, since SQLite has to write in order to delete."""

    def __init__(self, home: Path) -> None:
        self._path = home / RESERVE_FILE
        self._lock = threading.Lock()

    def fill(self) -> None:
        """Takes as much of its size as there is room for."""
        with self._lock:
            self._fill()

    def release_if_full(self) -> None:
        if shutil.disk_usage(self._path.parent).free < self._size():
            self._release()

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Frees the space for the length of a block, and takes back what is left, for the next deletion."""
        with self._lock:
            self._release()
            try:
                yield
            finally:
                self._fill()

    def _size(self) -> int:
        return min(_RESERVE_BYTES, shutil.disk_usage(self._path.parent).total // _SHARE_OF_DISK)

    def _release(self) -> None:
        with suppress(OSError):
            os.truncate(self._path, 0)

    def _fill(self) -> None:
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            size = self._size()
            while file.tell() < size:
                file.write(os.urandom(_CHUNK_BYTES))  # Zeros take no space where files are compressed.
