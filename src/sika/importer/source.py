"""Finds a DeerFlow home, and reads it without writing to it."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sika.errors import SetupError
from sika.storage.records import Json

# DeerFlow's user when its logins are off.
DEFAULT_USER = "default"
# Stands for the owner of what lies at the top of a home, from before DeerFlow had accounts.
NO_USER = ""

_DATABASE = Path("data", "deerflow.db")
_HOMES = (".", ".deer-flow", "backend/.deer-flow")
_LOG_SUFFIXES = ("-wal", "-journal")
_COPY_ATTEMPTS = 3


@dataclass(frozen=True)
class SourceDatabase:
    _connection: sqlite3.Connection

    @cached_property
    def tables(self) -> list[str]:
        return [row["name"] for row in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")]

    def query(self, sql: str, *values: Any) -> list[Json]:
        return [dict(row) for row in self._connection.execute(sql, values)]

    def rows(self, table: str, clause: str = "", *values: Any) -> list[Json]:
        """Reads a table's rows. An older DeerFlow may lack the table, and then there are none."""
        return self.query(f"SELECT * FROM {table} {clause}", *values) if table in self.tables else []

    def count(self, table: str) -> int:
        quoted = table.replace('"', '""')
        return int(self.query(f'SELECT count(*) AS number FROM "{quoted}"')[0]["number"])


@dataclass(frozen=True)
class Source:
    folder: Path
    database: SourceDatabase
    checkpoints: SourceDatabase

    @cached_property
    def user_folders(self) -> dict[str, Path]:
        """Each user's folder by their id, which from a row must never be joined to a path."""
        return {path.name: path for path in subfolders(self.folder / "users")} | {NO_USER: self.folder}


def subfolders(folder: Path) -> list[Path]:
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in found if path.is_dir() and not path.name.startswith(".")]


@contextmanager
def open_source(folder: Path, database: Path | None, checkpoints: Path | None) -> Iterator[Source]:
    """Opens the home that is `folder`, or that lies in it where DeerFlow's checkout has it."""
    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder. Name DeerFlow's home, such as backend/.deer-flow.")
    homes = [(folder / place).resolve() for place in _HOMES]
    home = next((home for home in homes if (home / _DATABASE).is_file() or (home / "users").is_dir()), None)
    home = home or homes[0]
    if not (database or (home / _DATABASE).is_file()):
        raise SetupError(
            f"There is no {_DATABASE} in {home}. Name DeerFlow's home, such as backend/.deer-flow, or give "
            "its SQLite file with --database. A DeerFlow on PostgreSQL cannot be imported."
        )
    with ExitStack() as opened:
        main = opened.enter_context(_open_database(database or home / _DATABASE, "threads_meta"))
        if not checkpoints and "checkpoints" not in main.tables and (home / "checkpoints.db").is_file():
            checkpoints = home / "checkpoints.db"
        saved = opened.enter_context(_open_database(checkpoints, "checkpoints")) if checkpoints else main
        yield Source(home, main, saved)


@contextmanager
def _open_database(path: Path, needed_table: str) -> Iterator[SourceDatabase]:
    with ExitStack() as opened:
        try:
            database = SourceDatabase(opened.enter_context(closing(_connect(path.resolve(strict=True)))))
            tables = database.tables
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
        if needed_table not in tables:
            raise SetupError(f"{path} is not a database of DeerFlow 2: it has no table `{needed_table}`.")
        yield database


def _connect(path: Path) -> sqlite3.Connection:
    """Opens a database, or a copy of it if it has a log beside it.

    Even a read-only connection writes files beside a database in WAL mode. An immutable one does not, but
    it ignores the log, where the newest rows are.
    """
    if not any(Path(f"{path}{suffix}").exists() for suffix in _LOG_SUFFIXES):
        return _connect_immutable(path)
    with tempfile.TemporaryDirectory(prefix="sika-import-") as scratch:
        copy = _copy_with_logs(path, Path(scratch))
        with closing(sqlite3.connect(copy)) as merging:
            merging.execute("PRAGMA journal_mode = DELETE")
        # The open file outlasts its name, so no copy stays behind if the import is killed.
        return _connect_immutable(copy)


def _connect_immutable(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)
    connection.row_factory = sqlite3.Row
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def _copy_with_logs(path: Path, scratch: Path) -> Path:
    def stamps() -> dict[Path, tuple[int, int]]:
        files = [file for suffix in ("", *_LOG_SUFFIXES) if (file := Path(f"{path}{suffix}")).exists()]
        return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in files}

    for _ in range(_COPY_ATTEMPTS):
        for stale in scratch.iterdir():
            stale.unlink()
        for file in (before := stamps()):
            shutil.copyfile(file, scratch / file.name)
        if stamps() == before:
            return scratch / path.name
    raise SetupError(f"{path} keeps changing. Stop DeerFlow first.")
