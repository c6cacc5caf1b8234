"""What backup and restore share: the archive's layout, and the reporting of progress.

An archive is a gzipped tar file with a manifest first, and then the home.
"""

import io
import os
from typing import IO, Protocol

from sika.config.settings import Settings
from sika.errors import SetupError
from sika.storage.space import RESERVE_FILE
from sika.workspace import scratch
from sika.workspace.leftovers import WRITERS

MANIFEST = "sika-backup.json"
FORMAT = 1
ROOT = "home"

MAIN_DATABASE = "sika.db"
DATABASES = (MAIN_DATABASE, "checkpoints.db")

# users/USER/threads/THREAD/user-data
_DEPTH_OF_USER_DATA = 5

Parts = tuple[str, ...]


class ProgressReporter(Protocol):
    def progress(self, stage: str, done: int, total: int | None = None) -> None:
        """Report how many bytes of a stage are done."""

    def message(self, text: str) -> None: ...


class ProgressReader(io.RawIOBase):
    """Wraps a file or a pipe, and reports how much of it has been read."""

    def __init__(self, source: IO[bytes], stage: str, reporter: ProgressReporter) -> None:
        self._source = source
        self._stage = stage
        self._reporter = reporter
        self._done, self._total = 0, os.fstat(source.fileno()).st_size or None

    def read(self, size: int = -1) -> bytes:
        chunk = self._source.read(size)
        self._done += len(chunk)
        self._reporter.progress(self._stage, self._done, self._total)
        return chunk


def require_sqlite(settings: Settings) -> None:
    if (backend := settings.database.backend) != "sqlite":
        raise SetupError(
            f"database.backend is {backend}, so threads and logins are not in the home folder, and this "
            "command is for SQLite. Use pg_dump and pg_restore for the database, and copy the home for files."
        )


def is_transient(name: str) -> bool:
    """Tell whether a name at the top of a home matters only while some process runs, and holds no data."""
    is_scratch = name.startswith((scratch.PREFIX, scratch.OLD_PREFIX))
    return is_scratch or name in ("server.lock", "metrics", "lost+found", RESERVE_FILE, WRITERS)


def is_server_managed(parts: Parts) -> bool:
    """Tell whether a path in a home is out of agents' reach, so that the server follows a link there."""
    return len(parts) == 1 or (parts[0] == "users" and len(parts) <= _DEPTH_OF_USER_DATA)
