"""Lets Procrastinate use our connections, so that it has no pool of its own to lose in an outage."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psycopg
from procrastinate import SyncPsycopgConnector
from procrastinate.connector import BaseAsyncConnector, Notify

from sika.storage.database import Database
from sika.storage.records import Json

_RECONNECT_SECONDS = 0.5


class Connector(BaseAsyncConnector):
    def __init__(self, database: Database, conninfo: str) -> None:
        self._database = database
        self._conninfo = conninfo
        self._blocking = SyncPsycopgConnector()

    def get_sync_connector(self) -> SyncPsycopgConnector:
        """It is never opened: each call brings its connection."""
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
        """What is sent while the connection is down is made up for by polling."""
        while True:
            with suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(self._conninfo, autocommit=True) as session:
                    for channel in channels:
                        await session.execute(
                            psycopg.sql.SQL("LISTEN {}").format(psycopg.sql.Identifier(channel))
                        )
                    async for notice in session.notifies():
                        await on_notification(channel=notice.channel, payload=notice.payload)
            await asyncio.sleep(_RECONNECT_SECONDS)


def driver_of(db: Any) -> psycopg.Connection[Any]:
    session: psycopg.Connection[Any] = db.connection.driver_connection
    return session
