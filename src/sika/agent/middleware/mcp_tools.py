"""Offers the tools of the MCP servers. They are looked up at each call, so the graph knows none of them."""

from langchain.tools.tool_node import ToolCallRequest

from sika.agent.middleware.chain import (
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    ToolHandler,
    ToolResult,
)
from sika.agent.scope import run_options
from sika.agent.tools.mcp import McpTool
from sika.extensions.mcp.server import McpServer
from sika.extensions.mcp.servers import McpServers
from sika.extensions.mcp.tools import plain
from sika.models.catalog import ModelCatalog
from sika.workspace.workspaces import Workspaces


class McpTools(Middleware):
    """Of two tools with one name, the agent's own wins, and then that of the first server."""

    def __init__(self, mcp: McpServers, models: ModelCatalog, workspaces: Workspaces) -> None:
        self._models = models
        self._mcp = mcp
        self._workspaces = workspaces

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        if not (
            self._mcp.servers and self._models.settings_of(self._models.choose(run_options())).supports_tools
        ):
            return await handler(request)
        await self._mcp.settled(self._allowed())
        taken = {getattr(tool, "name", None) for tool in request.tools}
        tools = [*request.tools]
        for server in self._allowed():
            tools += [
                McpTool.of(server, t, self._workspaces) for t in server.tools.values() if t.name not in taken
            ]
            taken |= server.tools.keys()
        return await handler(request.override(tools=tools))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        name = request.tool_call["name"]
        if request.tool is None and (server := await self._server_with(name)):
            request = request.override(tool=McpTool.of(server, server.tools[name], self._workspaces))
        return await handler(request)

    async def _server_with(self, name: str) -> McpServer | None:
        """After a restart or a change, the server that offered the tool may still be connecting."""
        while True:
            servers = self._allowed()
            if found := next((server for server in servers if name in server.tools), None):
                return found
            likely = (s for s in servers if s.status == "connecting" and name.startswith(plain(s.prefix)))
            if not (awaited := next(likely, None)):
                return None
            await awaited.settled(patience=None)
            if awaited.status == "connecting" and awaited in self._allowed():
                return None

    def _allowed(self) -> list[McpServer]:
        groups = run_options().get("tool_groups")
        return [
            server
            for name, server in self._mcp.servers.items()
            if groups is None or "mcp" in groups or f"mcp:{name}" in groups
        ]
