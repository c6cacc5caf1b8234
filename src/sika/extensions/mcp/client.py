"""The three ways to reach a server. Importing this takes seconds.

Talks to one server, through FastMCP's client and `langchain.mcp`. Importing this takes seconds.
"""

import asyncio
import importlib
import json
import logging
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any, Literal

import httpx2
from fastmcp import Client
from fastmcp.client.logging import LogMessage
from fastmcp.client.transports import ClientTransport
from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.tools import StructuredTool
from mcp import ClientSession, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment, stdio_client
from mcp.client.streamable_http import streamable_http_client

from sika.config.section import MIB
from sika.errors import SikaError
from sika.extensions.mcp import supervisor
from sika.extensions.mcp.config import ServerConfig
from sika.storage.records import Json

_MAX_EVENT_BYTES = 32 * MIB
_KEPT_BYTES = 4000


class Transport(ClientTransport, asyncio.Protocol):
    """Keeps what explains a failure: the end of a child's standard error, or the last HTTP status."""

    def __init__(self, entry: ServerConfig) -> None:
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
            args=["-I", "-S", supervisor.__file__],
            env={supervisor.LAUNCH_VARIABLE: json.dumps(launch)},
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


with suppress_langchain_beta_warning():
    from langchain.mcp import as_langchain_tool

# The client would import this on the event loop, at the first result.
importlib.import_module("jsonschema")

logger = logging.getLogger(__name__)

_IDENTITY = types.Implementation(name="sika", version=version("sika"))
_NO_HANDSHAKE = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)
_MAY_BE_SSE = (404, 405)
_ADVICE = {
    401: "Check the credentials in its `headers`",
    403: "Check the credentials in its `headers`",
    404: "Check its `url` and `type`",
    405: "Check its `url` and `type`",
}


class RefusedError(SikaError):
    """The server would not make this call, and the connection is still good."""


class _Client(Client[Transport]):
    async def call_tool(self, name: str, arguments: Json | None = None, **_: Any) -> Any:
        """LangChain would keep the reason for a failure to itself, and cannot convert sound."""
        try:
            result = await self.call_tool_mcp(name, arguments or {})
        except Exception as error:
            is_closed = isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED
            if is_closed or self.transport.refusal in (400, 404) or not self.is_connected():
                raise SikaError(str(error)) from error
            raise RefusedError(str(error)) from error
        return result.model_copy(update={"content": [*map(_sound_as_file, result.content)]})


class Connection:
    def __init__(self, entry: ServerConfig, on_exit: Callable[[], None]) -> None:
        self._entry = entry
        self._transport = Transport(entry)
        self._on_exit = on_exit
        self.tools: dict[str, StructuredTool] = {}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            client = await self._connect(stack)
            self._transport.on_exit = self._on_exit
            has_tools = client.server_capabilities and client.server_capabilities.tools is not None
            for listed in await client.list_tools() if has_tools else ():
                tool = await as_langchain_tool(listed, client)
                assert isinstance(tool, StructuredTool)
                self.tools[tool.name] = tool
            yield

    def explain(self, error: BaseException) -> str:
        if status := self._transport.refusal:
            return f"it answered with HTTP {status}. {_ADVICE.get(status, 'See its own log')}."
        error = _root_of(error)
        if isinstance(error, httpx2.ConnectError):
            return f"it cannot be reached ({error}). Check its `url`, and that it is running."
        return f"{str(error).rstrip('.') or type(error).__name__}."

    @property
    def printed(self) -> str:
        return self._transport.printed.decode(errors="replace").strip()

    async def _connect(self, stack: AsyncExitStack) -> _Client:
        try:
            return await self._greet(stack)
        except Exception:
            if self._entry.type != "http" or self._transport.refusal not in _MAY_BE_SSE:
                raise
        # Cursor does this too, so its blocks do not say which servers still speak SSE.
        self._transport = Transport(self._entry.model_copy(update={"type": "sse"}))
        return await self._enter(stack, "legacy")

    async def _greet(self, stack: AsyncExitStack) -> _Client:
        """The handshake goes first: the protocol that replaces it has no session to keep a thread's state."""
        try:
            return await self._enter(stack, "legacy")
        except Exception as error:
            if getattr(_root_of(error), "code", None) not in _NO_HANDSHAKE:
                raise
            return await self._enter(stack, "auto")

    async def _enter(self, stack: AsyncExitStack, mode: Literal["legacy", "auto"]) -> _Client:
        client = _Client(self._transport, mode=mode, client_info=_IDENTITY, log_handler=_log)
        await stack.enter_async_context(client)
        return client


def _root_of(error: BaseException) -> BaseException:
    inner = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__
    return error if inner is None or isinstance(error, httpx2.HTTPError) else _root_of(inner)


def _sound_as_file(block: types.ContentBlock) -> types.ContentBlock:
    if not isinstance(block, types.AudioContent):
        return block
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri="audio:", blob=block.data, mime_type=block.mime_type)
    )


async def _log(message: LogMessage) -> None:
    logger.debug("An MCP server says: %s", message.data)
