"""A SOCKS5 proxy on loopback, which leads to one port on loopback and refuses every other address."""

import asyncio
from contextlib import asynccontextmanager, suppress


async def _copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def socks_proxy(port):
    """Gives the proxy's address, and a list with an entry for each connection that it has passed on."""
    passed = []

    async def serve(reader, writer):
        _, methods = await reader.readexactly(2)
        await reader.readexactly(methods)
        writer.write(b"\5\0")
        if await reader.readexactly(10) != bytes([5, 1, 0, 1, 127, 0, 0, 1]) + port.to_bytes(2):
            writer.write(b"\5\2\0\1" + bytes(6))
            writer.close()
            return
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        passed.append(port)
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}", passed
