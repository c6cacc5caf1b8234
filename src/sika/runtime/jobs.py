"""Durable jobs: work that follows a commit, off the path of the request or run that caused it.

A job is recorded in the transaction that calls for it (`storage.jobs.add`), and deleted once it is done. So
it runs at least once, also across a crash, and a handler has to be safe to repeat.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from sika.concurrency import AdvisoryLock, cancel_all
from sika.errors import SikaError, UnavailableError
from sika.storage import jobs
from sika.storage.database import Database
from sika.storage.records import Job, now

logger = logging.getLogger(__name__)

_MAX_RUNNING = 250
_MAX_RUNNING_FOR_A_USER = 50
_MAX_DELAY_SECONDS = 3600


class JobError(SikaError):
    """A failure that a handler expected. With `is_final`, another attempt would fail too."""

    def __init__(self, message: str, *, is_final: bool = False) -> None:
        super().__init__(message)
        self.is_final = is_final


@dataclass(frozen=True)
class JobKind:
    handle: Callable[[Job], Awaitable[None]]
    max_attempts: Callable[[], int]


class JobRunner:
    """Runs the jobs that are due, and repeats those that fail with growing delays."""

    def __init__(self, database: Database, kinds: Mapping[str, JobKind]) -> None:
        self._database = database
        self._kinds = kinds
        self._running: dict[str, tuple[str, asyncio.Task[None]]] = {}  # by id: the user, and the task

    @asynccontextmanager
    async def holding(self, lock: AdvisoryLock) -> AsyncIterator[None]:
        """Makes this the one process that runs jobs. Those still running stop before another takes over."""
        async with lock("jobs"):
            try:
                yield
            finally:
                await cancel_all([task for _, task in self._running.values()])
                self._running.clear()

    async def start_due(self) -> None:
        room, by_user = _MAX_RUNNING - len(self._running), Counter(user for user, _ in self._running.values())
        for job in await self._database.read(jobs.due, [*self._kinds], [*self._running], room):
            by_user[job.user_id] += 1
            if by_user[job.user_id] <= _MAX_RUNNING_FOR_A_USER:
                self._running[job.job_id] = job.user_id, asyncio.create_task(self._attempt(job))

    async def _attempt(self, job: Job) -> None:
        try:
            # With the database away, the job stays due.
            with suppress(UnavailableError):
                if await self._database.write(jobs.begin, job):
                    await self._handle(job)
        finally:
            del self._running[job.job_id]

    async def _handle(self, job: Job) -> None:
        kind = self._kinds[job.kind]
        try:
            if job.attempts > kind.max_attempts():
                raise JobError("the server stopped during its attempts")
            await kind.handle(job)
        except Exception as error:
            is_final = isinstance(error, JobError) and error.is_final
            if not is_final and job.attempts + 1 < kind.max_attempts():
                delay = timedelta(seconds=min(_MAX_DELAY_SECONDS, 4**job.attempts))
                await self._database.write(jobs.postpone, job, now() + delay)
                return
            unexpected = None if isinstance(error, SikaError) else error
            logger.warning(
                "The %s of %s was given up: %s",
                job.kind,
                f"run {job.run_id}" if job.run_id else job.user_id,
                error,
                exc_info=unexpected,
            )
        await self._database.write(jobs.delete, job)
