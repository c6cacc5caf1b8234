"""Makes this process a node of a cluster, and gets runs to its workers."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from datetime import timedelta
from functools import partial
from uuid import uuid4

from procrastinate import App, BaseRetryStrategy, JobContext, RetryDecision
from procrastinate.jobs import Job
from sqlalchemy import Connection

from sika.cluster.bridge import RedisBridge
from sika.cluster.heartbeat import BEATS_PER_STALL, Heartbeat, are_free
from sika.cluster.jobs import EXECUTE, QUEUE, TIMER, Connector, Jobs
from sika.concurrency import PeriodicTask, every
from sika.config.live import LiveConfig
from sika.errors import LimitError, OutageError, SikaError
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import LIMIT_RETRY_SECONDS, Coordination, Dispatcher
from sika.runtime.runs.lifecycle import Claim
from sika.runtime.runs.worker import Abort, Worker
from sika.runtime.streaming.log import RunLog
from sika.storage import holds, runs
from sika.storage.database import Database
from sika.storage.postgres import Postgres
from sika.storage.records import Run, RunStatus, StopReason, now

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1
_WAIT_SECONDS = 0.05
_DAY = 86_400


class _UnfinishedError(SikaError):
    """Puts the job back for some `seconds`, in which it holds no worker but keeps its thread's order."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class _Retry(BaseRetryStrategy):
    def get_retry_decision(self, *, exception: BaseException, job: Job) -> RetryDecision:
        return RetryDecision(retry_at=now() + timedelta(seconds=getattr(exception, "seconds", 0)))


