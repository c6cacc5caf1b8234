"""A tool that is a plain function runs in a thread, where a cancel cannot reach it."""

import asyncio

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.tools import BaseTool

from sika.agent.middleware.chain import Middleware, ToolHandler, ToolResult

_PATIENCE_SECONDS = 30


class BlockingTools(Middleware):
    """Holds a cancelled run until such a tool returns, so that it does not act after the run has ended."""

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool is None or not _blocks(request.tool):
            return await handler(request)
        working = asyncio.ensure_future(handler(request))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            await asyncio.wait([working], timeout=_PATIENCE_SECONDS)
            working.cancel()
            raise


def _blocks(tool: BaseTool) -> bool:
    return not getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun)
