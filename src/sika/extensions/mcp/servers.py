"""A server's tools, under names and schemas that every provider takes.

One connection to a server. A task of its own opens and closes it, so no caller's cancel can break it.

One version of one server's entry: its status, its tools, and a session for each thread that uses it.

All the MCP servers. Each connects, fails and is replaced by itself.
"""

import asyncio
import hashlib
import importlib
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.tools import StructuredTool, ToolException

from sika.config.live import LiveConfig
from sika.errors import SikaError
from sika.extensions.mcp.config import ServerConfig, Wanted, redacted
from sika.models import tokens
from sika.models.providers import PROVIDERS, Provider
from sika.models.tool_schemas import UnusableSchemaError, simplified
from sika.storage.records import Json

_MAX_NAME = 64


@dataclass(frozen=True, eq=False)
class RemoteTool:
    name: str
    remote_name: str
    description: str
    parameters: Json
    fitted: Mapping[Provider, Json]  # the parameters for each provider that can take them
    size: int  # of its definition, in tokens


def plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def described(tools: Iterable[StructuredTool], prefix: str) -> tuple[dict[str, RemoteTool], list[str]]:
    """The tools by name, and a warning for each that is left out. It blocks, if there are many.

    They are sorted, since a server may list them in another order each time.
    """
    found: dict[str, RemoteTool] = {}
    warnings = []
    for tool in tools:
        name = plain(wanted := prefix + tool.name)
        if not 0 < len(name) <= _MAX_NAME or name in found or not wanted.isascii():
            name = f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(wanted.encode()).hexdigest()[:8]}"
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


_MAX_PRINTED = 600


async def import_client() -> None:
    """It takes seconds and tens of megabytes, which only those who use MCP should pay."""
    await asyncio.to_thread(importlib.import_module, "sika.extensions.mcp.client")


class Session:
    """Await `import_client` before making one."""

    def __init__(self, entry: ServerConfig, secrets: frozenset[str], config: LiveConfig) -> None:
        from sika.extensions.mcp.client import Connection

        self._entry = entry
        self._secrets = secrets
        self._config = config
        self._connection = Connection(entry, on_exit=self.retire)
        self._settled = asyncio.Event()
        self._changed = asyncio.Event()
        self._problem: str | None = "the connection was closed."
        self.calls = 0
        self.last_used = time.monotonic()
        self.is_retired = False
        self.task = asyncio.create_task(self._own(), context=Context())
        self.task.add_done_callback(lambda _: self._end())

    async def tools(self) -> dict[str, StructuredTool]:
        await self._settled.wait()
        if self._problem:
            raise SikaError(self._problem)
        return self._connection.tools

    async def call(self, name: str, arguments: Json) -> tuple[list[Json], Any]:
        """The result's content blocks, and LangChain's artifact."""
        self.calls += 1
        try:
            tool = (await self.tools()).get(name)
            if tool is None or tool.coroutine is None:
                raise SikaError("it no longer has this tool.")
            return await self._answer(tool.coroutine(**arguments))
        finally:
            self.calls -= 1
            self.last_used = time.monotonic()
            self._changed.set()

    def retire(self) -> None:
        """Close once the calls in flight are over."""
        self.is_retired = True
        self._changed.set()
        if not (self.calls or self._settled.is_set() or self.task.cancelling()):
            self.task.cancel()

    async def _answer(self, calling: Awaitable[tuple[list[Json], Any]]) -> tuple[list[Json], Any]:
        from sika.extensions.mcp.client import RefusedError

        seconds = self._entry.tool_call_timeout or self._config.settings.mcp.tool_call_timeout
        try:
            async with asyncio.timeout(seconds):
                return await calling
        except TimeoutError:
            raise SikaError(
                f"it gave no result within {seconds:g} seconds (tool_call_timeout), and may still be working."
            ) from None
        except (ToolException, RefusedError) as error:
            raise SikaError(redacted(str(error), self._secrets)) from None
        except Exception as error:
            self.retire()
            cause = self._told(self._connection.explain(error))
            raise SikaError(
                "the connection was lost, so the call may or may not have been carried out. The next call "
                f"starts afresh, without the earlier state. Cause: {cause}"
            ) from None

    async def _own(self) -> None:
        seconds = self._entry.session_init_timeout or self._config.settings.mcp.session_init_timeout
        deadline = asyncio.timeout(seconds)
        try:
            async with AsyncExitStack() as stack:
                async with deadline:
                    await stack.enter_async_context(self._connection.opened())
                self._problem = None
                self._settled.set()
                await self._until_unwanted()
        except Exception as error:
            if not self._settled.is_set():
                silence = f"it did not answer within {seconds:g} seconds (session_init_timeout)."
                self._problem = self._told(silence if deadline.expired() else self._connection.explain(error))

    async def _until_unwanted(self) -> None:
        while self.calls or not self.is_retired:
            self._changed.clear()
            try:
                async with asyncio.timeout(None if self.calls else self._config.settings.mcp.idle_seconds):
                    await self._changed.wait()
            except TimeoutError:
                self.is_retired = not self.calls

    def _end(self) -> None:
        self.is_retired = True
        self._settled.set()

    def _told(self, problem: str) -> str:
        printed = redacted(self._connection.printed, self._secrets)[-_MAX_PRINTED:]
        return redacted(problem, self._secrets) + (f" It printed: {printed}" if printed else "")


