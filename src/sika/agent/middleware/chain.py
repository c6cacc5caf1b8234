"""Runs a list of middleware around a model call or a tool call. The first in the list is the outermost."""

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
ModelResult = Response | ExtendedModelResponse[Any]
Update = dict[str, Any]


def overrides(middleware: Middleware, hook: str) -> bool:
    return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)


def updating(response: Response, update: Update) -> ExtendedModelResponse[Any]:
    return ExtendedModelResponse(response, Command(update=update))


class Chain:
    def __init__(self, links: Sequence[Middleware]) -> None:
        self._model_links = [link for link in links if overrides(link, "awrap_model_call")]
        self._tool_links = [link for link in links if overrides(link, "awrap_tool_call")]

    async def call_model(self, request: Request, handler: ModelHandler) -> Update:
        """The reply, and whatever else the links add to the state."""
        updates: list[Update] = [{} for _ in self._model_links]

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
        return merge_updates([{"messages": response.result}, *reversed(updates)])

    async def call_tool(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        for link in reversed(self._tool_links):
            handler = partial(link.awrap_tool_call, handler=handler)
        return await handler(request)


def merge_updates(updates: Sequence[Update]) -> Update:
    merged = {key: value for update in updates for key, value in update.items()}
    return merged | {"messages": [message for update in updates for message in update.get("messages", ())]}
