"""Gathers the checkpoint writes that a graph makes in a burst, so that they share one sync to disk."""

import asyncio
from dataclasses import dataclass
from functools import partial

from sika.lanes import Lane
from sika.storage.checkpoints.tables import CheckpointTables, Write
from sika.storage.records import Fence

_GATHER_SECONDS = 0.02


@dataclass(frozen=True)
class _Batch:
    writes: list[Write]
    fences: set[Fence]
    timer: asyncio.TimerHandle
    stored: asyncio.Future[Exception | None]


class Backlog:
    """Each thread has a batch of its own, which is one transaction, so a failure touches no other thread."""

    def __init__(self, tables: CheckpointTables, lane: Lane) -> None:
        self.tables = tables
        self.lane = lane
        self._batches: dict[str, _Batch] = {}

    def add(self, thread_id: str, write: Write, fence: Fence | None) -> asyncio.Future[Exception | None]:
        """The future is done once the write is on disk, or holds what went wrong."""
        if thread_id not in self._batches:
            loop = asyncio.get_running_loop()
            timer = loop.call_later(_GATHER_SECONDS, self.send, thread_id)
            self._batches[thread_id] = _Batch([], set(), timer, loop.create_future())
        batch = self._batches[thread_id]
        batch.writes.append(write)
        if fence:
            batch.fences.add(fence)
        return batch.stored

    def is_gathering(self, thread_id: str) -> bool:
        return thread_id in self._batches

    def send(self, thread_id: str) -> None:
        """Whatever is handed to the lane after this sees the thread's writes."""
        if batch := self._batches.pop(thread_id, None):
            batch.timer.cancel()
            committing = self.lane.call(partial(self._commit, batch))
            committing.add_done_callback(lambda done: batch.stored.set_result(done.result()))

    async def close(self) -> None:
        for thread_id in [*self._batches]:
            self.send(thread_id)
        await self.lane.call(self.tables.close)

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
