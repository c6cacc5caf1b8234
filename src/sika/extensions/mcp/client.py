"""Connects to one MCP server over stdio, streamable HTTP or SSE, with FastMCP and `langchain.mcp`.

Importing this module takes seconds.
"""

import asyncio
import importlib
import json
import logging
import os
import sys
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any, Literal

import httpx2
from fastmcp import Client
from fastmcp.client.logging import LogMessage
from fastmcp.client.transports import ClientTransport
from langchain_core.tools import StructuredTool
from mcp import ClientSession, MCPError, StdioServerParameters, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError

from sika.config.section import MIB
from sika.errors import SikaError
from sika.extensions.mcp import supervisor
from sika.extensions.mcp.config import ServerConfig
from sika.extensions.mcp.credentials import CredentialsRefusedError
from sika.storage.records import Json

warnings.filterwarnings("ignore", "`langchain.mcp` is in beta", DeprecationWarning)
from langchain.mcp import as_langchain_tool  # noqa: E402

# The client would import this on the event loop, at the first result.
importlib.import_module("jsonschema")
# And a user's first session would import this there.
importlib.import_module("sika.extensions.mcp.oauth")

logger = logging.getLogger(__name__)

_CLIENT_INFO = types.Implementation(name="sika", version=version("sika"))
_MAX_EVENT_BYTES = 32 * MIB
_STDERR_TAIL_BYTES = 4000
_NO_HANDSHAKE_CODES = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)
_SSE_FALLBACK_CODES = (404, 405)
_CODES = {401: "mcp_auth", 403: "mcp_auth", 404: "mcp_not_found", 405: "mcp_not_found"}
_ADVICE = {
    **dict.fromkeys((401, 403), "Check the credentials in its `headers`"),
    **dict.fromkeys((404, 405), "Check its `url` and `type`"),
}


class ToolCallRejectedError(SikaError):
    """The server rejected one call, and the connection is still good."""


class SessionEndedError(SikaError):
    """The server no longer knows the session, so it did not carry out the call."""


class McpConnection:
    """A connection to one server. `on_exit` is called if a stdio server exits once connected."""

    def __init__(
        self, server_config: ServerConfig, auth: httpx2.Auth | None, on_exit: Callable[[], None]
    ) -> None:
        self._server_config = server_config
        self._auth = auth
        self._transport = _DiagnosticTransport(server_config, auth)
        self._on_exit = on_exit
        self.tools: dict[str, StructuredTool] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Connect and fill `tools`, and disconnect when the block ends."""
        async with AsyncExitStack() as stack:
            client = await self._connect(stack)
            self._transport.on_exit = self._on_exit
            has_tools = client.server_capabilities and client.server_capabilities.tools is not None
            for listed in await client.list_tools() if has_tools else ():
                tool = await as_langchain_tool(listed, client)
                assert isinstance(tool, StructuredTool)
                self.tools[tool.name] = tool
            yield

    def explain_failure(self, error: BaseException) -> str:
        """Say why connecting or a call failed, with advice for the operator where there is some."""
        if isinstance(cause := _root_cause(error), OAuthError):
            return f"{cause}."
        if status := self._transport.error_status:
            return f"it answered with HTTP {status}. {_ADVICE.get(status, 'See its own log')}."
        if isinstance(cause, httpx2.ConnectError):
            return f"it cannot be reached ({cause}). Check its `url`, and that it is running."
        return f"{str(cause).rstrip('.') or type(cause).__name__}."

    def refusal(self, error: BaseException) -> CredentialsRefusedError | None:
        return self._transport.refusal(error)

    def failure_code(self, error: BaseException) -> str:
        """Return the cause that `explain_failure` describes, as a code."""
        if status := self._transport.error_status:
            return _CODES.get(status, "mcp_failed")
        return "mcp_unreachable" if isinstance(_root_cause(error), httpx2.ConnectError) else "mcp_failed"

    @property
    def stderr_tail(self) -> str:
        return self._transport.stderr_tail.decode(errors="replace").strip()

    async def _connect(self, stack: AsyncExitStack) -> "_Client":
        try:
            return await self._negotiate(stack)
        except Exception:
            if self._server_config.type != "http" or self._transport.error_status not in _SSE_FALLBACK_CODES:
                raise
        # Cursor falls back to SSE too, so entries written for it do not say which servers need that.
        as_sse = self._server_config.model_copy(update={"type": "sse"})
        self._transport = _DiagnosticTransport(as_sse, self._auth)
        return await self._open_client(stack, "legacy")

    async def _negotiate(self, stack: AsyncExitStack) -> "_Client":
        """Try the handshake first: the protocol that replaces it has no session for a thread's state."""
        try:
            return await self._open_client(stack, "legacy")
        except Exception as error:
            if getattr(_root_cause(error), "code", None) not in _NO_HANDSHAKE_CODES:
                raise
            return await self._open_client(stack, "auto")

    async def _open_client(self, stack: AsyncExitStack, mode: Literal["legacy", "auto"]) -> "_Client":
        client = _Client(self._transport, mode=mode, client_info=_CLIENT_INFO, log_handler=_log)
        await stack.enter_async_context(client)
        return client


