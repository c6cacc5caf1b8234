"""Keeps the MCP servers connected, and calls their tools.

`McpServers` has an `McpServer` for each entry, and that has a `_Session` for each thread that uses it.
An entry that needs each user's own credentials has an `McpServer` for each user instead: see `personal`.
"""

from __future__ import annotations

import asyncio
import hashlib
import importlib
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Container, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.tools import StructuredTool, ToolException

from sika.config.live import LiveConfig
from sika.errors import SikaError
from sika.extensions.mcp.config import ResolvedServer, ServerConfig, redact
from sika.extensions.mcp.credentials import Credentials, CredentialsRefusedError
from sika.models import tokens
from sika.models.providers import PROVIDERS, Provider
from sika.models.tool_schemas import UnusableSchemaError, simplified
from sika.storage.records import Json

if TYPE_CHECKING:
    import httpx2

logger = logging.getLogger(__name__)

_MAX_NAME = 64
_MAX_STDERR_CHARS = 600
_CLOSE_TIMEOUT_SECONDS = 10
_CHECK_WAIT_SECONDS = 2

Status = Literal["connected", "connecting", "error", "disabled", "per_user"]
Owner = tuple[str, str]  # a user and a thread
ToolResult = tuple[list[Json], Any]  # content blocks, and LangChain's artifact


@dataclass(frozen=True, eq=False)
class RemoteTool:
    """A server's tool, under a name and schemas that providers accept."""

    name: str
    remote_name: str
    description: str
    parameters: Json
    provider_schemas: Mapping[Provider, Json]  # the parameters for each provider that can take them
    size: int  # of its definition, in tokens


