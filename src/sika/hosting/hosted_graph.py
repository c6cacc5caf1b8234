"""A graph of the operator's own, as the runtime hosts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.types import Command, Interrupt

from sika.errors import InvalidInputError
from sika.runtime.graphs import Graph, GraphFactory
from sika.storage.records import Json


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
