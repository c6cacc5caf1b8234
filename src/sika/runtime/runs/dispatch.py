"""Gets each admitted run to a worker, one at a time on each thread."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import Context
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Self, cast
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from sika.concurrency import AdvisoryLock
from sika.config.live import LiveConfig
from sika.errors import DiskFullError, LimitError, UnavailableError
from sika.runtime.runs import lifecycle
from sika.runtime.runs.lifecycle import Claim
from sika.runtime.runs.worker import Abort, Worker
from sika.runtime.streaming.log import MemoryBridge, RunLog, StreamBridge
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.records import Run, StopReason, now

logger = logging.getLogger(__name__)

# How long a shutdown waits for tools that ignore being cancelled. Their runs recover as after a crash.
_STOP_SECONDS = 5
# How often one of a user's runs that wait for `limits.active_runs` tries again.
LIMIT_RETRY_SECONDS = 0.05

Work = Callable[[RunLog, Abort], Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class _Handle:
    task: asyncio.Task[None]
    abort: Abort


class Dispatcher(ABC):
    """Keeps a task and an abort signal for each run in this process. A subclass decides which runs."""

    def __init__(self, config: LiveConfig, worker: Worker, database: Database, bridge: StreamBridge) -> None:
        self._config = config
        self._database = database
        self._worker = worker
        self._bridge = bridge
        self._handles: dict[str, _Handle] = {}
        self._draining: asyncio.Task[None] | None = None
        self.waiting_for_space: set[str] = set()  # runs that a full disk cut short

    @abstractmethod
    def hold(self, thread_id: str) -> AbstractAsyncContextManager[object]:
        """Waits for a thread's runs to end, and keeps others from writing its checkpoints."""

    @abstractmethod
    def enqueue(self, db: Connection, run: Run) -> None:
        """Records whatever gets the run executed, in the transaction that admits it."""

    @abstractmethod
    def dispatch(self, run: Run, claim: Claim | None = None) -> None:
        """Sets the run going, once that transaction has committed."""

    @abstractmethod
    def signal(self, run: Run) -> None:
        """Passes on the stop that the database has recorded for a run."""

    @abstractmethod
    async def recover(self) -> None:
        """Takes up every unfinished run that nothing is going to work on."""

    def announce_deletion(self, thread_id: str) -> None:
        self._bridge.thread_changed(thread_id)

    @property
    def is_draining(self) -> bool:
        return self._draining is not None

    async def drain(self) -> None:
        """Gives runs `runs.drain_seconds` to finish, and suspends the rest for another start or node."""
        self._draining = self._draining or asyncio.create_task(self._drain())
        self._bridge.wake_all()
        await self._draining

    async def _drain(self) -> None:
        if tasks := [handle.task for handle in self._handles.values()]:
            await asyncio.wait(tasks, timeout=self._config.settings.runs.drain_seconds)
            for run_id in self._handles:
                self._abort(run_id, StopReason.SHUTDOWN)
            await asyncio.wait(tasks, timeout=_STOP_SECONDS)
            for task in tasks:
                task.cancel()

    def _begin(self, run_id: str, work: Work) -> asyncio.Task[None]:
        abort: Abort = asyncio.get_running_loop().create_future()
        log = self._bridge.open(run_id)
        self.waiting_for_space.discard(run_id)

        async def work_and_release() -> None:
            try:
                await work(log, abort)
            except UnavailableError as error:
                logger.warning("Run %s was cut short, and will be taken up again: %s", run_id, error)
                if isinstance(error, DiskFullError):
                    self.waiting_for_space.add(run_id)
            except Exception:
                logger.exception("Run %s could not be recorded, and will be taken up again.", run_id)
            finally:
                del self._handles[run_id]
                self._bridge.release(run_id)

        self._handles[run_id] = _Handle(asyncio.create_task(work_and_release(), context=Context()), abort)
        return self._handles[run_id].task

    def _abort(self, run_id: str, reason: StopReason) -> None:
        if (handle := self._handles.get(run_id)) and not handle.abort.done():
            handle.abort.set_result(reason)


class TaskDispatcher(Dispatcher):
    """The dispatcher of a single server: each run is a task in this process."""

    def __init__(self, config: LiveConfig, worker: Worker, database: Database, bridge: StreamBridge) -> None:
        super().__init__(config, worker, database, bridge)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._retry_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._delayed: set[str] = set()

    def hold(self, thread_id: str) -> asyncio.Lock:
        return self._turns.setdefault(thread_id, asyncio.Lock())

    def enqueue(self, db: Connection, run: Run) -> None:
        """Does nothing: the run's own row is all that `recover` needs."""

    def dispatch(self, run: Run, claim: Claim | None = None) -> None:
        if run.run_id not in self._handles and not self.is_draining:
            self._begin(run.run_id, partial(self._work, run, claim))
            self._bridge.thread_changed(run.thread_id)

    def signal(self, run: Run) -> None:
        if not run.status.is_active:
            self._bridge.close(run.run_id)
            self._abort(run.run_id, StopReason.INTERRUPT)
        elif run.stop_reason:
            self.dispatch(run)
            self._abort(run.run_id, run.stop_reason)

    async def recover(self) -> None:
        for run in await self._database.read(runs.all_active):
            self.dispatch(run)

    async def _drain(self) -> None:
        for run_id in self._delayed:
            self._abort(run_id, StopReason.SHUTDOWN)
        await super()._drain()

    async def _work(self, run: Run, claim: Claim | None, log: RunLog, abort: Abort) -> None:
        if run.due_at:
            if (released := await self._once_due(run, run.due_at, abort)) is None:
                return
            run = released
        async with self.hold(run.thread_id):
            while not (abort.done() and abort.result() is StopReason.SHUTDOWN):
                try:
                    claim = claim or await self._database.write(
                        lifecycle.claim, run, self._config.settings.limits
                    )
                except LimitError:
                    turn = asyncio.create_task(self._next_try(run.actor_id))
                    await asyncio.wait(
                        [turn, cast(asyncio.Future[None], abort)], return_when="FIRST_COMPLETED"
                    )
                    turn.cancel()
                    continue
                if claim:
                    await self._worker.execute(claim, log, abort)
                return

    async def _next_try(self, actor_id: str) -> None:
        """Makes an actor's waiting runs take turns, so that a thousand load the database no more than one."""
        async with self._retry_turns.setdefault(actor_id, asyncio.Lock()):
            await asyncio.sleep(LIMIT_RETRY_SECONDS)

    async def _once_due(self, run: Run, due_at: datetime, abort: Abort) -> Run | None:
        self._delayed.add(run.run_id)
        await asyncio.wait([abort], timeout=(due_at - now()).total_seconds())
        self._delayed.remove(run.run_id)
        released = None if abort.done() else await self._database.write(lifecycle.release, run)
        self._bridge.thread_changed(run.thread_id)
        return released


@dataclass(frozen=True)
class Coordination:
    """The parts that differ between a single server and a node of a cluster."""

    bridge: StreamBridge
    dispatcher: Dispatcher
    advisory_lock: AdvisoryLock
    working: Callable[[], AbstractAsyncContextManager[None]]  # Within it, the process takes on runs.

    @classmethod
    def for_one_process(cls, config: LiveConfig, database: Database, worker: Worker) -> Self:
        bridge = MemoryBridge(config.settings.stream_bridge)
        return cls(
            bridge, TaskDispatcher(config, worker, database, bridge), lambda _: nullcontext(), nullcontext
        )
