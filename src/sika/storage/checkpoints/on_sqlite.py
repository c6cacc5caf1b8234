"""Checkpoints in a SQLite file of their own."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, TypeVar

from langgraph.checkpoint.sqlite import SqliteSaver

from sika.errors import DiskFullError, UnavailableError
from sika.storage.checkpoints.serializer import Serializer
from sika.storage.checkpoints.tables import CHECKPOINT_COLUMNS, WRITE_KEYS, CheckpointTables, Statements
from sika.storage.records import Fence

T = TypeVar("T")

FILE_NAME = "checkpoints.db"


def sqlite_unavailable(error: sqlite3.OperationalError) -> UnavailableError:
    # The second is for the index of the write-ahead log, which a first connection has to make.
    if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
        return DiskFullError()
    return UnavailableError(f"The database is unavailable: {error}.")


class _RecordingSaver(SqliteSaver):
    def __init__(self, saver: SqliteSaver, statements: Statements) -> None:
        self.serde, self._statements = saver.serde, statements

    def cursor(self, transaction: bool = True) -> Any:
        return nullcontext(self._statements)


class _ReadingSaver(SqliteSaver):
    def cursor(self, transaction: bool = True) -> Any:
        """Gives a cursor with no lock and no commit: one OS thread has the connection, and only reads."""
        return closing(self.conn.cursor())


class SqliteTables(CheckpointTables):
    saver: SqliteSaver
    writes = "writes"
    columns = {"checkpoints": CHECKPOINT_COLUMNS, writes: f"{WRITE_KEYS}, value"}
    graph_id = "json_extract(CAST(c.metadata AS TEXT), '$.graph_id')"
    is_delta = "json_type(CAST(c.metadata AS TEXT), '$.counters_since_delta_snapshot.' || ?) IS NOT NULL"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.saver = _ReadingSaver(self._connection, serde=Serializer())
        self.saver.setup()
        self.query(
            "CREATE TABLE IF NOT EXISTS restore_points "
            "(thread_id TEXT PRIMARY KEY, run_id TEXT, data BLOB) WITHOUT ROWID"
        )

    def attempt(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except sqlite3.OperationalError as error:
            raise sqlite_unavailable(error) from error

    def require(self, fence: Fence) -> None:
        """Does nothing, since no other process can take a run over."""

    def query(self, sql: str, *values: Any) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def transaction(self) -> AbstractContextManager[object]:
        return self._connection

    def saver_onto(self, statements: Statements) -> SqliteSaver:
        return _RecordingSaver(self.saver, statements)

    def close(self) -> None:
        self._connection.close()
