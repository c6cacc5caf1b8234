"""The agent's graph: a model node and a tool node, whatever the config says.

It has the shape of LangChain's `create_agent`, and takes the same middleware. That function wraps each
middleware in a tracing layer that makes two trips to an OS thread, which costs more than the middleware do.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache, partial
from typing import Any, get_type_hints

from langchain.agents.middleware import AgentState, ModelRequest
from langchain_core.tools import BaseTool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime
from langgraph.types import Send
from typing_extensions import TypedDict

from sika.agent import model_call
from sika.agent.context import run_context
from sika.agent.messages import open_calls
from sika.agent.middleware.base import Chain, Middleware, Request, Update
from sika.agent.model_call import call_model
from sika.agent.state import ThreadState
from sika.agent.tools.definitions import ToolDefinitions
from sika.models.catalog import ModelCatalog
from sika.runtime.graphs import Graph


class AgentLoop:
    def __init__(
        self,
        models: ModelCatalog,
        tools: Sequence[BaseTool],
        definitions: ToolDefinitions,
        middleware: Sequence[Middleware],
        around_model: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
    ) -> None:
        self._models = models
        self._around_model = around_model
        brought = [tool for link in middleware for tool in getattr(link, "tools", ())]
        # Models lean towards the tools that are listed first, so those for asking and delegating go last.
        self._tools = list({tool.name: tool for tool in (*tools, *brought, *tools)}.values())
        self._definitions = definitions
        definitions.learn(self._tools)
        self._chain = Chain(middleware)
        self._state = _state_for(middleware)

    def compile(self, name: str) -> Graph:
        graph: StateGraph[Any, Any, Any, Any] = StateGraph(self._state)
        graph.add_node("model", self._model_node)
        graph.add_node("tools", ToolNode(self._tools, awrap_tool_call=self._chain.call_tool))
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", _after_model, ["tools", "model", END])
        graph.add_edge("tools", "model")
        return graph.compile(name=name)

    async def _model_node(self, state: Any, runtime: Runtime[Any]) -> Update:
        async with self._around_model():
            return await self._call_model(state, runtime)

    async def _call_model(self, state: Any, runtime: Runtime[Any]) -> Update:
        options = run_context().options
        model = await self._models.prepared(options.choose(self._models), model_call.report_wait)
        sampling = options.model_settings and options.model_settings.model_dump(exclude_none=True)
        request: Request = ModelRequest(
            model=model.with_sampling(sampling) if sampling else model.chat,
            messages=state["messages"],
            tools=[*self._tools] if model.settings.supports_tools else [],
            state=state,
            runtime=runtime,
        )
        return await self._chain.call_model(request, partial(call_model, model, self._definitions))


def _state_for(middleware: Sequence[Middleware]) -> type:
    """Makes the state's schema: ThreadState, and any fields that an operator's middleware declares."""
    schemas: list[type] = [link.state_schema for link in middleware]
    added = {
        name: hint
        for schema in schemas
        for name, hint in _fields(schema).items()
        if name not in _fields(AgentState)
    }
    return TypedDict("ThreadState", added | _fields(ThreadState)) if added else ThreadState  # type: ignore[operator]


@cache
def _fields(schema: type) -> dict[str, Any]:
    return get_type_hints(schema, include_extras=True)


async def _after_model(state: Any) -> list[Send] | str:
    """Sends each tool call to a task of its own, so that its result is stored as soon as it is done."""
    calls = open_calls(state["messages"])
    return END if calls is None else [Send("tools", [call]) for call in calls] or "model"
