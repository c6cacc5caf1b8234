"""The saver that graphs are given. On each thread, calls take effect in the order in which they were made."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from sika.concurrency import BatchingExecutor, run_on_loop
from sika.storage import holds
from sika.storage.checkpoints.cancelled import without_cancelled_output
from sika.storage.checkpoints.replay import ReplayCache, SharedChannel
from sika.storage.checkpoints.tables import ALIAS, CheckpointTables, Heads, RestorePoint, Statements, Write
from sika.storage.records import Fence, now

_GATHER_SECONDS = 0.02
_CACHE_BYTES = 64 * 2**20
T = TypeVar("T")


@dataclass(frozen=True)
class _Batch:
    writes: list[Write]
    fences: set[Fence]
    timer: asyncio.TimerHandle
    stored: asyncio.Future[Exception | None]


class WriteBatcher:
    """Gathers a burst of writes into one sync to disk. A batch is one thread's, and fails no other."""

    def __init__(self, tables: CheckpointTables, executor: BatchingExecutor, cache_bytes: int) -> None:
        self.tables = tables
        self.replays = ReplayCache(tables, cache_bytes)
        self.executor = executor
        self._batches: dict[str, _Batch] = {}

    def add(self, thread_id: str, write: Write, fence: Fence | None) -> asyncio.Future[Exception | None]:
        """Adds a write. The future is done once it is on disk, or holds what went wrong."""
        if thread_id not in self._batches:
            loop = asyncio.get_running_loop()
            timer = loop.call_later(_GATHER_SECONDS, self.send, thread_id)
            self._batches[thread_id] = _Batch([], set(), timer, loop.create_future())
        batch = self._batches[thread_id]
        batch.writes.extend(partial(hold.require, self.tables.query) for hold in holds.current())
        batch.writes.append(write)
        if fence:
            batch.fences.add(fence)
        return batch.stored

    def is_gathering(self, thread_id: str) -> bool:
        return thread_id in self._batches

    def send(self, thread_id: str) -> None:
        """Commits a thread's batch. Whatever is handed to the executor after this sees its writes."""
        if batch := self._batches.pop(thread_id, None):
            batch.timer.cancel()
            committing = self.executor.call(partial(self._commit, batch))
            committing.add_done_callback(lambda done: batch.stored.set_result(done.result()))

    async def close(self) -> None:
        for thread_id in [*self._batches]:
            self.send(thread_id)
        await self.executor.call(self.tables.close)

    def _commit(self, batch: _Batch) -> Exception | None:
        def write_all() -> None:
            with self.tables.transaction():
                for fence in batch.fences:
                    self.tables.require(fence)
                for write in batch.writes:
                    write()

        try:
            self.tables.attempt(write_all)
        except Exception as error:
            return error
        return None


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


