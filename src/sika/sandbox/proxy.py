"""An HTTP proxy that lets a sandbox with no network reach the hosts that an admin has named.

It listens on a Unix socket, which is mounted into the sandbox. `guest/sika_proxy.py` is its other end.
"""

import asyncio
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from sika.concurrency import cancel_all, in_thread
from sika.config.middleware import SandboxSettings
from sika.net import is_allowed_address

SOCKET = "socket"
_USUAL_PORTS = (80, 443)
_MAX_CONNECTIONS = 64
_CONNECT_SECONDS = 10
_CHUNK_BYTES = 64 * 1024
_OWN_HEADERS = (b"connection:", b"proxy-", b"host:")


class _RefusedError(Exception):
    """The message is the status line of the answer, which is all that most clients show."""


@asynccontextmanager
async def serving(settings: SandboxSettings) -> AsyncIterator[Path]:
    """Serve within the block, and give the folder that holds the socket."""
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(connections) >= _MAX_CONNECTIONS:
            return writer.close()
        connections.add(task := asyncio.create_task(_serve(reader, writer, settings)))
        task.add_done_callback(connections.discard)
        task.add_done_callback(lambda _: writer.close())
        return None

    async with in_thread(_listener()) as (folder, listener):
        server = await asyncio.start_unix_server(accept, sock=listener)
        try:
            yield folder
        finally:
            server.close()
            await cancel_all(connections)


@contextmanager
def _listener() -> Iterator[tuple[Path, socket.socket]]:
    with tempfile.TemporaryDirectory(prefix="sika-") as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/{SOCKET}")
        yield Path(folder), listener


async def _serve(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, settings: SandboxSettings
) -> None:
    """Carry one request, or one tunnel for HTTPS, to the host that its first line names."""
    try:
        line, *headers = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")
        method, target, version = line.decode("ascii").split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        answers, upstream = await _connect(url.hostname or "", url.port or 80, settings)
    except _RefusedError as error:
        return writer.write(f"HTTP/1.1 {error}\r\nConnection: close\r\n\r\n{error}\n".encode())
    except (ValueError, EOFError, OSError, asyncio.LimitOverrunError):
        return writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    with closing(upstream):
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            path = url._replace(scheme="", netloc="").geturl() or "/"
            host = url.netloc.rpartition("@")[2]
            start = f"{method} {path} {version}\r\nHost: {host}\r\nConnection: close".encode()
            upstream.write(
                b"\r\n".join([start, *(h for h in headers if not h.lower().startswith(_OWN_HEADERS))])
            )
        await asyncio.gather(_copy(reader, upstream), _copy(answers, writer))
    return None


async def _connect(
    host: str, port: int, settings: SandboxSettings
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connect to an address that was checked, so that a second look-up cannot give another."""
    names = [f"{host}:{port}", *([host] if port in _USUAL_PORTS else [])]
    if not any(fnmatchcase(name, pattern) for name in names for pattern in settings.allowed_hosts):
        raise _RefusedError(f"403 {host}:{port} is not in sandbox.allowed_hosts")
    failure = f"502 {host} cannot be reached"
    with suppress(OSError):
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [a for *_, (a, *_) in found if is_allowed_address(str(a), settings.allowed_networks)]
        if not addresses:
            failure = f"403 {host} has a private address, which is not in sandbox.allowed_networks"
        for address in addresses:
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(str(address), port), _CONNECT_SECONDS)
    raise _RefusedError(failure)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    # RuntimeError is uvloop's answer to a write on a connection that is closed.
    with suppress(OSError, RuntimeError):
        try:
            while chunk := await reader.read(_CHUNK_BYTES):
                writer.write(chunk)
                await writer.drain()
        finally:
            writer.write_eof()
