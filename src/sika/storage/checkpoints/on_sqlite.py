"""Checkpoints in a SQLite file of their own."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver

from sika.errors import DiskFullError, UnavailableError
from sika.storage.checkpoints import blobs
from sika.storage.checkpoints.serializer import Serializer
from sika.storage.checkpoints.tables import (
    CHECKPOINT_COLUMNS,
    WRITE_KEYS,
    CheckpointTables,
    RestorePoint,
    Statements,
)
from sika.storage.records import Fence

T = TypeVar("T")

FILE_NAME = "checkpoints.db"


def sqlite_unavailable(error: sqlite3.OperationalError) -> UnavailableError:
    # The second is for the index of the write-ahead log, which a first connection has to make.
    if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
        return DiskFullError()
    return UnavailableError(f"The database is unavailable: {error}.")


class _RecordingSaver(SqliteSaver):
    serde: blobs.BlobSerializer

    def __init__(self, serde: blobs.BlobSerializer, statements: Statements) -> None:
        self.serde, self._statements = serde, statements

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        # Only at the root: pruning drops all blobs, but spares some checkpoints of subgraphs.
        if not (address := config["configurable"])["checkpoint_ns"]:
            checkpoint, rows = self.serde.split(str(address["thread_id"]), checkpoint, new_versions)
            if rows:
                self._statements.executemany(blobs.INSERT, rows)
        return super().put(config, checkpoint, metadata, new_versions)

    def cursor(self, transaction: bool = True) -> Any:
        return nullcontext(self._statements)


class _ReadingSaver(SqliteSaver):
    def cursor(self, transaction: bool = True) -> Any:
        """Gives a cursor with no lock and no commit: one OS thread has the connection, and only reads."""
        return closing(self.conn.cursor())


class SqliteTables(CheckpointTables):
    saver: SqliteSaver
    writes = "writes"
    columns = {"checkpoints": CHECKPOINT_COLUMNS, writes: f"{WRITE_KEYS}, value", "blobs": blobs.COLUMNS}
    graph_id = "json_extract(CAST(c.metadata AS TEXT), '$.graph_id')"
    is_delta = "json_type(CAST(c.metadata AS TEXT), '$.counters_since_delta_snapshot.' || ?) IS NOT NULL"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.saver = _ReadingSaver(self._connection)
        self.use(Serializer())
        self.saver.setup()
        for statement in blobs.SCHEMA:
            self.query(statement)
        self.query(
            "CREATE TABLE IF NOT EXISTS restore_points "
            "(thread_id TEXT PRIMARY KEY, run_id TEXT, data BLOB) WITHOUT ROWID"
        )

    def use(self, serde: SerializerProtocol) -> None:
        self.serde = serde
        self.saver.serde = self._with_blobs = blobs.BlobSerializer(serde, self._connection)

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
        return _RecordingSaver(self._with_blobs, statements)

    def restore(self, thread_id: str, point: RestorePoint) -> None:
        super().restore(thread_id, point)
        self.query(
            "DELETE FROM blobs WHERE thread_id = ? AND checkpoint_id > ?", thread_id, point.heads.newest
        )

    def cut_history(self, thread_id: str, head: str) -> None:
        super().cut_history(thread_id, head)
        self.query("DELETE FROM blobs WHERE thread_id = ?", thread_id)

    def close(self) -> None:
        self._connection.close()
