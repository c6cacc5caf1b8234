"""Runs queries off the event loop.

A query is a plain function of a connection, and a whole transaction makes one trip to an OS thread. An async
driver makes several trips for each statement, and would hold the write lock while the loop does other work.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar

import orjson
from sqlalchemy import Connection, NullPool, create_engine

from sika.concurrency import BatchingExecutor
from sika.config.settings import DatabaseSettings
from sika.errors import DiskFullError, OutageError, SetupError, SikaError, UnavailableError, needing_extra
from sika.storage import holds
from sika.storage.checkpoints.tables import CheckpointTables
from sika.storage.migrations import UnknownRevisionError, UpgradeGuard, make_current
from sika.storage.space import Reserve
from sika.storage.sql import CHANGED_OWNERS
from sika.storage.sqlite import Sqlite

P = ParamSpec("P")
T = TypeVar("T")


class Backend(Protocol):
    """What differs between SQLite and PostgreSQL, for `Database` and the checkpointer."""

    name: str  # for messages, so with no password
    engine_url: str
    writers: int

    @property
    def reserve(self) -> Reserve | None:
        """The space that is kept back for deletions, if the database lies in the home."""

    def connect(self) -> Any:
        """A connection of the driver's, on which each statement commits by itself."""

    def begin(self, db: Connection) -> None: ...

    def migrate(self, upgrade: Callable[[], None]) -> None:
        """Calls `upgrade` while no other process does, and sets up what Alembic does not."""

    def unavailable(self, error: Exception) -> UnavailableError | None:
        """What to tell the caller, if `error` is the database's trouble and not the query's."""

    def require_space_for_copy(self, thread_id: str) -> None:
        """Raises DiskFullError if a second copy of a thread's rows would not fit."""

    def checkpoint_tables(self) -> CheckpointTables: ...


def backend_for(home: Path, settings: DatabaseSettings) -> Backend:
    """Makes the back end that the settings name. Importing its driver blocks."""
    if settings.backend == "sqlite":
        return Sqlite(home)
    with needing_extra("cluster", "PostgreSQL"):
        from sika.storage.postgres import Postgres
    return Postgres(settings)


class Database:
    def __init__(self, home: Path, settings: DatabaseSettings) -> None:
        self.backend = backend_for(home, settings)
        self.engine = create_engine(
            self.backend.engine_url,
            creator=self.backend.connect,
            poolclass=NullPool,
            json_serializer=lambda value: orjson.dumps(value).decode(),
            json_deserializer=orjson.loads,
            hide_parameters=True,
        )
        self.on_threads_changed: Callable[[str], None] = lambda owner_id: None
        self._connections: dict[int, Connection] = {}
        self._readers = BatchingExecutor("sika-read", settings.pool_size)
        self._writers = BatchingExecutor("sika-write", self.backend.writers)
        is_local = isinstance(self.backend, Sqlite)
        self._lookups = BatchingExecutor("sika-lookup") if is_local else self._readers

    @classmethod
    @asynccontextmanager
    async def open(
        cls, home: Path, settings: DatabaseSettings, around_upgrade: UpgradeGuard = nullcontext
    ) -> AsyncIterator[Self]:
        """The database, brought up to the current schema. A caller with no lock on the home needs a guard."""
        database = await asyncio.to_thread(cls, home, settings)
        try:
            await database._writers.call(partial(database._migrate, around_upgrade))
            yield database
        finally:
            await asyncio.to_thread(database._close)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._readers.call(partial(self._attempt, lambda db: query(db, *args, **kwargs)))

    async def lookup(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `read`, for the few rows that every request or step fetches by their keys.

        On SQLite they have one OS thread: several would fight over the GIL, and a search would delay them.
        """
        return await self._lookups.call(partial(self._attempt, lambda db: query(db, *args, **kwargs)))

    async def write(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query` as one transaction. It may be run again if it was cut off before its commit."""
        return await self._write(lambda db: query(db, *args, **kwargs), self._transact)

    async def write_deletion(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `write`, but works on a full disk. It is for the small transaction that lets files go."""
        return await self._write(lambda db: query(db, *args, **kwargs), self._transact_with_reserve)

    def write_blocking(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `write`, for a caller that cannot await."""
        return self._writers.call_blocking(partial(self._transact, lambda db: query(db, *args, **kwargs)))

    async def fill_reserve(self) -> None:
        if reserve := self.backend.reserve:
            await asyncio.to_thread(reserve.fill)

    async def _write(
        self, query: Callable[[Connection], T], transact: Callable[[Callable[[Connection], T]], T]
    ) -> T:
        changed: set[str] = set()
        held = holds.current()

        def noting_changes(db: Connection) -> T:
            for hold in held:
                hold.require(lambda sql, name: db.exec_driver_sql(sql.replace("?", "%s"), (name,)).all())
            db.info[CHANGED_OWNERS] = changed
            try:
                return query(db)
            finally:
                db.info.pop(CHANGED_OWNERS, None)

        result = await self._writers.call(partial(transact, noting_changes))
        for owner_id in changed:
            self.on_threads_changed(owner_id)
        return result

    def _transact_with_reserve(self, query: Callable[[Connection], T]) -> T:
        try:
            return self._transact(query)
        except DiskFullError:
            if (reserve := self.backend.reserve) is None:
                raise
            with reserve.lent():
                return self._transact(query)

    def _transact(self, query: Callable[[Connection], T]) -> T:
        def begin_and_run(db: Connection) -> T:
            transaction = db.begin()
            try:
                self.backend.begin(db)
                return query(db)
            except BaseException:
                transaction.rollback()
                raise

        result = self._attempt(begin_and_run)
        self._attempt(Connection.commit, may_repeat=False)
        return result

    def _attempt(self, work: Callable[[Connection], T], *, may_repeat: bool = True) -> T:
        """Runs `work` on this OS thread's own connection, which saves a checkout and a reset each time."""
        db = self._connections.get(thread := threading.get_ident())
        try:
            if db is None:
                db, may_repeat = self._connections.setdefault(thread, self.engine.connect()), False
            return work(db)
        except Exception as error:
            if (unavailable := self.backend.unavailable(error)) is None:
                raise
            if db is not None:
                self._connections.pop(thread).invalidate()
            # The connection may date from before a restart, or have lost in a deadlock.
            if may_repeat and isinstance(unavailable, OutageError):
                return self._attempt(work, may_repeat=False)
            raise unavailable from error

    def _migrate(self, around_upgrade: UpgradeGuard) -> None:
        name = self.backend.name
        try:
            self.backend.migrate(partial(self._transact, lambda db: make_current(db, around_upgrade)))
        except UnknownRevisionError as error:
            raise SetupError(
                f"{name} was written by a newer Sika, or one before 0.1.0. Use that version."
            ) from error
        except SetupError:
            raise
        except DiskFullError as error:
            raise DiskFullError(f"{name} cannot be opened") from error
        except Exception as error:
            cause = error.__cause__ if isinstance(error, SikaError) else error
            problem = " ".join(str(getattr(cause, "orig", cause)).split())
            raise SetupError(f"Cannot open {name}: {problem.rstrip('.')}.") from error

    def _close(self) -> None:
        for executor in (self._lookups, self._readers, self._writers):
            executor.close()
        for connection in self._connections.values():
            connection.invalidate()  # `close` would roll back first, which fails on a dead server.