class Checkpointer(BaseCheckpointSaver[str]):
    def __init__(self, batchers: Sequence[WriteBatcher]) -> None:
        super().__init__(serde=batchers[0].tables.serde)
        self._batchers = batchers
        self._loop = asyncio.get_running_loop()
        self._lease: _Lease | None = None
        self.fence: Fence | None = None
        self.last_root_id: str | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, connect: Callable[[], CheckpointTables], connections: int = 1) -> AsyncIterator[Self]:
        async with AsyncExitStack() as resources:
            batchers = []
            for _ in range(connections):
                executor = BatchingExecutor("sika-checkpoints")
                resources.push_async_callback(asyncio.to_thread, executor.close)
                batchers.append(
                    batcher := WriteBatcher(
                        await executor.call(connect), executor, _CACHE_BYTES // connections
                    )
                )
                resources.push_async_callback(batcher.close)
            yield cls(batchers)

    def allow(self, types: Collection[tuple[str, ...]]) -> None:
        """Let loading build these classes too. Each is a module's name and a class's name."""
        for tables in (batcher.tables for batcher in self._batchers):
            assert isinstance(tables.serde, JsonPlusSerializer)
            tables.use(tables.serde.with_msgpack_allowlist(types))

    def share_values(self, shared_channel: SharedChannel) -> None:
        """Says which channels' values may be kept in memory, and be given to one reader after another."""
        for batcher in self._batchers:
            batcher.replays.shared_channel = shared_channel

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        self.allow(extra_allowlist)
        return self

    def fenced_by(self, fence: Fence) -> Self:
        """Gives a saver whose writes are refused once a later attempt than the fence's has begun."""
        fenced = copy.copy(self)
        fenced.fence = fence
        return fenced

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
            self._batcher(thread_id).send(thread_id)
        if lease.batches:
            await asyncio.shield(lease.batches[-1])
            lease.raise_failure()

    def get_next_version(self, current: str | None, channel: None) -> str:
        return self._batchers[0].tables.saver.get_next_version(current, channel)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        def read(tables: CheckpointTables) -> CheckpointTuple | None:
            saved = tables.saver.get_tuple(config)
            for original, channel, _ in (saved and saved.pending_writes) or ():
                if channel == ALIAS:
                    return tables.saver.get_tuple(
                        {"configurable": config["configurable"] | {"checkpoint_id": original}}
                    )
            return saved

        return await self._read(_thread_of(config), read)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for checkpoint in await self._listed(config, options):
            yield checkpoint

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        replays = self._batcher(thread_id := _thread_of(config)).replays
        return await self._read(thread_id, lambda _: replays.history(config, channels))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        saver, statements = self._noting(config)
        address = saver.put(config, checkpoint, metadata, new_versions)
        if self._lease and not config["configurable"]["checkpoint_ns"]:
            self.last_root_id = checkpoint["id"]
        await self._write(_thread_of(config), lambda tables: tables.execute_noted(statements))
        return address

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        saver, statements = self._noting(config)
        saver.put_writes(config, without_cancelled_output(writes), task_id, task_path)
        await self._write(_thread_of(config), lambda tables: tables.execute_noted(statements))

    # A node that is a plain function runs in an OS thread, and calls these if it invokes a subgraph.

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return run_on_loop(self._loop, self.aget_tuple(config))

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        yield from run_on_loop(self._loop, self._listed(config, options))

    def get_delta_channel_history(self, **options: Any) -> Mapping[str, DeltaChannelHistory]:
        return run_on_loop(self._loop, self.aget_delta_channel_history(**options))

    def put(self, *arguments: Any, **options: Any) -> RunnableConfig:
        return run_on_loop(self._loop, self.aput(*arguments, **options))

    def put_writes(self, *arguments: Any, **options: Any) -> None:
        run_on_loop(self._loop, self.aput_writes(*arguments, **options))

    async def adelete_thread(self, thread_id: str) -> None:
        def delete(tables: CheckpointTables) -> None:
            self._batcher(thread_id).replays.forget(thread_id)
            tables.delete(thread_id)

        await self._write(thread_id, delete)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._write(source_thread_id, lambda tables: tables.copy(source_thread_id, target_thread_id))

    async def keep_only(self, head: CheckpointTuple) -> None:
        """Make `head` the thread's one checkpoint. It has to hold the whole value of every channel."""
        thread_id = _thread_of(head.config)
        config: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
        saver, statements = self._noting(config)
        saver.put(config, head.checkpoint, head.metadata, head.checkpoint["channel_versions"])

        def write(tables: CheckpointTables) -> None:
            tables.cut_history(thread_id, head.checkpoint["id"])
            tables.execute_noted(statements)

        await self._write(thread_id, write)

    async def return_to(self, config: RunnableConfig) -> None:
        """Makes a checkpoint that has no children the thread's newest again, by storing a copy of it.

        The ids of tasks and interrupts derive from their checkpoint's, so a copy would lose a step that is
        paused or has failed. Such a copy is marked as an alias, and reading it gives the original.
        """
        saved = await self.aget_tuple(config)
        assert saved
        step = saved.metadata.get("step", 0) + 1
        copied: Checkpoint = {**saved.checkpoint, "id": str(uuid6(clock_seq=step)), "ts": now().isoformat()}
        saver, statements = self._noting(config)
        address = saver.put(saved.config, copied, {**saved.metadata, "source": "fork", "step": step}, {})
        if saved.pending_writes:
            saver.put_writes(address, [(ALIAS, None)], saved.checkpoint["id"])
        await self._write(_thread_of(config), lambda tables: tables.execute_noted(statements))

    async def heads(self, thread_id: str) -> Heads:
        return await self._read(thread_id, lambda tables: tables.heads(thread_id))

    async def current_point(self, thread_id: str, forked_from: str) -> RestorePoint:
        return await self._read(thread_id, lambda tables: tables.current_point(thread_id, forked_from))

    async def restore_point(
        self, thread_id: str, run_id: str, forked_from: str, *, is_retry: bool
    ) -> RestorePoint:
        """Reads the thread as it was before `run_id` first touched it, and stores that for a retry."""

        def read(tables: CheckpointTables) -> RestorePoint:
            noted = tables.noted_point(thread_id, run_id) if is_retry else None
            return noted or tables.current_point(thread_id, forked_from)

        point, batcher = await self._read(thread_id, read), self._batcher(thread_id)
        # It reaches the disk no later than the run's first write, and until then there is nothing to undo.
        batcher.add(thread_id, partial(batcher.tables.note_point, thread_id, run_id, point), self.fence)
        return point

    async def restore(self, thread_id: str, point: RestorePoint) -> None:
        await self._write(thread_id, lambda tables: tables.restore(thread_id, point))

    async def forget_answers(self, thread_id: str, point: RestorePoint) -> None:
        """Undo the answers to interrupts that were given since `point`, and nothing else."""
        await self._write(thread_id, lambda tables: tables.forget_answers(thread_id, point))

    def _batcher(self, thread_id: str) -> WriteBatcher:
        return self._batchers[hash(thread_id) % len(self._batchers)]

    def _noting(self, config: RunnableConfig) -> tuple[BaseCheckpointSaver[str], Statements]:
        """Gives a saver that serializes a write at once, since a node may change the values meanwhile."""
        statements = Statements()
        return self._batcher(_thread_of(config)).tables.saver_onto(statements), statements

    async def _listed(
        self, config: RunnableConfig | None, options: Mapping[str, Any]
    ) -> Sequence[CheckpointTuple]:
        return await self._read(_thread_of(config), lambda tables: [*tables.saver.list(config, **options)])

    async def _read(self, thread_id: str, read: Callable[[CheckpointTables], T]) -> T:
        batcher = self._batcher(thread_id)
        if self._lease is None or self._lease.batches:
            batcher.send(thread_id)
        return await batcher.executor.call(partial(batcher.tables.attempt, partial(read, batcher.tables)))

    async def _write(self, thread_id: str, write: Callable[[CheckpointTables], None]) -> None:
        lease, batcher = self._lease or _Lease(write_behind=False), self._batcher(thread_id)
        async with lease.turn:
            if lease.batches and not batcher.is_gathering(thread_id):
                # A batch must not follow one that failed, which would leave a hole in the thread.
                await asyncio.shield(lease.batches[-1])
            lease.raise_failure()
            if lease.revoked:
                return
            stored = batcher.add(thread_id, partial(write, batcher.tables), self.fence)
            if stored not in lease.batches:
                lease.batches.append(stored)
        if not lease.write_behind:
            batcher.send(thread_id)
            await asyncio.shield(stored)
            lease.raise_failure()


def _thread_of(config: RunnableConfig | None) -> str:
    return str((config or {}).get("configurable", {}).get("thread_id"))