logger = logging.getLogger(__name__)

Status = Literal["connected", "connecting", "error", "disabled"]
Owner = tuple[str, str]  # a user and a thread


class McpServer:
    def __init__(self, name: str, wanted: Wanted, config: LiveConfig, tasks: set[asyncio.Task[None]]) -> None:
        """`tasks` gets every task that this starts, since some outlive it."""
        self.name = name
        self.wanted = wanted
        self.prefix = f"{name}_" if wanted.entry and wanted.entry.tool_name_prefix else ""
        self.error = wanted.problem
        self.tools: dict[str, RemoteTool] = {}
        self.warnings: list[str] = []  # of the tools that are left out
        self.holds_up_runs = True  # while it first connects
        self._config = config
        self._tasks = tasks
        # The session that listed the tools has no owner, until the first thread to make a call takes it.
        self._sessions: dict[Owner | None, Session] = {}
        self._listing: asyncio.Task[None] | None = None
        self._is_listed = self._is_retired = False
        self._started_at: asyncio.Future[float] | None = None
        self._retry_at = 0.0
        if self.error:
            logger.warning("The MCP server '%s' is not used. %s", name, self.error)

    @property
    def status(self) -> Status:
        if self.error:
            return "error"
        return "disabled" if not self.wanted.entry else "connected" if self._is_listed else "connecting"

    def start(self) -> None:
        """List the tools in the background, unless that is done, under way, or failed a moment ago."""
        is_due = self.wanted.entry and not self._is_listed and time.monotonic() >= self._retry_at
        if is_due and (self._listing is None or self._listing.done()):
            self._started_at = asyncio.get_running_loop().create_future()
            self._listing = self._track(asyncio.create_task(self._list(self._started_at), context=Context()))

    async def settled(self, patience: float | None) -> None:
        """Wait for the first try to connect, until `patience` seconds after it began. Never for a retry."""
        if self.status != "connecting" or not (self._listing and self._started_at):
            return
        listing, started_at = self._listing, self._started_at
        either: list[asyncio.Future[Any]] = [listing, started_at]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not listing.done():
            left = None if patience is None else max(0, started_at.result() + patience - time.monotonic())
            await asyncio.wait([listing], timeout=left)

    async def call(self, owner: Owner, tool: RemoteTool, arguments: Json) -> tuple[list[Json], Any]:
        session = self._session_of(owner)
        try:
            return await session.call(tool.remote_name, arguments)
        except SikaError as error:
            raise SikaError(f"MCP server '{self.name}': {error}") from None
        finally:
            if self._is_retired:
                session.retire()

    def retire(self) -> None:
        self._is_retired = True
        if self._listing:
            self._listing.cancel()
        for session in self._sessions.values():
            session.retire()

    async def _list(self, started_at: asyncio.Future[float]) -> None:
        await import_client()
        started_at.set_result(time.monotonic())
        self._sessions[None] = session = self._open()
        await self._learn_from(session)

    async def _learn_from(self, session: Session) -> None:
        """After a failure the known tools stay, since other threads' sessions may be well."""
        try:
            listed = [*(await session.tools()).values()]
            self.tools, warnings = await asyncio.to_thread(described, listed, self.prefix)
            for warning in warnings if warnings != self.warnings else ():
                logger.warning("MCP server '%s': %s", self.name, warning)
            self.warnings = warnings
            self._is_listed, self.error = True, None
        except SikaError as error:
            if session.task.cancelled():
                return
            if str(error) != self.error:
                logger.warning("The MCP server '%s' failed: %s", self.name, error)
            self._is_listed, self.error = False, str(error)
            self._retry_at = time.monotonic() + self._config.settings.mcp.retry_seconds

    def _session_of(self, owner: Owner) -> Session:
        self._sessions = sessions = {key: s for key, s in self._sessions.items() if not s.is_retired}
        if owner in sessions:
            return sessions[owner]
        if None in sessions:
            sessions[owner] = sessions.pop(None)
            return sessions[owner]
        if len(sessions) >= (limit := self._config.settings.mcp.max_sessions):
            idle = [session for session in sessions.values() if not session.calls]
            if not idle:
                raise SikaError(
                    f"MCP server '{self.name}': all {limit} connections are busy. Try again soon."
                )
            min(idle, key=lambda session: session.last_used).retire()
        sessions[owner] = self._open()
        self._track(asyncio.create_task(self._learn_from(sessions[owner]), context=Context()))
        return sessions[owner]

    def _open(self) -> Session:
        assert self.wanted.entry
        session = Session(self.wanted.entry, self.wanted.secrets, self._config)
        self._track(session.task)
        return session

    def _track(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


_CLOSING_SECONDS = 10


class McpServers:
    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._tasks: set[asyncio.Task[None]] = set()
        self._wanted: Mapping[str, Wanted] = {}
        self.servers: dict[str, McpServer] = {}

    def follow(self, wanted: Mapping[str, Wanted]) -> None:
        """A server whose entry is as it was keeps its sessions."""
        if wanted is not self._wanted:
            kept = {}
            for name, server in self.servers.items():
                if server.wanted == wanted.get(name):
                    kept[name] = server
                else:
                    server.retire()
            self._wanted = wanted
            self.servers = {
                name: kept.get(name) or McpServer(name, wanted[name], self._config, self._tasks)
                for name in wanted
            }
        for server in self.servers.values():
            server.start()

    def reset(self) -> None:
        """Forget every tool and session, and connect again."""
        wanted = self._wanted
        self.follow({})
        self.follow(wanted)

    async def settled(self, servers: Iterable[McpServer]) -> None:
        """Give new servers a moment. It counts from their start, so a silent one holds up no later run."""
        for server in servers:
            if server.holds_up_runs:
                await server.settled(self._config.settings.mcp.wait_seconds)

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Whoever makes a change waits for the servers that it starts, so that runs need not."""
        before = list(self.servers.values())
        working = {server.name for server in before if server.status == "connected"}
        yield
        started = [server for server in self.servers.values() if server not in before]
        for server in started:
            # A run would otherwise lose tools that it had a moment ago.
            server.holds_up_runs = server.name in working
        with suppress(TimeoutError):
            async with asyncio.timeout(self._config.settings.mcp.api_wait_seconds):
                for server in started:
                    await server.settled(patience=None)

    async def close(self) -> None:
        self.follow({})
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSING_SECONDS)
        for task in self._tasks:
            task.cancel()
