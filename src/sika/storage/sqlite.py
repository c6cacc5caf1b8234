"""SQLite as the back end: two files in the home folder."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection

from sika.errors import UnavailableError
from sika.storage.checkpoints.on_sqlite import FILE_NAME, SqliteTables, sqlite_unavailable
from sika.storage.space import Reserve, require_space
from sika.storage.sql import sqlite_json_contains


class Sqlite:
    engine_url = "sqlite://"
    writers = 1

    def __init__(self, home: Path) -> None:
        self._home = home
        self.name = str(home / "sika.db")
        self.reserve = Reserve(home)

    def connect(self) -> sqlite3.Connection:
        return connect(self._home / "sika.db")

    def begin(self, db: Connection) -> None:
        db.connection.cursor().execute("BEGIN IMMEDIATE")

    def migrate(self, upgrade: Callable[[], None]) -> None:
        self.reserve.release_if_full()  # Nobody could delete anything on a server that cannot start.
        upgrade()

    def require_space_for_copy(self, thread_id: str) -> None:
        """Checks beforehand, since the files keep the space that a failed transaction took."""
        size = _bytes_of(self._home / FILE_NAME, thread_id)
        size += _bytes_of(self._home / "sika.db", thread_id, only=("messages", "branches"))
        require_space(self._home, 2 * size)  # Each page goes to the write-ahead log first.

    def unavailable(self, error: Exception) -> UnavailableError | None:
        if isinstance(cause := getattr(error, "orig", error), sqlite3.OperationalError):
            return sqlite_unavailable(cause)
        return None

    def checkpoint_tables(self) -> SqliteTables:
        try:
            return SqliteTables(connect(self._home / FILE_NAME))
        except sqlite3.OperationalError as error:
            raise sqlite_unavailable(error) from error


def connect(path: Path) -> sqlite3.Connection:
    # The timeout covers the `sika` command, which may write while the server runs.
    connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;")
    connection.create_function("json_contains", 2, sqlite_json_contains, deterministic=True)
    return connection


def _bytes_of(path: Path, thread_id: str, only: tuple[str, ...] | None = None) -> int:
    """Adds up a thread's rows in a file's tables."""
    size = 0
    with closing(sqlite3.connect(path)) as db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if only and table not in only:
                continue
            columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]
            if "thread_id" in columns:
                lengths = " + ".join(f'total(length(CAST("{name}" AS BLOB)))' for name in columns)
                rows = db.execute(f'SELECT {lengths} FROM "{table}" WHERE thread_id = ?', [thread_id])
                size += int(rows.fetchone()[0])
    return size
