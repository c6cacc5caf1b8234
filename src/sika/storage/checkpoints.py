"""LangGraph's SQLite saver, with what a server needs on top: async calls, compression, and undo."""

import asyncio
import copy
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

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

from sika.storage import sqlite
from sika.storage.lanes import Lane

P = ParamSpec("P")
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


class Checkpointer(SqliteSaver):
    """Each async call is one trip to the file's own thread, so calls take effect in the order made."""

    def __init__(self, path: Path, lane: Lane) -> None:
        super().__init__(sqlite.connect(path), serde=_Serializer())
        self._lane = lane
        self._revoked = asyncio.Event()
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
            await saver._call(saver.conn.close)
            await asyncio.to_thread(lane.close)

    @contextmanager
    def lease(self) -> Iterator[Self]:
        """A saver for one attempt at a run. What a cancelled graph writes after the block is dropped."""
        leased = copy.copy(self)
        leased._revoked, leased.last_root_id = asyncio.Event(), None
        try:
            yield leased
        finally:
            leased._revoked.set()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._call(self.get_tuple, config)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for checkpoint in await self._call(lambda: [*self.list(config, **options)]):
            yield checkpoint

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await self._call(self.get_delta_channel_history, config=config, channels=channels)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if self._revoked.is_set():
            return config
        if not config["configurable"]["checkpoint_ns"]:
            self.last_root_id = checkpoint["id"]
        return await self._call(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        if not self._revoked.is_set():
            await self._call(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        def delete() -> None:
            self.conn.execute("DELETE FROM restore_points WHERE thread_id = ?", (thread_id,))
            self.delete_thread(thread_id)

        await self._call(delete)

    async def heads(self, thread_id: str) -> Heads:
        return await self._call(self._heads, thread_id)

    async def restore_point(
        self, thread_id: str, run_id: str, forked_from: str, *, is_retry: bool
    ) -> RestorePoint:
        """The thread as it was before `run_id` first touched it."""

        def note() -> RestorePoint:
            heads = self._heads(thread_id)
            with self.cursor(transaction=False) as cursor:
                stored = "SELECT data FROM restore_points WHERE thread_id = ? AND run_id = ?"
                if is_retry and (row := cursor.execute(stored, (thread_id, run_id)).fetchone()):
                    return RestorePoint.unpack(row[0])
                cursor.execute(
                    f"SELECT {_WRITE_COLUMNS} {_OPEN_WRITES}", (thread_id, heads.root, forked_from)
                )
                point = RestorePoint(heads, forked_from, cursor.fetchall())
                # Committed with the next write. Until the run has written, there is nothing to undo.
                cursor.execute(
                    "REPLACE INTO restore_points VALUES (?, ?, ?)", (thread_id, run_id, point.pack())
                )
                return point

        return await self._call(note)

    async def restore(self, thread_id: str, point: RestorePoint) -> None:
        def write() -> None:
            with self._transaction() as db:
                newer = "DELETE FROM checkpoints WHERE thread_id = ? AND checkpoint_id > ?"
                db.execute(newer, (thread_id, point.heads.newest))
                db.execute(f"DELETE {_OPEN_WRITES}", (thread_id, point.heads.root, point.forked_from))
                db.executemany(_PUT_BACK, point.pending_writes)

        await self._call(write)

    async def forget_answers(self, thread_id: str, point: RestorePoint) -> None:
        """Undo the answers to interrupts that were given since `point`, and nothing else."""

        def write() -> None:
            with self._transaction() as db:
                answers = f"DELETE {_OPEN_WRITES} AND channel = '__resume__'"
                db.execute(answers, (thread_id, point.heads.root, point.forked_from))
                db.executemany(_PUT_BACK, [row for row in point.pending_writes if "__resume__" in row])

        await self._call(write)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # A failure must not take another run's uncommitted restore point with it.
        self.conn.commit()
        with self.lock, self.conn:
            yield self.conn

    def _heads(self, thread_id: str) -> Heads:
        newest = "SELECT coalesce(max(checkpoint_id), '') FROM checkpoints WHERE thread_id = :id"
        with self.cursor(transaction=False) as cursor:
            cursor.execute(
                f"SELECT ({newest} AND checkpoint_ns = ''), ({newest} AND checkpoint_ns > '')",
                {"id": thread_id},
            )
            root, of_subgraphs = cursor.fetchone()
        return Heads(root, max(root, of_subgraphs))

    async def _call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._lane.call(partial(function, *args, **kwargs))
