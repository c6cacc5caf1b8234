"""Holds back the tools that the run's actor may not use."""

from langchain.tools.tool_node import ToolCallRequest

from sika.agent.context import permissions
from sika.agent.messages import tool_error
from sika.agent.middleware.base import ContextSource, Tool, ToolHandler, ToolResult, name_of
from sika.models.model import Model

# These only talk to the user, so a group's list need not name them.
ALWAYS_ALLOWED = ("ask_clarification", "write_todos", "present_files")


class AllowedTools(ContextSource):
    """A group's `tools` are about the agent's own. Those of an MCP server go by its `mcp_servers`."""

    async def select_tools(self, tools: list[Tool], model: Model) -> list[Tool]:
        return [tool for tool in tools if _allows(name_of(tool), is_own=True)]

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if not _allows(name := request.tool_call["name"], is_own=request.tool is not None):
            return tool_error(request.tool_call, f"Error: this user may not use {name}.")
        return await handler(request)


def _allows(name: str, *, is_own: bool) -> bool:
    if is_own and name not in ALWAYS_ALLOWED:
        return permissions().allows("tools", name)
    return permissions().role_allows("tools", name)