class McpServers:
    """All the MCP servers. Each connects, fails and is replaced independently."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._tasks: set[asyncio.Task[None]] = set()
        self._resolved: Mapping[str, ResolvedServer] = {}
        self.servers: dict[str, McpServer] = {}
        self.credentials: Credentials | None = None  # None with no server, where nobody has any

    def sync(self, resolved: Mapping[str, ResolvedServer]) -> None:
        """Start and retire servers to match `resolved`. One whose entry is unchanged keeps its sessions."""
        if resolved is not self._resolved:
            kept = {}
            for name, server in self.servers.items():
                if server.resolved == resolved.get(name):
                    kept[name] = server
                    server.resolved = resolved[name]
                else:
                    server.retire()
            self._resolved = resolved
            self.servers = {
                name: kept.get(name) or McpServer(name, resolved[name], self._config, self._tasks)
                for name in resolved
            }
        for server in self.servers.values():
            server.start()

    def reset(self) -> None:
        """Forget every tool and session, and connect again."""
        resolved = self._resolved
        self.sync({})
        self.sync(resolved)

    async def check(self) -> None:
        """Find out whether the connected servers still answer. A slow one is left `is_being_checked`."""
        if checks := [check for server in self.servers.values() if (check := server.check())]:
            await asyncio.wait(checks, timeout=_CHECK_WAIT_SECONDS)

    async def wait_connected(self, servers: Iterable[McpServer]) -> None:
        """Wait briefly for new servers, counting from their start, so a silent one delays no later run."""
        for server in servers:
            if server.delays_runs:
                await server.wait_connected(self._config.settings.mcp.wait_seconds)

    @asynccontextmanager
    async def wait_for_new_servers(self) -> AsyncIterator[None]:
        """Wait, after the block, for the servers that it started, so that runs need not."""
        before = list(self.servers.values())
        working = {server.name for server in before if server.status == "connected"}
        yield
        started = [server for server in self.servers.values() if server not in before]
        for server in started:
            # A run would otherwise lose tools that it had a moment ago.
            server.delays_runs = server.name in working
        with suppress(TimeoutError):
            async with asyncio.timeout(self._config.settings.mcp.api_wait_seconds):
                for server in started:
                    await server.wait_connected(patience=None)

    async def close(self) -> None:
        self.sync({})
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSE_TIMEOUT_SECONDS)
        for task in self._tasks:
            task.cancel()


class McpServer:
    """One version of one server's entry: its status, its tools and its sessions."""

    def __init__(
        self, name: str, resolved: ResolvedServer, config: LiveConfig, tasks: set[asyncio.Task[None]]
    ) -> None:
        """Add every task that the server starts to `tasks`, since some outlive it."""
        self.name = name
        self.resolved = resolved
        self.prefix = f"{name}_" if resolved.server_config and resolved.server_config.tool_name_prefix else ""
        self.error = resolved.problem
        self.error_code = "mcp_entry_invalid" if self.error else None
        self.tools: dict[str, RemoteTool] = {}
        self.warnings: list[str] = []  # about the tools that are left out
        self.delays_runs = True  # whether runs wait while it first connects
        self.by_user: dict[str, McpServer] = {}  # if the entry is personal
        self.config = config
        self.tasks = tasks
        # The session that listed the tools has no owner, until the first thread to make a call takes it.
        self._sessions: dict[Owner | None, _Session] = {}
        self._listing: asyncio.Task[None] | None = None
        self._is_listed = self.is_retired = False
        self._started_at: asyncio.Future[float] | None = None
        self._retry_at = 0.0
        if self.error:
            logger.warning("The MCP server '%s' is not used. %s", name, self.error)

    @property
    def status(self) -> Status:
        if self.error:
            return "error"
        if not self.resolved.server_config:
            return "disabled"
        if self.resolved.is_personal:
            return "per_user"
        return "connected" if self._is_listed else "connecting"

    @property
    def has_sessions(self) -> bool:
        return any(not session.is_retired for session in self._sessions.values())

    def for_user(self, user_id: str) -> McpServer:
        """Return the server that has a user's tools. A personal entry has none itself."""
        return self.by_user.get(user_id, self)

    def forget_user(self, user_id: str) -> None:
        if server := self.by_user.pop(user_id, None):
            server.retire()

    @property
    def is_being_checked(self) -> bool:
        return self._is_listed and self._listing is not None and not self._listing.done()

    def check(self) -> asyncio.Task[None] | None:
        """Connect afresh in the background, since nothing tells of a remote server that has gone away.

        A program that is still running is not started a second time.
        """
        if not (self._is_listed and self.resolved.server_config):
            return None
        if self.has_sessions and self.resolved.server_config.type == "stdio":
            return None
        if not self.is_being_checked:
            self._listing = self._track(asyncio.create_task(self._list_again(), context=Context()))
        return self._listing

    def start(self) -> None:
        """List the tools in the background, unless that is done, under way, or failed a moment ago."""
        is_usable = self.resolved.server_config and not self.resolved.is_personal
        is_due = is_usable and not self._is_listed and time.monotonic() >= self._retry_at
        if is_due and (self._listing is None or self._listing.done()):
            self._started_at = asyncio.get_running_loop().create_future()
            self._listing = self._track(asyncio.create_task(self._list(self._started_at), context=Context()))

    async def wait_connected(self, patience: float | None) -> None:
        """Wait for the first try to connect, until `patience` seconds after it began. Never for a retry."""
        if self.status != "connecting" or not (self._listing and self._started_at):
            return
        listing, started_at = self._listing, self._started_at
        either: list[asyncio.Future[Any]] = [listing, started_at]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not listing.done():
            left = None if patience is None else max(0, started_at.result() + patience - time.monotonic())
            await asyncio.wait([listing], timeout=left)

    async def call(self, owner: Owner, tool: RemoteTool, arguments: Json) -> ToolResult:
        """Call a tool in the session of `owner`, which is opened if need be."""
        from sika.extensions.mcp.client import SessionEndedError

        session = self._session_for(owner)
        try:
            try:
                return await session.call(tool.remote_name, arguments)
            except SessionEndedError:
                # The one that listed the tools, if nobody has taken it yet, is as old.
                if unused := self._sessions.get(None):
                    unused.retire()
                session = self._session_for(owner)
                return await session.call(tool.remote_name, arguments)
        except CredentialsRefusedError:
            raise
        except SikaError as error:
            raise SikaError(f"MCP server '{self.name}': {error}") from None
        finally:
            if self.is_retired:
                session.retire()

    def retire(self) -> None:
        """Stop connecting, and close each session once its calls are over."""
        self.is_retired = True
        if self._listing:
            self._listing.cancel()
        for user_id in [*self.by_user]:
            self.forget_user(user_id)
        self._close_sessions()

    def _close_sessions(self) -> None:
        for session in self._sessions.values():
            session.retire()

    async def _list(self, started_at: asyncio.Future[float]) -> None:
        # The import takes seconds and tens of megabytes, which only those who use MCP should pay.
        await asyncio.to_thread(importlib.import_module, "sika.extensions.mcp.client")
        started_at.set_result(time.monotonic())
        if stale := self._sessions.get(None):
            stale.retire()
        self._sessions[None] = session = self._open_session()
        await self._update_tools(session)

    async def _list_again(self) -> None:
        """List the tools in a new session. It stays only if there is no other, to keep within the limit."""
        session = self._open_session()
        if not self.has_sessions:
            self._sessions[None] = session
        try:
            await self._update_tools(session)
        finally:
            if session not in self._sessions.values():
                session.retire()

    async def _update_tools(self, session: _Session) -> None:
        """List the session's tools. On failure the known ones stay, since other sessions may still work."""
        try:
            listed = [*(await session.tools()).values()]
            self.tools, warnings = await asyncio.to_thread(_convert_tools, listed, self.prefix)
            for warning in warnings if warnings != self.warnings else ():
                logger.warning("MCP server '%s': %s", self.name, warning)
            self.warnings = warnings
            self._is_listed, self.error, self.error_code = True, None, None
        except SikaError as error:
            if not session.task.cancelled():
                await self._on_listing_failed(error)

    async def _on_listing_failed(self, error: SikaError) -> None:
        if str(error) != self.error:
            logger.warning("The MCP server '%s' failed: %s", self.name, error)
        self._is_listed, self.error, self.error_code = False, str(error), error.code
        self._retry_at = time.monotonic() + self.config.settings.mcp.retry_seconds

    def _session_for(self, owner: Owner) -> _Session:
        self._sessions = sessions = {key: s for key, s in self._sessions.items() if not s.is_retired}
        if owner in sessions:
            return sessions[owner]
        if None in sessions:
            sessions[owner] = sessions.pop(None)
            return sessions[owner]
        if len(sessions) >= (limit := self.config.settings.mcp.max_sessions):
            idle = [session for session in sessions.values() if not session.calls]
            if not idle:
                raise SikaError(
                    f"MCP server '{self.name}': all {limit} connections are busy. Try again soon."
                )
            min(idle, key=lambda session: session.last_used).retire()
        sessions[owner] = self._open_session()
        self._track(asyncio.create_task(self._update_tools(sessions[owner]), context=Context()))
        return sessions[owner]

    def _open_session(self) -> _Session:
        assert self.resolved.server_config
        session = _Session(self.resolved.server_config, self._auth(), self.resolved.secrets, self.config)
        self._track(session.task)
        return session

    def _auth(self) -> httpx2.Auth | None:
        """Return what authorizes a session's requests, beside the entry's headers."""
        return None

    def _track(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task


class _Session:
    """One connection to a server. Import the `client` module off the event loop before making one.

    A task of its own opens and closes it, so no caller's cancellation can break it.
    """

    def __init__(
        self,
        server_config: ServerConfig,
        auth: httpx2.Auth | None,
        secrets: frozenset[str],
        config: LiveConfig,
    ) -> None:
        from sika.extensions.mcp.client import McpConnection

        self._server_config = server_config
        self._secrets = secrets
        self._config = config
        self._connection = McpConnection(server_config, auth, on_exit=self.retire)
        self._settled = asyncio.Event()
        self._changed = asyncio.Event()
        self._problem: str | None = "the connection was closed."
        self._problem_code = "mcp_failed"
        self._refusal: CredentialsRefusedError | None = None
        self.calls = 0
        self.last_used = time.monotonic()
        self.is_retired = False
        self.task = asyncio.create_task(self._run(), context=Context())
        self.task.add_done_callback(lambda _: self._on_done())

    async def tools(self) -> dict[str, StructuredTool]:
        """Wait for the connection, and return its tools or raise the reason why it failed."""
        await self._settled.wait()
        if self._refusal:
            raise self._refusal
        if self._problem:
            raise SikaError(self._problem).coded(self._problem_code)
        return self._connection.tools

    async def call(self, name: str, arguments: Json) -> ToolResult:
        self.calls += 1
        try:
            tool = (await self.tools()).get(name)
            if tool is None or tool.coroutine is None:
                raise SikaError("it no longer has this tool.")
            return await self._await_result(tool.coroutine(**arguments))
        finally:
            self.calls -= 1
            self.last_used = time.monotonic()
            self._changed.set()

    def retire(self) -> None:
        """Close the connection once the calls in flight are over."""
        self.is_retired = True
        self._changed.set()
        if not (self.calls or self._settled.is_set() or self.task.cancelling()):
            self.task.cancel()

    async def _await_result(self, call: Awaitable[ToolResult]) -> ToolResult:
        from sika.extensions.mcp.client import SessionEndedError, ToolCallRejectedError

        seconds = self._server_config.tool_call_timeout or self._config.settings.mcp.tool_call_timeout
        try:
            async with asyncio.timeout(seconds):
                return await call
        except TimeoutError:
            raise SikaError(
                f"it gave no result within {seconds:g} seconds (tool_call_timeout), and may still be working."
            ) from None
        except CredentialsRefusedError:
            raise
        except SessionEndedError:
            self.retire()
            raise
        except (ToolException, ToolCallRejectedError) as error:
            raise SikaError(redact(str(error), self._secrets)) from None
        except Exception as error:
            self.retire()
            cause = self._error_text(self._connection.explain_failure(error))
            raise SikaError(
                "the connection was lost, so the call may or may not have been carried out. The next call "
                f"starts afresh, without the earlier state. Cause: {cause}"
            ) from None

    async def _run(self) -> None:
        seconds = self._server_config.session_init_timeout or self._config.settings.mcp.session_init_timeout
        deadline = asyncio.timeout(seconds)
        try:
            async with AsyncExitStack() as stack:
                async with deadline:
                    await stack.enter_async_context(self._connection.open())
                self._problem = None
                self._settled.set()
                await self._wait_until_retired()
        except Exception as error:
            if not self._settled.is_set():
                self._refusal = self._connection.refusal(error)
                silence = f"it did not answer within {seconds:g} seconds (session_init_timeout)."
                cause = silence if deadline.expired() else self._connection.explain_failure(error)
                self._problem = self._error_text(cause)
                self._problem_code = (
                    "mcp_timeout" if deadline.expired() else self._connection.failure_code(error)
                )

    async def _wait_until_retired(self) -> None:
        while self.calls or not self.is_retired:
            self._changed.clear()
            try:
                async with asyncio.timeout(None if self.calls else self._config.settings.mcp.idle_seconds):
                    await self._changed.wait()
            except TimeoutError:
                self.is_retired = not self.calls

    def _on_done(self) -> None:
        self.is_retired = True
        self._settled.set()

    def _error_text(self, problem: str) -> str:
        """Add the end of the server's stderr to `problem`, and redact both."""
        stderr = redact(self._connection.stderr_tail, self._secrets)[-_MAX_STDERR_CHARS:]
        return redact(problem, self._secrets) + (f" It printed: {stderr}" if stderr else "")


def sanitize_tool_name(name: str) -> str:
    """Replace the characters that providers reject in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def connect_tool(server: str, description: str) -> RemoteTool:
    """Make the tool that stands in for all of a server's while the user has not connected to it."""
    name = _tool_name(f"{server}_connect", ())
    about = f"{server} ({description})" if description else server
    text = f"Ask the user to connect their account of {about}, if you need its tools."
    parameters: Json = {"type": "object", "properties": {}}
    fitted = {provider: provider.tool_schema(parameters) for provider in PROVIDERS}
    return RemoteTool(name, "", text, parameters, fitted, tokens.by_characters(f"{name} {text} {parameters}"))


def _tool_name(full_name: str, taken: Container[str]) -> str:
    name = sanitize_tool_name(full_name)
    if not 0 < len(name) <= _MAX_NAME or name in taken or not full_name.isascii():
        return f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(full_name.encode()).hexdigest()[:8]}"
    return name


def _convert_tools(tools: Iterable[StructuredTool], prefix: str) -> tuple[dict[str, RemoteTool], list[str]]:
    """Return the tools by name, and a warning for each that is left out. Blocks, if there are many.

    They are sorted, since a server may list them in another order each time.
    """
    found: dict[str, RemoteTool] = {}
    warnings = []
    for tool in tools:
        name = _tool_name(prefix + tool.name, found)
        assert isinstance(tool.args_schema, dict)
        try:
            parameters = simplified(tool.args_schema)
        except UnusableSchemaError as error:
            warnings.append(f"The tool {name} is left out: {error}.")
            continue
        fitted = {}
        for provider in PROVIDERS:
            try:
                fitted[provider] = provider.tool_schema(parameters)
            except UnusableSchemaError as error:
                warnings.append(f"The tool {name} is not sent to {provider.name} models: {error}.")
        size = tokens.by_characters(f"{name} {tool.description} {parameters}")
        found[name] = RemoteTool(name, tool.name, tool.description, parameters, fitted, size)
    return dict(sorted(found.items())), warnings
