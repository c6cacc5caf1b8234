"""Chooses the model and the tools at call time, so that one compiled graph serves every run."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp

from sika.agent.middleware.chain import ModelHandler, Request, Response, ToolHandler, ToolResult
from sika.agent.options import run_options
from sika.models.catalog import ModelCatalog
from sika.models.failures import ModelCallError


class Selection(AgentMiddleware[Any, Any]):
    def __init__(self, models: ModelCatalog, tools: Sequence[BaseTool]) -> None:
        self._models = models
        self._tools = {tool.name: tool for tool in tools}
        self._schemas = [convert_to_openai_tool(tool) for tool in tools]

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> Response:
        choice = self._models.choose(run_options(request.runtime.context))
        request = request.override(model=await self._models.get(choice), tools=[*self._schemas])
        try:
            return await handler(request)
        except GraphBubbleUp:
            raise
        except Exception as error:
            raise ModelCallError(self._models.settings_of(choice), error) from error

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        call = request.tool_call
        if tool := self._tools.get(call["name"]):
            return await handler(request.override(tool=tool))
        problem = f"There is no tool named {call['name']!r}. The tools are: {', '.join(self._tools)}."
        return ToolMessage(problem, tool_call_id=call["id"], name=call["name"], status="error")
