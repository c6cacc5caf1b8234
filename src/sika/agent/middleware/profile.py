"""Makes the lead agent into a custom one, with its own prompt and tool groups."""

from collections.abc import Collection, Mapping

from langchain.tools.tool_node import ToolCallRequest

from sika.agent.context import run_context
from sika.agent.messages import tool_error
from sika.agent.middleware.base import ContextSource, Tool, ToolHandler, ToolResult, name_of
from sika.models.model import Model


class Profile(ContextSource):
    def __init__(self, groups: Mapping[str, set[str]]) -> None:
        """`groups` has those of each tool under `tools:`. A middleware's own tools are not held back."""
        self._groups = groups

    async def select_tools(self, tools: list[Tool], model: Model) -> list[Tool]:
        if run_context().options.tool_groups is None:
            return tools
        return [tool for tool in tools if self._allows(name_of(tool))]

    def instructions(self, tools: Collection[str]) -> str | None:
        return f"# Your role\n{soul}" if (soul := run_context().options.soul) else None

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if not self._allows(name := request.tool_call["name"]):
            return tool_error(request.tool_call, f"Error: {name} is not available in this run.")
        return await handler(request)

    def _allows(self, name: str) -> bool:
        wanted = run_context().options.tool_groups
        return wanted is None or name not in self._groups or not self._groups[name].isdisjoint(wanted)