class JobDispatcher(Dispatcher):
    """The dispatcher of a cluster: each run is a Procrastinate job, which any node may take."""

    _bridge: RedisBridge

    def __init__(
        self,
        worker: Worker,
        database: Database,
        bridge: RedisBridge,
        config: LiveConfig,
        connector: Connector,
        heartbeat: Heartbeat,
    ) -> None:
        super().__init__(config, worker, database, bridge)
        self._heartbeat = heartbeat
        self._stall_seconds = config.settings.database.stall_seconds
        self._app = App(connector=connector)
        self._app.job_manager = self._jobs = Jobs(
            connector, database, heartbeat, on_abort=lambda: self._in_background(self._apply_stops())
        )
        self._app.task(name=EXECUTE, pass_context=True, retry=_Retry())(self._execute)
        self._app.task(name=TIMER, retry=True)(self._release)
        self._attempts: dict[str, int] = {}  # of the runs that are executing here
        self._background: set[asyncio.Task[None]] = set()
        self._fetching: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        self._fetching = asyncio.create_task(self._fetch_jobs())
        periodic: list[PeriodicTask] = [
            self._apply_stops,
            partial(self._jobs.put_back_stalled, self._stall_seconds),
        ]
        async with every(lambda: self._stall_seconds / BEATS_PER_STALL, periodic):
            yield

    @asynccontextmanager
    async def hold(self, thread_id: str) -> AsyncIterator[None]:
        """Takes the thread's advisory lock once it has no queue. A run that comes later waits for it.

        Writes within the block are refused once the lock is lost. The token is locked first, so that it never
        outlasts the thread's lock in a later session.
        """
        hold = holds.Hold(token=f"hold:{uuid4()}", writing=_write_lock_of(thread_id))

        def is_quiet(db: Connection) -> bool:
            return are_free(db, hold.writing) and not runs.has_queue(db, thread_id)

        async with self._heartbeat.advisory_lock(hold.token):
            while True:
                async with self._heartbeat.advisory_lock(_lock_of(thread_id), poll_seconds=_WAIT_SECONDS):
                    if await self._database.read(is_quiet):
                        with holds.fencing(hold):
                            yield
                        return
                await asyncio.sleep(_WAIT_SECONDS)

    def enqueue(self, db: Connection, run: Run) -> None:
        self._jobs.defer(db, run, is_admitting=True)

    def dispatch(self, run: Run, claim: Claim | None = None) -> None:
        self._bridge.thread_changed(run.thread_id)

    def signal(self, run: Run) -> None:
        if not run.status.is_active:
            self._bridge.close(run.run_id)
        elif run.stop_reason:
            self._abort(run.run_id, run.stop_reason)
        self._in_background(self._database.write(self._jobs.pass_on_stop, run))

    async def recover(self) -> None:
        await self._database.write(self._jobs.defer_missing)

    async def _drain(self) -> None:
        if self._fetching:
            self._fetching.cancel()  # The worker takes no more jobs, and waits for those that it has.
        await super()._drain()
        self._bridge.close_all()
        if self._fetching:
            await asyncio.wait([self._fetching], timeout=_POLL_SECONDS)

    async def _fetch_jobs(self) -> None:
        while not self.is_draining:
            try:
                await self._app.run_worker_async(
                    queues=[QUEUE],
                    concurrency=self._config.settings.runs.per_process,
                    fetch_job_polling_interval=_POLL_SECONDS,
                    install_signal_handlers=False,
                    # `Heartbeat` sends the heartbeats, and `_apply_stops` polls for stops.
                    update_heartbeat_interval=_DAY,
                    abort_job_polling_interval=float("inf"),
                    stalled_worker_timeout=_DAY,  # Only when the rows of dead workers are cleared away.
                )
            except OutageError:
                pass
            except Exception:
                logger.exception("The worker failed, and starts again.")
            await asyncio.sleep(_POLL_SECONDS)

    async def _execute(self, context: JobContext, run_id: str, is_claimed: bool) -> None:
        is_claimed = is_claimed and not context.job.attempts
        if earlier := self._handles.get(run_id):
            # This node was taken for dead, and has been given its own run again.
            self._abort(run_id, StopReason.LOST_OWNERSHIP)
            await asyncio.wait([earlier.task])
        # Unless the run gets to its end. A fault may last, but another node can take over at once.
        wait: float | None = _POLL_SECONDS

        async def execute(log: RunLog, abort: Abort) -> None:
            nonlocal wait
            if isinstance(claim := await self._claim(run_id, is_claimed=is_claimed), float):
                wait = claim
            elif claim is None:
                wait = None
                if (
                    (run := await self._database.read(runs.by_id, run_id))
                    and run.ended_at
                    and not run.attempt
                ):
                    self._bridge.close(run_id)  # No worker will write an end for its readers.
            else:
                self._attempts[run_id] = claim.run.attempt
                try:
                    await self._worker.execute(claim, log, abort)
                finally:
                    del self._attempts[run_id]
                wait = None if log.has_ended else wait

        if not self.is_draining:
            await asyncio.wait([self._begin(run_id, execute)])
        if wait is not None:
            raise _UnfinishedError(0 if self.is_draining else wait)

    async def _claim(self, run_id: str, *, is_claimed: bool) -> Claim | float | None:
        """Claims an attempt. If the actor has too many active runs, it gives the seconds to wait instead."""
        await self._config.refresh()

        def claim(db: Connection) -> Claim | Run | float | None:
            run = runs.by_id(db, run_id)
            if run is None or not are_free(db, _lock_of(run.thread_id), _write_lock_of(run.thread_id)):
                return run  # Its thread is held, for a moment.
            if is_claimed:
                return lifecycle.claim_of(db, run) if run.attempt == 1 and run.status.is_active else None
            try:
                return lifecycle.claim(db, run, self._config.settings.limits)
            except LimitError:
                return LIMIT_RETRY_SECONDS * (runs.load_of(db, run.actor_id, RunStatus.PENDING) or 1)

        query = self._database.read if is_claimed else self._database.write
        while isinstance(found := await query(claim), Run):
            await asyncio.sleep(_WAIT_SECONDS)
        return found

    async def _release(self, run_id: str, is_claimed: bool) -> None:
        def release(db: Connection) -> Run | None:
            run = runs.by_id(db, run_id)
            if run and run.due_at and (run := lifecycle.release(db, run)):
                self._jobs.defer(db, run)
            return run

        if run := await self._database.write(release):
            self.dispatch(run)

    async def _apply_stops(self) -> None:
        """Stops the runs here that were cancelled, or that another node has taken over."""
        if not (attempts := self._attempts.copy()):
            return
        for run_id, attempt, reason in await self._database.read(runs.stops_of, [*attempts]):
            if self._attempts.get(run_id) == attempts[run_id]:
                if attempt != attempts[run_id]:
                    self._abort(run_id, StopReason.LOST_OWNERSHIP)
                elif reason:
                    self._abort(run_id, reason)

    def _in_background(self, work: Awaitable[None]) -> None:
        """Does work without waiting for it. If an outage fails it, polling makes up for that."""

        async def do() -> None:
            with suppress(OutageError):
                await work

        self._background.add(task := asyncio.create_task(do(), context=Context()))
        task.add_done_callback(self._background.discard)


def _lock_of(thread_id: str) -> str:
    return f"thread:{thread_id}"


def _write_lock_of(thread_id: str) -> str:
    return f"writing:{thread_id}"


async def join(
    config: LiveConfig, database: Database, worker: Worker, resources: AsyncExitStack
) -> Coordination:
    settings, postgres = config.settings, database.backend
    assert isinstance(postgres, Postgres)
    # It reports each job that is put back as an error. What matters is logged where it happens.
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    heartbeat = Heartbeat(postgres, settings.database.stall_seconds)
    await resources.enter_async_context(heartbeat.beating())
    bridge = await asyncio.to_thread(RedisBridge, settings.stream_bridge, database)
    await resources.enter_async_context(bridge.relaying())
    connector = Connector(database, postgres.conninfo)
    dispatcher = JobDispatcher(worker, database, bridge, config, connector, heartbeat)
    return Coordination(bridge, dispatcher, heartbeat.advisory_lock, dispatcher.working)
