"""Offers the tools of the MCP servers. They are looked up at each call, so the graph knows none of them."""

import textwrap
from collections.abc import Collection

from langchain.tools.tool_node import ToolCallRequest

from sika.agent.context import permissions, run_context
from sika.agent.messages import tool_error
from sika.agent.middleware.base import (
    ContextSource,
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    Tool,
    ToolHandler,
    ToolResult,
    name_of,
)
from sika.agent.tools import lookup
from sika.agent.tools.definitions import as_tool
from sika.agent.tools.mcp import TO_CONNECT, McpTool
from sika.extensions.mcp.personal import ConnectionNeededError, PersonalServer, follow_logins
from sika.extensions.mcp.servers import McpServer, McpServers, RemoteTool, sanitize_tool_name
from sika.extensions.service import Extensions
from sika.models.model import Model
from sika.storage.records import GUEST_PREFIX
from sika.workspace.workspaces import Workspaces

# Past either of these, the model looks tools up in place of being sent them all.
_MAX_SENT = 32
_MAX_SHARE_OF_WINDOW = 0.1
_LISTING_CHARS = 1200


class FreshExtensions(Middleware):
    """Brings the MCP servers and skills up to date, once for all the middleware and tools inside it."""

    def __init__(self, extensions: Extensions) -> None:
        self._extensions = extensions

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        await self._extensions.refresh()
        return await handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        # A run that resumes starts here, and its server may have been disabled while it was paused.
        if request.tool is None:
            await self._extensions.refresh()
        return await handler(request)


class McpTools(ContextSource):
    """Adds the servers' tools. Of two with one name, the agent's own wins, and then the first server's."""

    def __init__(self, mcp: McpServers, workspaces: Workspaces) -> None:
        self._mcp = mcp
        self._workspaces = workspaces
        finder = lookup.ToolLookup(lambda: [tool for _, tool in self._remote_tools()])
        self.lookup_tools = [as_tool(finder.find_tools), as_tool(finder.call_tool)]

    async def select_tools(self, tools: list[Tool], model: Model) -> list[Tool]:
        if not (self._mcp.servers and model.settings.supports_tools):
            return tools
        await self._follow_logins()
        await self._mcp.wait_connected(self._allowed())
        taken = {*map(name_of, tools)}
        remote = [
            (server, tool)
            for server, tool in self._remote_tools()
            if tool.name not in taken and model.provider in tool.provider_schemas
        ]
        size = sum(tool.size for _, tool in remote)
        if len(remote) > _MAX_SENT or size > model.window * _MAX_SHARE_OF_WINDOW:
            return [*tools, *(tool for tool in self.lookup_tools if tool.name not in taken)]
        return [*tools, *(McpTool.of(s, tool, self._workspaces, model.provider) for s, tool in remote)]

    def instructions(self, tools: Collection[str]) -> str | None:
        servers = [server for server in self._allowed() if server.tools] if lookup.CALL in tools else []
        if not servers:
            return None
        share = max(40, _LISTING_CHARS // len(servers))
        names = [textwrap.shorten(", ".join(server.tools), share, placeholder=" ...") for server in servers]
        lines = (f"- {s.name} ({len(s.tools)} tools): {n}" for s, n in zip(servers, names, strict=True))
        intro = f"# Connected services\nLook a tool up with {lookup.FIND}, then use it with {lookup.CALL}."
        return "\n".join([intro, *lines])

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool is not None:
            return await handler(request)
        await self._follow_logins()
        try:
            return await handler(await self._with_tool(request))
        except ConnectionNeededError as error:
            result = tool_error(request.tool_call, str(error))
            return result.model_copy(update={"artifact": {TO_CONNECT: [error.server]}})

    async def _with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        name = request.tool_call["name"]
        if server := await self._server_with(name):
            return request.override(tool=McpTool.of(server, server.tools[name], self._workspaces))
        if self._mcp.servers and (own := next((t for t in self.lookup_tools if t.name == name), None)):
            return request.override(tool=own)
        # The model may remember a tool from before the user's login ended.
        for server in self._allowed():
            is_its_tool = server.prefix and name.startswith(sanitize_tool_name(server.prefix))
            if is_its_tool and isinstance(server, PersonalServer) and server.needs_login:
                raise server.connection_needed()
        return request

    async def _follow_logins(self) -> None:
        """Reads the actor's logins before each call, so that disconnecting holds at once on every node."""
        if not any(entry.resolved.is_personal for entry in self._mcp.servers.values()):
            return
        actor_id, personal = run_context().actor_id, [e for e in self._entries() if e.resolved.is_personal]
        if personal and self._mcp.credentials and not actor_id.startswith(GUEST_PREFIX):
            await follow_logins(personal, self._mcp.credentials, actor_id)

    def _remote_tools(self) -> list[tuple[McpServer, RemoteTool]]:
        found: dict[str, tuple[McpServer, RemoteTool]] = {}
        for server in self._allowed():
            for tool in server.tools.values():
                found.setdefault(tool.name, (server, tool))
        return [*found.values()]

    async def _server_with(self, name: str) -> McpServer | None:
        """Finds the server with a tool. After a restart or a change, it may still be connecting."""
        while True:
            servers = self._allowed()
            if found := next((server for server in servers if name in server.tools), None):
                return found
            likely = (
                s
                for s in servers
                if s.status == "connecting" and name.startswith(sanitize_tool_name(s.prefix))
            )
            if not (awaited := next(likely, None)):
                return None
            await awaited.wait_connected(patience=None)
            if awaited.status == "connecting" and awaited in self._allowed():
                return None

    def _allowed(self) -> list[McpServer]:
        actor_id = run_context().actor_id
        return [entry.for_user(actor_id) for entry in self._entries()]

    def _entries(self) -> list[McpServer]:
        groups = run_context().options.tool_groups
        return [
            server
            for name, server in self._mcp.servers.items()
            if (groups is None or "mcp" in groups or f"mcp:{name}" in groups)
            and permissions().allows("mcp_servers", name)
        ]
