"""The kinds of middleware, and the chain that runs them."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from sika.agent.messages import tool_error
from sika.agent.state import ThreadState
from sika.models.model import Model

Middleware = AgentMiddleware[Any, Any]
Request = ModelRequest[Any]
Response = ModelResponse[Any]
ModelHandler = Callable[[Request], Awaitable[Response]]
ToolResult = ToolMessage | Command[Any]
ToolHandler = Callable[[ToolCallRequest], Awaitable[ToolResult]]
ModelResult = Response | ExtendedModelResponse[Any]
Update = dict[str, Any]
Tool = BaseTool | dict[str, Any]


def overrides(middleware: Middleware, hook: str) -> bool:
    return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)


def updating(response: Response, update: Update) -> ExtendedModelResponse[Any]:
    return ExtendedModelResponse(response, Command(update=update))


class Chain:
    """Runs middleware around a model call or a tool call. The first in the list is the outermost."""

    def __init__(self, links: Sequence[Middleware]) -> None:
        self._model_links = [link for link in links if overrides(link, "awrap_model_call")]
        self._tool_links = [link for link in links if overrides(link, "awrap_tool_call")]

    async def call_model(self, request: Request, handler: ModelHandler) -> Update:
        """Returns the reply, and whatever else the middleware add, as one update of the state."""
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


@dataclass(frozen=True)
class Notice:
    text: str
    # What to store with it, so that it is not given again.
    update: Update = field(default_factory=dict)


@dataclass(frozen=True)
class Attachment:
    text: str
    # Where to find the text, for when it no longer fits.
    reference: str


class ContextSource(Middleware):
    """A middleware that tells the model something. No hook can change what an earlier request held."""

    async def select_tools(self, tools: list[Tool], model: Model) -> list[Tool]:
        return tools

    def instructions(self, tools: Collection[str]) -> str | None:
        """A section of the system prompt, given the names of the tools. It must not vary within a thread."""
        return None

    async def notice(self, state: ThreadState, newest: AnyMessage) -> Notice | None:
        """Gives news, which is fixed to the newest message and goes with that message from then on."""
        return None

    def attachments(self, transcript: Sequence[AnyMessage]) -> Mapping[int, Sequence[Attachment]]:
        """Text that messages call for, by their position. It is never summarized."""
        return {}

    async def recap(self, state: ThreadState, summarized: Sequence[AnyMessage]) -> str | None:
        """What the model must still know once `summarized` and its notices have given way to a summary."""
        return None

    async def with_media(self, messages: list[AnyMessage], model: Model) -> list[AnyMessage]:
        """Adds what is too large for the state, which holds only a reference to it."""
        return messages


def name_of(tool: Tool) -> str:
    return tool.name if isinstance(tool, BaseTool) else str(tool.get("function", tool).get("name", ""))


class Offering(ContextSource):
    """A middleware that brings a tool, which only some runs are offered."""

    advice: str | None = None  # for the system prompt, on when to use the tool

    def __init__(self, tool: BaseTool) -> None:
        self.tools = [tool]
        self._name = tool.name

    def is_offered(self) -> bool:
        return True

    async def select_tools(self, tools: list[Tool], model: Model) -> list[Tool]:
        return tools if self.is_offered() else [tool for tool in tools if name_of(tool) != self._name]

    def instructions(self, tools: Collection[str]) -> str | None:
        return self.advice if self._name in tools else None

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool_call["name"] == self._name and not self.is_offered():
            return tool_error(request.tool_call, f"Error: {self._name} is not available in this run.")
        return await handler(request)
