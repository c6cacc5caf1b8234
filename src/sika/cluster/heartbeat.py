"""This node's heartbeat, and the advisory locks that last only as long as it does."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from weakref import WeakValueDictionary

import psycopg
from sqlalchemy import Connection, text

from sika.concurrency import BatchingExecutor
from sika.errors import OutageError
from sika.storage.postgres import Postgres, Session

BEATS_PER_STALL = 5

_LOCK = "SELECT pg_try_advisory_lock(hashtextextended(current_schema || %s, 1))"
_UNLOCK = "SELECT pg_advisory_unlock(hashtextextended(current_schema || %s, 1))"
_PASS = text(
    "SELECT bool_and(pg_try_advisory_xact_lock_shared(hashtextextended(current_schema || name, 1))) "
    "FROM unnest(CAST(:names AS text[])) AS name"
)


def are_free(db: Connection, *names: str) -> bool:
    """Whether no node holds these advisory locks. None can take one until the transaction ends."""
    return bool(db.scalar(_PASS, {"names": [*names]}))


class Heartbeat:
    """Keeps one session alive, which PostgreSQL ends when this process has been silent for `stall_seconds`.

    It beats from an OS thread, so a tool that blocks the event loop does not cost the node its runs.
    """

    def __init__(self, postgres: Postgres, stall_seconds: float) -> None:
        self.on_beat: Callable[[Session], object] = lambda session: session.execute("SELECT 1")
        self._postgres = postgres
        self._stall_seconds = stall_seconds
        self._loop = asyncio.get_running_loop()
        self._executor = BatchingExecutor("sika-locks")
        self._mutex = threading.Lock()
        self._session: Session | None = None
        self._since = self._answered = 0.0  # when the unbroken contact began, and its last sign
        self._last_beat = time.monotonic()
        self._stopping = threading.Event()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._holders: dict[asyncio.Timeout, Session] = {}

    @asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        thread = threading.Thread(target=self._beat, name="sika-heartbeat", daemon=True)
        await asyncio.to_thread(thread.start)
        try:
            yield
        finally:
            self._stopping.set()
            await asyncio.to_thread(thread.join)
            await asyncio.to_thread(self._executor.close)

    @property
    def is_overdue(self) -> bool:
        """Whether others may soon take this node for dead, as after a pause or an outage."""
        return time.monotonic() > self._last_beat + self._stall_seconds / 2

    @property
    def is_settled(self) -> bool:
        """Whether this node may judge others. After an outage, they need time to send a heartbeat."""
        return self._is_in_touch() and time.monotonic() > self._since + self._stall_seconds / 2

    def _is_in_touch(self) -> bool:
        return time.monotonic() < self._answered + self._stall_seconds / 2

    @asynccontextmanager
    async def advisory_lock(self, name: str, *, poll_seconds: float = 0.5) -> AsyncIterator[None]:
        """Waits until no other node is in a block of this name. Raises OutageError if the lock is lost."""
        async with self._turns.setdefault(name, asyncio.Lock()):
            try:
                while (session := await self._executor.call(partial(self._lock, name))) is None:
                    await asyncio.sleep(poll_seconds)
                async with self._until_lost(session):
                    yield
            finally:
                # Also when the wait was cancelled, since the lock may have been won just then.
                self._executor.call(partial(self._unlock, name))

    @asynccontextmanager
    async def _until_lost(self, session: Session) -> AsyncIterator[None]:
        holder = asyncio.timeout(0 if session.closed else None)
        try:
            async with holder:
                self._holders[holder] = session
                yield
        except TimeoutError:
            if not holder.expired():
                raise
            raise OutageError("The connection to the database was lost. Try again shortly.") from None
        finally:
            self._holders.pop(holder, None)

    def _evict(self, lost: Session) -> None:
        for holder in [holder for holder, session in self._holders.items() if session is lost]:
            del self._holders[holder]
            holder.reschedule(0)

    def _lock(self, name: str) -> Session | None:
        session, is_won = self._use(lambda session: session.execute(_LOCK, (name,)).fetchone() == (True,))
        return session if is_won else None

    def _unlock(self, name: str) -> None:
        with suppress(OutageError):
            self._use(lambda session: session.execute(_UNLOCK, (name,)))

    def _beat(self) -> None:
        while not self._stopping.wait(self._stall_seconds / BEATS_PER_STALL):
            began = time.monotonic()
            with suppress(OutageError):
                self._use(self.on_beat)
                self._last_beat = began
        with self._mutex:
            if self._session:
                self._session.close()

    def _use(self, work: Callable[[Session], object]) -> tuple[Session, object]:
        with self._mutex:
            try:
                if self._session is None:
                    self._session = self._postgres.connect()
                    self._postgres.limit(self._session, "idle_session_timeout")
                answer = work(self._session)
            except psycopg.Error as error:
                self._answered = 0
                if lost := self._session:
                    self._session = None
                    lost.close()
                    self._loop.call_soon_threadsafe(self._evict, lost)
                raise self._postgres.unavailable(error) or OutageError(str(error)) from error
            if not self._is_in_touch():
                self._since = time.monotonic()
            self._answered = time.monotonic()
            return self._session, answer
