"""How Sika opens a SQLite file, and the lock that keeps a home to one server."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sika.errors import SetupError
from sika.storage.sqltypes import sqlite_json_contains


def connect(path: Path) -> sqlite3.Connection:
    # The timeout covers the `sika` command, which may write while the server runs.
    connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;")
    connection.create_function("json_contains", 2, sqlite_json_contains, deterministic=True)
    return connection


@contextmanager
def sole_server(home: Path) -> Iterator[None]:
    """The operating system drops the lock with the process, so a crash leaves nothing to clear."""
    lock = FileLock(home / "server.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise SetupError(
            f"Another Sika server is using {home}. A SQLite home serves one process: "
            "stop the other server, or choose another folder with --home."
        ) from None
    try:
        yield
    finally:
        lock.release()
