"""LangGraph's SQLite saver, with what a server needs on top: async calls, compression, and undo."""

import asyncio
import copy
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import ormsgpack
import zstandard
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from sika.lanes import Lane
from sika.storage import sqlite
from sika.storage.backlog import Backlog, Write

T = TypeVar("T")

_ZSTD = "+zstd"
_WORTH_COMPRESSING = 256
_WRITE_COLUMNS = "thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, value"
_PUT_BACK = f"INSERT INTO writes ({_WRITE_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
# Only these checkpoints can gain writes in a run: the head, those of its subgraphs, and a fork's start.
_OPEN_WRITES = "FROM writes WHERE thread_id = ? AND (checkpoint_id >= ? OR checkpoint_id = ?)"


class _Serializer(JsonPlusSerializer):
    def __init__(self) -> None:
        # Loading builds only LangGraph's list of safe types, and never unpickles.
        super().__init__(pickle_fallback=False, allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        kind, data = super().dumps_typed(obj)
        return (kind + _ZSTD, zstandard.compress(data)) if len(data) > _WORTH_COMPRESSING else (kind, data)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        if kind.endswith(_ZSTD):
            data = kind.removesuffix(_ZSTD), zstandard.decompress(content)
        return super().loads_typed(data)


class _Statements(SqliteSaver):
    """Has the library serialize a write now, since a node may change the values before it is stored."""

    def __init__(self, saver: SqliteSaver) -> None:
        self.conn, self.serde = saver.conn, saver.serde

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[Any]:
        yield self

    def execute(self, sql: str, row: Sequence[Any]) -> None:
        self.executemany(sql, [row])

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self.write: Write = partial(self.conn.executemany, sql, rows)


@dataclass(frozen=True)
class Heads:
    """The ids of a thread's newest checkpoints, or empty strings if it has none."""

    root: str
    newest: str  # counting subgraphs


@dataclass(frozen=True)
class RestorePoint:
    """What it takes to put a thread's checkpoints back as they were."""

    heads: Heads
    forked_from: str
    pending_writes: Sequence[Sequence[Any]]

    def pack(self) -> bytes:
        return ormsgpack.packb([self.heads.root, self.heads.newest, self.forked_from, self.pending_writes])

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        root, newest, forked_from, pending_writes = ormsgpack.unpackb(data)
        return cls(Heads(root, newest), forked_from, pending_writes)


@dataclass
class _Lease:
    write_behind: bool
    revoked: bool = False
    batches: list[asyncio.Future[Exception | None]] = field(default_factory=list)
    # Held by a write that waits to join a batch, so that neither a later write nor a sync overtakes it.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def raise_failure(self) -> None:
        while self.batches and self.batches[0].done():
            if failure := self.batches[0].result():
                raise failure
            del self.batches[0]


class Checkpointer(SqliteSaver):
    """Calls run on the file's own thread, and take effect on each thread in the order made."""

    def __init__(self, path: Path, lane: Lane) -> None:
        super().__init__(sqlite.connect(path), serde=_Serializer())
        self._lane = lane
        self._backlog = Backlog(self.conn, lane)
        self._lease: _Lease | None = None
        self.last_root_id: str | None = None
        self.setup()
        self.conn.execute(
            "CREATE TABLE IF NOT EXISTS restore_points "
            "(thread_id TEXT PRIMARY KEY, run_id TEXT, data BLOB) WITHOUT ROWID"
        )

    @classmethod
    @asynccontextmanager
    async def open(cls, home: Path) -> AsyncIterator[Self]:
        lane = Lane("sika-checkpoints")
        saver = await lane.call(partial(cls, home / "checkpoints.db", lane))
        try:
            yield saver
        finally:
            saver._backlog.send_all()
            await lane.call(saver.conn.close)
            await asyncio.to_thread(lane.close)

    @asynccontextmanager
    async def lease(self, thread_id: str, *, write_behind: bool) -> AsyncIterator[Self]:
        """A saver for one attempt at a run. What a cancelled graph writes after the block is dropped.

        With `write_behind` a write returns at once. It is on disk when `synced` returns or the block ends.
        """
        leased = copy.copy(self)
        leased._lease = lease = _Lease(write_behind)
        try:
            yield leased
        finally:
            lease.revoked = True
            await leased.synced(thread_id)

    async def synced(self, thread_id: str) -> None:
        lease = self._lease or _Lease(write_behind=False)
        async with lease.turn:
            self._backlog.send(thread_id)
        if lease.batches:
            await asyncio.shield(lease.batches[-1])
            lease.raise_failure()

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        """The backlog commits."""
        with closing(self.conn.cursor()) as cursor:
            yield cursor

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._read(_thread_of(config), partial(self.get_tuple, config))

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for checkpoint in await self._read(_thread_of(config), lambda: [*self.list(config, **options)]):
            yield checkpoint

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        read = partial(self.get_delta_channel_history, config=config, channels=channels)
        return await self._read(_thread_of(config), read)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        statements = _Statements(self)
        address = statements.put(config, checkpoint, metadata, new_versions)
        if self._lease and not config["configurable"]["checkpoint_ns"]:
            self.last_root_id = checkpoint["id"]
        await self._write(_thread_of(config), statements.write)
        return address

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        statements = _Statements(self)
        statements.put_writes(config, writes, task_id, task_path)
        await self._write(_thread_of(config), statements.write)

    async def adelete_thread(self, thread_id: str) -> None:
        def delete() -> None:
            self.conn.execute("DELETE FROM restore_points WHERE thread_id = ?", (thread_id,))
            self.delete_thread(thread_id)

        await self._write(thread_id, delete)

    async def heads(self, thread_id: str) -> Heads:
        return await self._read(thread_id, partial(self._heads, thread_id))

    async def restore_point(
        self, thread_id: str, run_id: str, forked_from: str, *, is_retry: bool
    ) -> RestorePoint:
        """The thread as it was before `run_id` first touched it."""

        def read() -> RestorePoint:
            stored = "SELECT data FROM restore_points WHERE thread_id = ? AND run_id = ?"
            if is_retry and (row := self.conn.execute(stored, (thread_id, run_id)).fetchone()):
                return RestorePoint.unpack(row[0])
            heads = self._heads(thread_id)
            writes = f"SELECT {_WRITE_COLUMNS} {_OPEN_WRITES}"
            pending = self.conn.execute(writes, (thread_id, heads.root, forked_from)).fetchall()
            return RestorePoint(heads, forked_from, pending)

        point = await self._read(thread_id, read)
        # It reaches the disk no later than the run's first write, and until then there is nothing to undo.
        note = "REPLACE INTO restore_points VALUES (?, ?, ?)"
        self._backlog.add(thread_id, partial(self.conn.execute, note, (thread_id, run_id, point.pack())))
        return point

    async def restore(self, thread_id: str, point: RestorePoint) -> None:
        def write() -> None:
            newer = "DELETE FROM checkpoints WHERE thread_id = ? AND checkpoint_id > ?"
            self.conn.execute(newer, (thread_id, point.heads.newest))
            self.conn.execute(f"DELETE {_OPEN_WRITES}", (thread_id, point.heads.root, point.forked_from))
            self.conn.executemany(_PUT_BACK, point.pending_writes)

        await self._write(thread_id, write)

    async def forget_answers(self, thread_id: str, point: RestorePoint) -> None:
        """Undo the answers to interrupts that were given since `point`, and nothing else."""

        def write() -> None:
            answers = f"DELETE {_OPEN_WRITES} AND channel = '__resume__'"
            self.conn.execute(answers, (thread_id, point.heads.root, point.forked_from))
            self.conn.executemany(_PUT_BACK, [row for row in point.pending_writes if "__resume__" in row])

        await self._write(thread_id, write)

    def _heads(self, thread_id: str) -> Heads:
        newest = "SELECT coalesce(max(checkpoint_id), '') FROM checkpoints WHERE thread_id = :id"
        root, of_subgraphs = self.conn.execute(
            f"SELECT ({newest} AND checkpoint_ns = ''), ({newest} AND checkpoint_ns > '')", {"id": thread_id}
        ).fetchone()
        return Heads(root, max(root, of_subgraphs))

    async def _read(self, thread_id: str, read: Callable[[], T]) -> T:
        if self._lease is None or self._lease.batches:
            self._backlog.send(thread_id)
        return await self._lane.call(read)

    async def _write(self, thread_id: str, write: Write) -> None:
        lease = self._lease or _Lease(write_behind=False)
        async with lease.turn:
            if lease.batches and not self._backlog.is_gathering(thread_id):
                # A batch must not follow one that failed, which would leave a hole in the thread.
                await asyncio.shield(lease.batches[-1])
            lease.raise_failure()
            if lease.revoked:
                return
            stored = self._backlog.add(thread_id, write)
            if stored not in lease.batches:
                lease.batches.append(stored)
        if not lease.write_behind:
            self._backlog.send(thread_id)
            await asyncio.shield(stored)
            lease.raise_failure()


def _thread_of(config: RunnableConfig | None) -> str:
    return str((config or {}).get("configurable", {}).get("thread_id"))
