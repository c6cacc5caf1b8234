"""The graphs that this server hosts."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from sika.errors import NotFoundError
from sika.storage.checkpoints import Checkpointer
from sika.storage.records import Json

Graph = Pregel[Any, Any, Any, Any]


class GraphSource(Protocol):
    description: str
    # Whether its `title` field is the thread's name, which the thread's row may then override.
    has_title: bool

    def graph(self) -> Graph: ...

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise InvalidInputError for a run's `context` or `configurable` that cannot be honoured."""

    def check_update(self, update: Any, field: str) -> None:
        """Raise InvalidInputError for an input or a state update that the graph cannot take."""

    def check_resume(self, resume: Any, interrupts: Sequence[Json]) -> Any:
        """The answer as the graph is to get it. Raises InvalidInputError for one that does not fit."""

    def as_resume(self, graph_input: Any, interrupts: Sequence[Interrupt]) -> Command[Any] | None:
        """The command that new input amounts to on a paused thread, if it is an answer."""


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
    return {
        "configurable": {
            "checkpoint_ns": "",
            **configurable,
            "thread_id": thread_id,
            "__pregel_checkpointer": checkpointer,
        }
    }
