"""Procrastinate's jobs, with the fencing that it lacks. Each job stands for one run, and locks its thread.

This is the one module that reads Procrastinate's table, which the fence needs. A contract test covers that.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import psycopg
from procrastinate import SyncPsycopgConnector
from procrastinate.connector import BaseAsyncConnector, Notify
from procrastinate.jobs import Job, Notification, Status
from procrastinate.manager import JobManager, NotificationCallback
from sqlalchemy import Connection, text

from sika.cluster.heartbeat import Heartbeat
from sika.errors import OutageError
from sika.storage import runs, threads
from sika.storage.database import Database
from sika.storage.records import Json, Run, RunStatus, now

QUEUE = "sika"
# A delayed job would block every later one with its lock. So a delayed run has a timer, which has none.
EXECUTE, TIMER = "execute", "timer"

_RETRY_SECONDS = 0.5
_RECOUNT_SECONDS = 1
# `attempts` rises when a job is put back, so a worker that has been replaced matches nothing.
_OWN = "id = :id AND attempts = :attempts AND status = 'doing'"
# Procrastinate would fail a job that was asked to abort. Ours still has to end its run.
_LOCK_OWN = text(f"UPDATE procrastinate_jobs SET abort_requested = false WHERE {_OWN}")
_OF_RUN = text("SELECT id, status FROM procrastinate_jobs WHERE args ->> 'run_id' = :run FOR UPDATE")
_WITHOUT_JOB = text(
    "SELECT run_id, thread_id FROM runs WHERE status IN ('pending', 'running') AND NOT EXISTS "
    "(SELECT FROM procrastinate_jobs WHERE args ->> 'run_id' = run_id) ORDER BY thread_id, position"
)


class Connector(BaseAsyncConnector):
    """Lets Procrastinate use our connections, so that it has no pool of its own to lose in an outage."""

    def __init__(self, database: Database, conninfo: str) -> None:
        self._database = database
        self._conninfo = conninfo
        self._blocking = SyncPsycopgConnector()

    def get_sync_connector(self) -> SyncPsycopgConnector:
        """Gives a connector that is never opened, since each call brings its connection."""
        return self._blocking

    async def execute_query_all_async(self, query: Any, **arguments: Any) -> list[Json]:
        # Each is one statement, which commits by itself.
        return await self._database.read(
            lambda db: self._blocking.execute_query_all_with_connection(driver_of(db), query, **arguments)
        )

    async def execute_query_one_async(self, query: Any, **arguments: Any) -> Json:
        return (await self.execute_query_all_async(query, **arguments))[0]

    async def execute_query_async(self, query: Any, **arguments: Any) -> None:
        await self.execute_query_all_async(query, **arguments)

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        """Listens, and connects again after an outage. Polling makes up for what is missed meanwhile."""
        while True:
            with suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(self._conninfo, autocommit=True) as session:
                    for channel in channels:
                        await session.execute(
                            psycopg.sql.SQL("LISTEN {}").format(psycopg.sql.Identifier(channel))
                        )
                    async for notice in session.notifies():
                        await on_notification(channel=notice.channel, payload=notice.payload)
            await asyncio.sleep(_RETRY_SECONDS)


def driver_of(db: Any) -> psycopg.Connection[Any]:
    session: psycopg.Connection[Any] = db.connection.driver_connection
    return session


class Jobs(JobManager):
    def __init__(
        self, connector: Connector, database: Database, heartbeat: Heartbeat, on_abort: Callable[[], None]
    ) -> None:
        super().__init__(connector)
        self._database = database
        self._heartbeat = heartbeat
        self._on_abort = on_abort
        self._taken: set[tuple[int | None, int]] = set()  # The id and `attempts` of each job in hand.
        self._next_recount = 0.0
        self._wakes = 0
        self._wake_worker: NotificationCallback | None = None

    def defer(self, db: Connection, run: Run, *, is_admitting: bool = False) -> None:
        """Adds a run's job. For a run that was admitted as running, its first delivery makes that attempt."""
        job = Job(
            id=None,
            queue=QUEUE,
            task_name=TIMER if run.due_at else EXECUTE,
            task_kwargs={
                "run_id": run.run_id,
                "is_claimed": is_admitting and run.status is RunStatus.RUNNING,
            },
            lock=None if run.due_at else run.thread_id,
            queueing_lock=None,
            scheduled_at=run.due_at,
        )
        self.defer_job(job, driver_of(db))

    def defer_missing(self, db: Connection) -> None:
        """Adds jobs for the runs that a single server admitted, before it became a cluster."""
        for run_id, thread_id in db.execute(_WITHOUT_JOB).all():
            threads.lock(db, thread_id)
            run = runs.by_id(db, run_id)
            if run and run.status.is_active and not db.execute(_OF_RUN, {"run": run_id}).all():
                self.defer(db, run)

    def pass_on_stop(self, db: Connection, run: Run) -> None:
        """Tells a job's worker to stop. One that has not begun stays, to end its run properly."""
        for job_id, status in db.execute(_OF_RUN, {"run": run.run_id}).all():
            if status == Status.DOING.value or not run.status.is_active:
                self.cancel_job_by_id(job_id, abort=True, delete_job=True, connection=driver_of(db))

    async def put_back_stalled(self, seconds: float) -> None:
        for job in await self.get_stalled_jobs(queue=QUEUE, seconds_since_heartbeat=seconds):
            # Asked only now, since the query itself may have sat out a freeze of the database.
            if self._heartbeat.is_settled:
                await self._settle(partial(_put_back, job=job))

    async def wake(self) -> None:
        """Has the worker look for jobs now."""
        self._wakes += 1
        if self._wake_worker:
            await self._wake_worker(channel=QUEUE, notification={"type": "job_inserted", "job_id": 0})

    async def listen_for_jobs(
        self, *, on_notification: NotificationCallback, queues: Iterable[str] | None = None
    ) -> None:
        async def take(*, channel: str, notification: Notification) -> None:
            # The worker would cancel the job's task, and a run has to be stopped with more care.
            if notification["type"] == "abort_job_requested":
                self._on_abort()
            else:
                await self.wake()

        self._wake_worker = on_notification
        await super().listen_for_jobs(on_notification=take, queues=queues)

    async def register_worker(self) -> int:
        worker_id = await super().register_worker()
        self._heartbeat.on_beat = lambda session: asyncio.run(
            _manager_on(session).update_heartbeat(worker_id)
        )
        return worker_id

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        """Fetches a job, and again if a notification came meanwhile, which the worker would forget.

        It takes none while this node's heartbeat is overdue, since another node would take the job away.
        """
        job, seen = None, None
        with suppress(OutageError):
            await self._put_back_unreceived(worker_id)
            while job is None and seen != self._wakes and not self._heartbeat.is_overdue:
                seen, job = self._wakes, await super().fetch_job(queues, worker_id)
        if job:
            self._taken.add((job.id, job.attempts))
        return job

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        try:
            await self._settle(partial(_finish, job=job))
        finally:
            self._taken.discard((job.id, job.attempts))

    async def retry_job(self, job: Job, retry_at: datetime | None = None, *_: Any, **__: Any) -> None:
        try:
            await self._settle(partial(_put_back, job=job, due_at=retry_at))
        finally:
            self._taken.discard((job.id, job.attempts))

    async def _put_back_unreceived(self, worker_id: int) -> None:
        """Puts back the jobs that were fetched but never received. No fetch may be under way."""
        if time.monotonic() < self._next_recount:
            return
        self._next_recount, taken = time.monotonic() + _RECOUNT_SECONDS, self._taken.copy()
        for job in await self.list_jobs_async(status=Status.DOING.value, worker_id=worker_id):
            if (job.id, job.attempts) not in taken:
                await self._settle(partial(_put_back, job=job))

    async def _settle(self, change: Callable[[Connection], None]) -> None:
        """Makes a change, through any outage, since nobody else looks at the jobs of a live worker."""
        while True:
            with suppress(OutageError):
                await self._database.write(change)
                return await self.wake()  # The thread's next job is free, and nothing announces that.
            await asyncio.sleep(_RETRY_SECONDS)


def _finish(db: Connection, job: Job) -> None:
    if job.id and _lock_own(db, job):
        asyncio.run(
            _manager_on(driver_of(db)).finish_job_by_id_async(job.id, Status.SUCCEEDED, delete_job=True)
        )


def _put_back(db: Connection, job: Job, due_at: datetime | None = None) -> None:
    if job.id and _lock_own(db, job):
        asyncio.run(_manager_on(driver_of(db)).retry_job_by_id_async(job.id, due_at or now()))


def _lock_own(db: Connection, job: Job) -> bool:
    return bool(db.execute(_LOCK_OWN, {"id": job.id, "attempts": job.attempts}).rowcount)


def _manager_on(session: psycopg.Connection[Any]) -> JobManager:
    """Gives a manager whose queries block on `session`, and so are part of its transaction."""
    return JobManager(_SessionConnector(session))


class _SessionConnector(BaseAsyncConnector):
    def __init__(self, session: psycopg.Connection[Any]) -> None:
        self._session = session

    async def execute_query_async(self, query: Any, **arguments: Any) -> None:
        self._session.execute(query, arguments)
