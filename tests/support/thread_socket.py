"""A client of the thread-scoped protocol's WebSocket, which shows each message as it came."""

import asyncio
import json
from contextlib import asynccontextmanager
from itertools import count
from uuid import uuid4

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus


class Socket:
    def __init__(self, connection, thread_id):
        self.connection, self.thread_id = connection, thread_id
        self._ids, self._events = count(1), []

    async def send(self, text):
        """Returns the answer, and keeps the events that come before it."""
        await self.connection.send(text)
        while (message := await self._next())["type"] == "event":
            self._events.append(message)
        return message

    async def command(self, method, **params):
        return await self.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))

    async def subscribe(self, *channels, **more):
        return (await self.command("subscription.subscribe", channels=channels, **more))["result"]

    async def one_run(self):
        """The events up to the next end of a run."""
        events = []
        while True:
            events.append(event := self._events.pop(0) if self._events else await self._next())
            if event["method"] == "lifecycle" and event["params"]["data"]["event"] != "running":
                return events

    async def close_code(self):
        await asyncio.wait_for(self.connection.wait_closed(), 30)
        return self.connection.close_code

    async def _next(self):
        return json.loads(await asyncio.wait_for(self.connection.recv(), 30))


def connect_to(url, headers):
    return connect(url.replace("http", "ws", 1), additional_headers=headers, proxy=None)


@asynccontextmanager
async def open_socket(url, headers, thread_id=None, prefix="/api/langgraph"):
    thread_id = thread_id or str(uuid4())
    async with connect_to(f"{url}{prefix}/threads/{thread_id}/stream/events", headers) as connection:
        yield Socket(connection, thread_id)


async def refusal_of(opening):
    """The status with which a handshake is refused."""
    with pytest.raises(InvalidStatus) as refused:
        await opening.__aenter__()
    return refused.value.response.status_code
