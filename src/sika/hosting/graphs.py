"""Makes a graph from any of the forms that langgraph.json may name.

A graph of the operator's own, as the runtime hosts it.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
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
from langgraph.types import Command, Interrupt
from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

from sika.errors import InvalidInputError
from sika.runtime.graphs import CHECKPOINTER_KEY, RUNTIME_KEY, Access, Graph, GraphFactory
from sika.runtime.runs.request import fitted_context
from sika.storage.records import Json


def compiled(found: Any) -> Graph:
    graph = found.compile() if isinstance(found, StateGraph) else found
    if not isinstance(graph, Pregel):
        raise TypeError(
            f"expected a graph, a StateGraph or a function that makes one, but got {type(found).__name__}"
        )
    # Each call brings the server's checkpointer, which `False` would turn down.
    return graph.copy({"checkpointer": None}) if graph.checkpointer is False else graph


class Factory:
    def __init__(self, name: str, function: Callable[..., Any], admit: Callable[[Graph], None]) -> None:
        self._name = name
        self._function = function
        self._admit = admit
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
            except Exception as error:
                if access == "threads.create_run":
                    raise
                raise InvalidInputError(
                    self._name, f"its factory failed: {type(error).__name__}: {error}"
                ) from error
            self._admit(graph)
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
            return _ReadRuntime(**shared)
        schema = self._context_schema
        fields = fitted_context(schema, config, context)
        return _ExecutionRuntime(**shared, context=schema(**fields) if isinstance(schema, type) else fields)

    def _recognise(self, parameter: inspect.Parameter) -> None:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return
        if "Runtime" in str(parameter.annotation) and not self._runtime:
            self._runtime = parameter
            with suppress(
                NameError, TypeError, KeyError
            ):  # as when it is imported for the type checker alone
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


@dataclass
class HostedGraph:
    """Only the graph knows what it takes, so nothing is checked ahead of it."""

    description: str
    loaded: Graph | GraphFactory | None
    problem: str = ""
    is_built_in: bool = False

    def graph(self) -> Graph | GraphFactory:
        if self.loaded is None:
            raise InvalidInputError("assistant_id", self.problem)
        return self.loaded

    def check_options(self, options: Mapping[str, Any]) -> None:
        self.graph()

    def check_update(self, update: Any, field: str) -> None:
        self.graph()

    def check_resume(self, resume: Any, interrupts: Sequence[Json]) -> Any:
        return resume

    def as_resume(self, graph_input: Any, interrupts: Sequence[Interrupt]) -> Command[Any] | None:
        return None
