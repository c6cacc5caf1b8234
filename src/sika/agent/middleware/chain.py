"""Presents many middlewares to LangChain as one.

LangChain wraps each middleware that it is given in a tracing layer, which costs more than most of them do.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command

Middleware = AgentMiddleware[Any, Any]
Request = ModelRequest[Any]
Response = ModelResponse[Any]
ModelHandler = Callable[[Request], Awaitable[Response]]
ToolResult = ToolMessage | Command[Any]
ToolHandler = Callable[[ToolCallRequest], Awaitable[ToolResult]]


def overrides(middleware: Middleware, hook: str) -> bool:
    return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)


class Chain(AgentMiddleware[Any, Any]):
    """The first link is the outermost."""

    def __init__(self, links: Sequence[Middleware]) -> None:
        self._model_links = [link for link in links if overrides(link, "awrap_model_call")]
        self._tool_links = [link for link in links if overrides(link, "awrap_tool_call")]

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ExtendedModelResponse[Any]:
        updates: list[dict[str, Any]] = [{} for _ in self._model_links]

        async def call(depth: int, request: Request) -> Response:
            if depth == len(updates):
                return await handler(request)
            result = await self._model_links[depth].awrap_model_call(request, partial(call, depth + 1))
            # Set, not added to: when an outer link retries, only the last try counts.
            updates[depth] = {}
            if isinstance(result, ExtendedModelResponse):
                updates[depth] = dict((result.command and result.command.update) or {})
                return result.model_response
            return ModelResponse([result]) if isinstance(result, AIMessage) else result

        response = await call(0, request)
        update = _merge(updates[::-1])
        return ExtendedModelResponse(response, Command(update=update) if update else None)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        for link in reversed(self._tool_links):
            handler = partial(link.awrap_tool_call, handler=handler)
        return await handler(request)


def _merge(updates: Sequence[dict[str, Any]]) -> dict[str, Any]:
    merged = {key: value for update in updates for key, value in update.items()}
    if "messages" in merged:
        merged["messages"] = [message for update in updates for message in update.get("messages", ())]
    return merged
