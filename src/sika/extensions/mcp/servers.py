"""All the MCP servers. Each connects, fails and is replaced by itself."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from sika.config.live import LiveConfig
from sika.extensions.mcp.entries import Wanted
from sika.extensions.mcp.server import McpServer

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