class _DiagnosticTransport(ClientTransport, asyncio.Protocol):
    """Opens a server's streams, and records its stderr or last HTTP status to explain a failure."""

    def __init__(self, server_config: ServerConfig, auth: httpx2.Auth | None) -> None:
        self._server_config = server_config
        self.auth = auth
        self.on_exit: Callable[[], None] = lambda: None
        self.legacy_only = server_config.type == "sse"
        self.stderr_tail = b""
        self.error_status: int | None = None

    def refusal(self, error: BaseException) -> CredentialsRefusedError | None:
        """Return the error to raise, if the cause of this one is that the user has to connect again."""
        if isinstance(cause := _root_cause(error), AuthorizationRequiredError):
            challenge = cause.challenge
            return CredentialsRefusedError(
                challenge.scopes if challenge and challenge.insufficient_scope else ()
            )
        if self._server_config.user_auth == "headers" and self.error_status == 401:
            return CredentialsRefusedError()
        return None

    def data_received(self, data: bytes) -> None:
        self.stderr_tail = (self.stderr_tail + data)[-_STDERR_TAIL_BYTES:]

    def eof_received(self) -> None:
        self.on_exit()

    @asynccontextmanager
    async def connect_session(self, **options: Any) -> AsyncGenerator[ClientSession]:
        streams = self._stdio_streams() if self._server_config.type == "stdio" else self._http_streams()
        async with streams as (reading, writing), ClientSession(reading, writing, **options) as session:
            yield session

    @asynccontextmanager
    async def _stdio_streams(self) -> AsyncGenerator[Any]:
        launch = {
            "parent": os.getpid(),
            "arguments": [self._server_config.command, *self._server_config.args],
            "environment": get_default_environment() | self._server_config.env,
            "folder": self._server_config.cwd,
        }
        parameters = StdioServerParameters(
            command=sys.executable,
            args=["-I", "-S", supervisor.__file__],
            env={supervisor.LAUNCH_VARIABLE: json.dumps(launch)},
        )
        read_end, write_end = os.pipe()
        with os.fdopen(write_end, "w") as stderr:
            pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
                lambda: self, os.fdopen(read_end, "rb", 0)
            )
            try:
                async with stdio_client(parameters, stderr) as streams:
                    stderr.close()
                    yield streams
            finally:
                pipe.close()

    @asynccontextmanager
    async def _http_streams(self) -> AsyncGenerator[Any]:
        # Creating it blocks, to load certificates. It has no timeout, since a quiet stream is not a fault.
        http = await asyncio.to_thread(
            httpx2.AsyncClient,
            headers=self._server_config.headers,
            auth=self.auth,
            timeout=None,
            event_hooks={"response": [self._record_status]},
        )
        url = self._server_config.url or ""
        opening: AbstractAsyncContextManager[Any]
        if self._server_config.type == "sse":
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

    async def _record_status(self, response: httpx2.Response) -> None:
        # A streamable HTTP server is free to refuse GET and DELETE.
        if self._server_config.type == "sse" or response.request.method == "POST":
            self.error_status = response.status_code if response.is_error else None


class _Client(Client[_DiagnosticTransport]):
    async def call_tool(self, name: str, arguments: Json | None = None, **_: Any) -> Any:
        """Call a tool, keeping what LangChain would lose: the reason for a failure, and audio content."""
        try:
            result = await self.call_tool_mcp(name, arguments or {})
        except Exception as error:
            if refusal := self.transport.refusal(error):
                raise refusal from None
            # Some servers tie a session to its token, so that a refresh ends it.
            if isinstance(error, SessionNotFoundError) and self.transport.auth:
                raise SessionEndedError("it ended the session, and did not carry out the call.") from None
            is_closed = isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED
            if is_closed or self.transport.error_status in (400, 404) or not self.is_connected():
                raise SikaError(str(error)) from error
            raise ToolCallRejectedError(str(error)) from error
        return result.model_copy(update={"content": [*map(_audio_as_resource, result.content)]})


def _root_cause(error: BaseException) -> BaseException:
    inner = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__
    return error if inner is None or isinstance(error, httpx2.HTTPError | OAuthError) else _root_cause(inner)


def _audio_as_resource(block: types.ContentBlock) -> types.ContentBlock:
    if not isinstance(block, types.AudioContent):
        return block
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri="audio:", blob=block.data, mime_type=block.mime_type)
    )


async def _log(message: LogMessage) -> None:
    logger.debug("An MCP server says: %s", message.data)
