"""Stands between a client and a server, as a network that can fail."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Relay:
    def __init__(self, port):
        self._port = port
        self._writers = []
        self.url = None

    @classmethod
    @asynccontextmanager
    async def to(cls, port):
        relay = cls(port)
        async with await asyncio.start_server(relay._connect, "127.0.0.1", 0) as listener:
            relay.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            try:
                yield relay
            finally:
                relay.drop_connections()

    def drop_connections(self):
        while self._writers:
            self._writers.pop().transport.abort()

    async def _connect(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [to_client, to_server]
        await asyncio.gather(_copy(from_client, to_server), _copy(from_server, to_client))


async def _copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()
