"""A middleware that brings a tool, which only some runs are offered."""

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.tools import BaseTool

from sika.agent.messages import tool_error, with_instructions
from sika.agent.middleware.chain import (
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    ToolHandler,
    ToolResult,
)


class Offering(Middleware):
    instructions = ""

    def __init__(self, tool: BaseTool) -> None:
        self.tools = [tool]
        self._name = tool.name

    def is_offered(self) -> bool:
        return True

    async def prepare(self, request: Request) -> Request:
        return with_instructions(request, self.instructions) if self.instructions else request

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        if request.tools and self.is_offered():
            return await handler(await self.prepare(request))
        others = [tool for tool in request.tools if getattr(tool, "name", None) != self._name]
        return await handler(request.override(tools=others))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool_call["name"] == self._name and not self.is_offered():
            return tool_error(request.tool_call, f"Error: {self._name} is not available in this run.")
        return await handler(request)
