"""Checkpoints in PostgreSQL, beside the other tables."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.postgres import PostgresSaver

from sika.errors import LostOwnershipError, UnavailableError
from sika.storage.checkpoints.serializer import Boxed, Serializer
from sika.storage.checkpoints.tables import (
    CHECKPOINT_COLUMNS,
    WRITE_KEYS,
    CheckpointTables,
    RestorePoint,
    Statements,
)
from sika.storage.records import Fence

T = TypeVar("T")

_DROP_UNUSED_BLOBS = """
    DELETE FROM checkpoint_blobs AS blob WHERE thread_id = ? AND NOT EXISTS (
        SELECT FROM checkpoints, jsonb_each_text(checkpoint -> 'channel_versions') AS used
        WHERE thread_id = ?
        AND (checkpoint_ns, used.key, used.value) = (blob.checkpoint_ns, blob.channel, blob.version)
    )
"""


class _RecordingSaver(PostgresSaver):
    def __init__(self, saver: PostgresSaver, statements: Statements) -> None:
        self.serde, self._statements = saver.serde, statements

    def _cursor(self, *, pipeline: bool = False) -> Any:
        return nullcontext(self._statements)

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, *more: Any, **options: Any
    ) -> RunnableConfig:
        """Boxes the values that JSONB cannot hold, where the saver would put any plain value."""
        values = {k: v if _fits_jsonb(v) else Boxed(v) for k, v in checkpoint["channel_values"].items()}
        return super().put(config, checkpoint | {"channel_values": values}, *more, **options)


def _fits_jsonb(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value) and not value.is_integer()  # 1e20 would come back as an integer.
    if isinstance(value, int):
        return type(value) in (int, bool) and abs(value) < 2**63
    return not isinstance(value, str) or (type(value) is str and value.isprintable())


class PostgresTables(CheckpointTables):
    saver: PostgresSaver
    writes = "checkpoint_writes"
    columns = {
        "checkpoints": CHECKPOINT_COLUMNS,
        writes: f"{WRITE_KEYS}, blob",
        "checkpoint_blobs": "checkpoint_ns, channel, version, type, blob",
    }
    graph_id = "c.metadata ->> 'graph_id'"
    is_delta = "c.metadata -> 'counters_since_delta_snapshot' -> CAST(? AS text) IS NOT NULL"

    def __init__(
        self,
        connect: Callable[[], psycopg.Connection[Any]],
        unavailable: Callable[[Exception], UnavailableError | None],
    ) -> None:
        self._connect, self._unavailable = connect, unavailable
        self._session = connect()
        self.saver = PostgresSaver(self._session)
        self.use(Serializer())

    def attempt(self, work: Callable[[], T], *, may_reconnect: bool = True) -> T:
        try:
            if self._session.closed:
                self.saver.conn = self._session = self._connect()
                may_reconnect = False
            return work()
        except psycopg.Error as error:
            if may_reconnect and self._session.closed:
                return self.attempt(work, may_reconnect=False)  # The server may have restarted long ago.
            raise self._unavailable(error) or error from error.__cause__

    def require(self, fence: Fence) -> None:
        """Checks the fence. The row lock makes a node that takes the run over wait for this transaction."""
        own = "SELECT 1 FROM runs WHERE run_id = ? AND attempt = ? AND status = 'running' FOR SHARE"
        if not self.query(own, fence.run_id, fence.attempt):
            raise LostOwnershipError(fence.run_id)

    def query(self, sql: str, *values: Any) -> list[Any]:
        cursor = self._session.execute(sql.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        # Not in a pipeline, where the server would not time out a process that is paused.
        with self._session.cursor() as cursor:
            for row in rows:
                cursor.execute(sql, row)

    def transaction(self) -> AbstractContextManager[object]:
        return self._session.transaction()

    def saver_onto(self, statements: Statements) -> PostgresSaver:
        return _RecordingSaver(self.saver, statements)

    def restore(self, thread_id: str, point: RestorePoint) -> None:
        super().restore(thread_id, point)
        self.query(_DROP_UNUSED_BLOBS, thread_id, thread_id)

    def cut_history(self, thread_id: str, head: str) -> None:
        super().cut_history(thread_id, head)
        self.query(_DROP_UNUSED_BLOBS, thread_id, thread_id)

    def close(self) -> None:
        self._session.close()
