"""What an archive looks like: a gzipped tar file with a manifest first, and then the home.

How a backup or a restore tells of its progress.
"""

import io
import os
from typing import IO, Protocol

from sika.config.settings import Settings
from sika.errors import SetupError

MANIFEST = "sika-backup.json"
FORMAT = 1
ROOT = "home"

TABLES = "sika.db"
DATABASES = (TABLES, "checkpoints.db")
SCRATCH_PREFIX = ".sika-scratch-"

Parts = tuple[str, ...]

# users/USER/threads/THREAD/user-data
_DEPTH_OF_USER_DATA = 5


def require_sqlite(settings: Settings) -> None:
    if (backend := settings.database.backend) != "sqlite":
        raise SetupError(
            f"database.backend is {backend}, so threads and logins are not in the home folder, and this "
            "command is for SQLite. Use pg_dump and pg_restore for the database, and copy the home for files."
        )


def is_passing(name: str) -> bool:
    """Whether an entry at the top of a home is no data: it matters only while some process runs."""
    return name in ("server.lock", "metrics", "lost+found") or name.startswith(SCRATCH_PREFIX)


def is_frame(parts: Parts) -> bool:
    """Whether the server follows a link at this place in a home. No agent can make one there."""
    return len(parts) == 1 or (parts[0] == "users" and len(parts) <= _DEPTH_OF_USER_DATA)


class Report(Protocol):
    def progress(self, stage: str, done: int, total: int | None = None) -> None:
        """In bytes."""

    def remark(self, text: str) -> None: ...


class Reported(io.RawIOBase):
    """A file or a pipe that reports how much of it has been read."""

    def __init__(self, source: IO[bytes], stage: str, report: Report) -> None:
        self._source = source
        self._stage = stage
        self._report = report
        self._done, self._total = 0, os.fstat(source.fileno()).st_size or None

    def read(self, size: int = -1) -> bytes:
        piece = self._source.read(size)
        self._done += len(piece)
        self._report.progress(self._stage, self._done, self._total)
        return piece
