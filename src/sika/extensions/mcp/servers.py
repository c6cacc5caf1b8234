"""All the MCP servers. Each connects, fails and is replaced by itself."""

import asyncio
from collections.abc import Iterable, Mapping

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

    async def settled(self, servers: Iterable[McpServer] | None = None) -> None:
        """Give new servers a moment. It counts from their start, so a silent one holds up no later run."""
        for server in [*(self.servers.values() if servers is None else servers)]:
            await server.settled(self._config.settings.mcp.wait_seconds)

    async def close(self) -> None:
        self.follow({})
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSING_SECONDS)
        for task in self._tasks:
            task.cancel()
