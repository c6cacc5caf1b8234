"""The agent's graph: a model node and a tool node, whatever the config says.

It has the shape of LangChain's `create_agent`, and takes the same middleware. That function wraps each
middleware in a tracing layer that makes two trips to a thread, which costs more than the middleware do.
"""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from langgraph.types import Send

from sika.agent.middleware.chain import Chain, Middleware, Request, Response, Update
from sika.agent.options import run_options
from sika.agent.prompt import SYSTEM_PROMPT
from sika.agent.state import ThreadState
from sika.models.catalog import ModelCatalog
from sika.models.failures import ModelCallError

Graph = Pregel[Any, Any, Any, Any]


class AgentLoop:
    def __init__(
        self, models: ModelCatalog, tools: Sequence[BaseTool], middleware: Sequence[Middleware]
    ) -> None:
        self._models = models
        self._tools = {tool.name: tool for tool in tools}
        self._schemas = {id(tool): convert_to_openai_tool(tool) for tool in tools}
        self._chain = Chain(middleware)

    def compile(self) -> Graph:
        graph = StateGraph(ThreadState)
        graph.add_node("model", self._model_node)
        graph.add_node("tools", ToolNode(list(self._tools.values()), awrap_tool_call=self._chain.call_tool))
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", _after_model, ["tools", "model", END])
        graph.add_edge("tools", "model")
        return graph.compile(name="lead_agent")

    async def _model_node(self, state: ThreadState, runtime: Runtime[Any]) -> Update:
        choice = self._models.choose(run_options(runtime.context))

        async def call(request: Request) -> Response:
            try:
                return await self._call_model(request)
            except GraphBubbleUp:
                raise
            except Exception as error:
                raise ModelCallError(self._models.settings_of(choice), error) from error

        request: Request = ModelRequest(
            model=await self._models.get(choice),
            messages=state["messages"],
            system_message=SystemMessage(SYSTEM_PROMPT),
            tools=[*self._tools.values()],
            state=state,
            runtime=runtime,
        )
        return await self._chain.call_model(request, call)

    async def _call_model(self, request: Request) -> Response:
        messages = [request.system_message, *request.messages] if request.system_message else request.messages
        if not request.tools:
            return ModelResponse([await request.model.ainvoke(messages, **request.model_settings)])
        schemas = [self._schemas.get(id(tool), tool) for tool in request.tools]
        bound = request.model.bind_tools(schemas, tool_choice=request.tool_choice, **request.model_settings)
        return ModelResponse([await bound.ainvoke(messages)])


async def _after_model(state: ThreadState) -> list[Send] | str:
    """Each tool call is a task of its own, so that its result is stored as soon as it is done."""
    answered = set()
    for message in reversed(state["messages"]):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage) and message.tool_calls:
            return [
                Send("tools", [call]) for call in message.tool_calls if call["id"] not in answered
            ] or "model"
        else:
            break
    return END
