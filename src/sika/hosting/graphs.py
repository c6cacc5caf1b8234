"""Makes a graph from any of the forms that a langgraph.json may name."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    suppress,
)
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from sika.compat.langgraph import CHECKPOINTER_KEY, RUNTIME_KEY
from sika.compat.langgraph_sdk import ExecutionRuntime, ReadRuntime
from sika.errors import InvalidInputError
from sika.runtime.graphs import Access, Graph, GraphFactory, GraphSource
from sika.runtime.runs.request import fitted_context
from sika.storage.records import Json


@dataclass
class HostedGraph(GraphSource):
    """A graph of the operator's own. If it could not be loaded, `problem` says why."""

    loaded: Graph | GraphFactory | None
    description: str = ""
    problem: str = ""

    def graph(self) -> Graph | GraphFactory:
        if self.loaded is None:
            raise InvalidInputError("assistant_id", self.problem)
        return self.loaded


def compiled(found: Any) -> Graph:
    graph = found.compile() if isinstance(found, StateGraph) else found
    if not isinstance(graph, Pregel):
        raise TypeError(
            f"expected a graph, a StateGraph or a function that makes one, but got {type(found).__name__}"
        )
    # Each call brings the server's checkpointer, which `False` would turn down.
    return graph.copy({"checkpointer": None}) if graph.checkpointer is False else graph


class Factory:
    """Calls an operator's function that makes a graph, with the arguments that its signature asks for."""

    def __init__(self, name: str, function: Callable[..., Any], on_graph: Callable[[Graph], None]) -> None:
        self._name = name
        self._function = function
        self._on_graph = on_graph
        self._runtime: inspect.Parameter | None = None
        self._config: inspect.Parameter | None = None
        self._context_schema: Any = None
        for parameter in inspect.signature(function).parameters.values():
            self._recognise(parameter)

    @asynccontextmanager
    async def __call__(self, access: Access, config: RunnableConfig, context: Json) -> AsyncIterator[Graph]:
        async with AsyncExitStack() as resources:
            try:
                graph = await asyncio.to_thread(
                    compiled, await self._make(access, config, context, resources)
                )
            except (Exception, SystemExit) as error:
                if access == "threads.create_run":
                    raise
                raise InvalidInputError(
                    self._name, f"its factory failed: {type(error).__name__}: {error}"
                ) from error
            self._on_graph(graph)
            yield graph

    async def _make(
        self, access: Access, config: RunnableConfig, context: Json, resources: AsyncExitStack
    ) -> Any:
        arguments: Json = {}
        if self._config:
            # Without the server's own parts, since a factory may bind the config to its graph.
            own = {
                k: v for k, v in config["configurable"].items() if k not in (CHECKPOINTER_KEY, RUNTIME_KEY)
            }
            given = {k: v for k, v in context.items() if k != "app_config"}
            arguments[self._config.name] = {**config, "configurable": given | own}
        if self._runtime:
            arguments[self._runtime.name] = self._server_runtime(access, config, context)
        made = await asyncio.to_thread(self._function, **arguments)
        made = await made if inspect.isawaitable(made) else made
        if isinstance(made, AbstractAsyncContextManager):
            return await resources.enter_async_context(made)
        if isinstance(made, AbstractContextManager):
            leaving = ExitStack()
            resources.push_async_callback(asyncio.to_thread, leaving.close)
            return await asyncio.to_thread(leaving.enter_context, made)
        return made

    def _server_runtime(self, access: Access, config: RunnableConfig, context: Json) -> object:
        options = config["configurable"]
        shared = {
            "access_context": access,
            "user": options["langgraph_auth_user"],
            "store": options[RUNTIME_KEY].store,
        }
        if access != "threads.create_run":
            return ReadRuntime(**shared)
        schema = self._context_schema
        fields = fitted_context(schema, config, context)
        return ExecutionRuntime(**shared, context=schema(**fields) if isinstance(schema, type) else fields)

    def _recognise(self, parameter: inspect.Parameter) -> None:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return
        if "Runtime" in str(parameter.annotation) and not self._runtime:
            self._runtime = parameter
            # The hint may be imported for the type checker alone.
            with suppress(NameError, TypeError, KeyError):
                hint = get_type_hints(self._function)[parameter.name]
                self._context_schema = (
                    next(iter(get_args(hint)), None) if "ServerRuntime" in str(hint) else None
                )
        elif not self._config and (
            parameter.default is parameter.empty or "config" in str(parameter).lower()
        ):
            self._config = parameter
        elif parameter.default is parameter.empty:
            raise TypeError(
                f"a factory takes a config, a ServerRuntime or both, but this one wants `{parameter.name}`"
            )
