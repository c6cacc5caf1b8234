"""The graphs that this server hosts."""

from collections.abc import Mapping
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from sika.errors import NotFoundError
from sika.storage.checkpoints import Checkpointer

Graph = Pregel[Any, Any, Any, Any]


class GraphSource(Protocol):
    description: str

    def graph(self) -> Graph: ...

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise InvalidInputError for a run's `context` or `configurable` that cannot be honoured."""

    def check_update(self, update: Any, field: str) -> None:
        """Raise InvalidInputError for an input or a state update that the graph cannot take."""


class GraphRegistry:
    def __init__(self, sources: Mapping[str, GraphSource]) -> None:
        """The first is the default, for a thread that has not named a graph."""
        self.sources = sources
        self.default_id = next(iter(sources))

    def __getitem__(self, graph_id: str) -> GraphSource:
        if graph_id not in self.sources:
            raise NotFoundError("Graph", graph_id)
        return self.sources[graph_id]


def thread_config(thread_id: str, checkpointer: Checkpointer, **configurable: Any) -> RunnableConfig:
    """Graphs are compiled without a checkpointer and shared, so each call brings its own."""
    return {"configurable": {**configurable, "thread_id": thread_id, "__pregel_checkpointer": checkpointer}}
