"""The three ways to reach a server. Importing this takes seconds."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import httpx2
from fastmcp.client.transports import ClientTransport
from mcp import ClientSession, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment, stdio_client
from mcp.client.streamable_http import streamable_http_client

from sika.config.section import MIB
from sika.extensions.mcp import keeper
from sika.extensions.mcp.entries import Entry

_MAX_EVENT_BYTES = 32 * MIB
_KEPT_BYTES = 4000


class Transport(ClientTransport, asyncio.Protocol):
    """Keeps what explains a failure: the end of a child's standard error, or the last HTTP status."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.on_exit: Callable[[], None] = lambda: None
        self.legacy_only = entry.type == "sse"
        self.printed = b""
        self.refusal: int | None = None

    def data_received(self, data: bytes) -> None:
        self.printed = (self.printed + data)[-_KEPT_BYTES:]

    def eof_received(self) -> None:
        self.on_exit()

    @asynccontextmanager
    async def connect_session(self, **options: Any) -> AsyncGenerator[ClientSession]:
        async with (
            self._child() if self._entry.type == "stdio" else self._remote() as (reading, writing),
            ClientSession(reading, writing, **options) as session,
        ):
            yield session

    @asynccontextmanager
    async def _child(self) -> AsyncGenerator[Any]:
        entry = self._entry
        launch = {
            "parent": os.getpid(),
            "arguments": [entry.command, *entry.args],
            "environment": get_default_environment() | entry.env,
            "folder": entry.cwd,
        }
        parameters = StdioServerParameters(
            command=sys.executable,
            args=["-I", "-S", keeper.__file__],
            env={keeper.LAUNCH_VARIABLE: json.dumps(launch)},
        )
        ours, theirs = os.pipe()
        with os.fdopen(theirs, "w") as errors:
            pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
                lambda: self, os.fdopen(ours, "rb", 0)
            )
            try:
                async with stdio_client(parameters, errors) as streams:
                    errors.close()
                    yield streams
            finally:
                pipe.close()

    @asynccontextmanager
    async def _remote(self) -> AsyncGenerator[Any]:
        # It loads certificates. It has no time limits of its own, since a quiet stream is not a fault.
        http = await asyncio.to_thread(
            httpx2.AsyncClient,
            headers=self._entry.headers,
            timeout=None,
            event_hooks={"response": [self._note_status]},
        )
        url = self._entry.url or ""
        opening: AbstractAsyncContextManager[Any]
        if self._entry.type == "sse":
            opening = sse_client(
                url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_MAX_EVENT_BYTES
            )
        else:
            opening = streamable_http_client(url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES)
        try:
            async with opening as streams:
                yield streams
        finally:
            await http.aclose()

    async def _note_status(self, response: httpx2.Response) -> None:
        # A streamable HTTP server is free to refuse GET and DELETE.
        if self._entry.type == "sse" or response.request.method == "POST":
            self.refusal = response.status_code if response.is_error else None
