"""Runs each admitted run as a task in this process, one at a time on each thread."""

import asyncio
import logging
from contextvars import Context
from dataclasses import dataclass
from datetime import datetime
from weakref import WeakValueDictionary

from sika.runtime import lifecycle
from sika.runtime.attempt import Abort
from sika.runtime.bridge import RunLog, StreamBridge
from sika.runtime.lifecycle import Claim
from sika.runtime.worker import Worker
from sika.storage.database import Database
from sika.storage.records import Run, StopReason, now

logger = logging.getLogger(__name__)

# How long a shutdown waits for tools that ignore being cancelled. Their runs recover as after a crash.
_STOP_SECONDS = 5


@dataclass(frozen=True)
class _Handle:
    task: asyncio.Task[None]
    abort: Abort


class Dispatcher:
    def __init__(self, worker: Worker, database: Database, bridge: StreamBridge) -> None:
        self._database = database
        self._worker = worker
        self._bridge = bridge
        self._handles: dict[str, _Handle] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._delayed: set[str] = set()
        self._draining: asyncio.Task[None] | None = None

    @property
    def is_draining(self) -> bool:
        return self._draining is not None

    def hold(self, thread_id: str) -> asyncio.Lock:
        """Whoever writes a thread's checkpoints holds this. First come, first served."""
        return self._turns.setdefault(thread_id, asyncio.Lock())

    def dispatch(self, run: Run, claim: Claim | None = None) -> None:
        if run.run_id in self._handles or self.is_draining:
            return
        abort: Abort = asyncio.get_running_loop().create_future()
        work = self._work(run, claim, self._bridge.open(run.run_id), abort)
        self._handles[run.run_id] = _Handle(asyncio.create_task(work, context=Context()), abort)
        self._bridge.thread_changed(run.thread_id)

    def signal(self, run: Run) -> None:
        """Pass on the stop that the database has recorded for `run`."""
        if not run.status.is_active:
            self._bridge.close(run.run_id)
            self._abort(run.run_id, StopReason.INTERRUPT)
        elif run.stop_reason:
            self.dispatch(run)
            self._abort(run.run_id, run.stop_reason)

    async def drain(self, seconds: float) -> None:
        """Give runs `seconds` to finish, and set the rest aside for the next start."""
        self._draining = self._draining or asyncio.create_task(self._drain(seconds))
        await self._draining

    async def _drain(self, seconds: float) -> None:
        if tasks := [handle.task for handle in self._handles.values()]:
            for run_id in self._delayed:
                self._abort(run_id, StopReason.SHUTDOWN)
            await asyncio.wait(tasks, timeout=seconds)
            for run_id in self._handles:
                self._abort(run_id, StopReason.SHUTDOWN)
            await asyncio.wait(tasks, timeout=_STOP_SECONDS)
            for task in tasks:
                task.cancel()

    def _abort(self, run_id: str, reason: StopReason) -> None:
        if (handle := self._handles.get(run_id)) and not handle.abort.done():
            handle.abort.set_result(reason)

    async def _work(self, run: Run, claim: Claim | None, log: RunLog, abort: Abort) -> None:
        try:
            if run.due_at:
                if (released := await self._once_due(run, run.due_at, abort)) is None:
                    return
                run = released
            async with self.hold(run.thread_id):
                if not (abort.done() and abort.result() is StopReason.SHUTDOWN):
                    await self._worker.execute(run, claim, log, abort)
        except Exception:
            logger.exception("Run %s could not be recorded. The next sweep takes it up again.", run.run_id)
        finally:
            del self._handles[run.run_id]
            self._bridge.close(run.run_id)

    async def _once_due(self, run: Run, due_at: datetime, abort: Abort) -> Run | None:
        self._delayed.add(run.run_id)
        await asyncio.wait([abort], timeout=(due_at - now()).total_seconds())
        self._delayed.remove(run.run_id)
        released = None if abort.done() else await self._database.write(lifecycle.release, run)
        self._bridge.thread_changed(run.thread_id)
        return released
