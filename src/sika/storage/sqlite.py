"""SQLite as the back end: two files in the home folder."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection

from sika.errors import UnavailableError
from sika.storage.checkpoints.on_sqlite import FILE_NAME, SqliteTables, sqlite_unavailable
from sika.storage.sql import sqlite_json_contains


class Sqlite:
    engine_url = "sqlite://"
    writers = 1

    def __init__(self, home: Path) -> None:
        self._home = home
        self.name = str(home / "sika.db")

    def connect(self) -> sqlite3.Connection:
        return connect(self._home / "sika.db")

    def begin(self, db: Connection) -> None:
        db.connection.cursor().execute("BEGIN IMMEDIATE")

    def migrate(self, upgrade: Callable[[], None]) -> None:
        upgrade()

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
