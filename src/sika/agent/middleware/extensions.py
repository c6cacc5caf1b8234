"""Brings the MCP servers and skills up to date, once for all the middleware and tools inside it."""

from langchain.tools.tool_node import ToolCallRequest

from sika.agent.middleware.chain import (
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    ToolHandler,
    ToolResult,
)
from sika.extensions.service import Extensions


class FreshExtensions(Middleware):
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
