"""Runs queries off the event loop.

A query is a plain function of a connection, and a whole transaction makes one trip to a thread. An async
driver makes several trips for each statement, and would hold the write lock while the loop does other work.
"""

import asyncio
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import orjson
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DatabaseError, OperationalError

from sika.config.settings import DatabaseSettings
from sika.errors import SetupError, UnavailableError
from sika.lanes import Lane
from sika.storage import sqlite

P = ParamSpec("P")
T = TypeVar("T")


class Database:
    def __init__(self, home: Path, settings: DatabaseSettings) -> None:
        self._path = home / "sika.db"
        self._engine = create_engine(
            "sqlite://",
            creator=partial(sqlite.connect, self._path),
            poolclass=NullPool,
            json_serializer=lambda value: orjson.dumps(value).decode(),
            json_deserializer=orjson.loads,
            hide_parameters=True,
        )
        self._connections: dict[int, Connection] = {}
        self._readers = Lane("sika-read", settings.pool_size)
        self._writer = Lane("sika-write")

    @classmethod
    @asynccontextmanager
    async def open(cls, home: Path, settings: DatabaseSettings) -> AsyncIterator[Self]:
        """The database, brought up to the current schema."""
        database = await asyncio.to_thread(cls, home, settings)
        try:
            await database._migrate()
            yield database
        finally:
            await asyncio.to_thread(database._close)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._submit(self._readers, lambda: query(self._connection(), *args, **kwargs))

    async def write(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query` as one transaction. Writes queue up, and commit in the order of the calls."""

        def run() -> T:
            connection = self._connection()
            with connection.begin():
                connection.connection.cursor().execute("BEGIN IMMEDIATE")
                return query(connection, *args, **kwargs)

        return await self._submit(self._writer, run)

    def _connection(self) -> Connection:
        """Each thread keeps one, which saves a checkout and a reset for every query."""
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = self._engine.connect()
        return self._connections[thread]

    async def _migrate(self) -> None:
        try:
            await self.write(_upgrade)
        except CommandError as error:
            raise SetupError(f"{self._path} was written by a newer Sika. Upgrade to open it.") from error
        except DatabaseError as error:
            raise SetupError(f"Cannot open {self._path}: {error.orig}.") from error

    def _close(self) -> None:
        self._readers.close()
        self._writer.close()
        for connection in self._connections.values():
            connection.close()

    @staticmethod
    async def _submit(lane: Lane, run: Callable[[], T]) -> T:
        try:
            return await lane.call(run)
        except (OperationalError, sqlite3.OperationalError) as error:
            raise UnavailableError(
                f"The database is unavailable: {getattr(error, 'orig', error)}."
            ) from error


def _upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "sika.storage:migrations")
    command.upgrade(config, "head")
