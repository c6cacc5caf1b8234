"""The graphs that this server hosts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Literal, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from langgraph.types import Command, Interrupt

from sika.errors import NotFoundError
from sika.runtime.graph_user import GraphUser, own_id
from sika.storage.checkpoints import Checkpointer
from sika.storage.records import Fence, Json, User
from sika.storage.store import Stores

Graph = Pregel[Any, Any, Any, Any]
# Why a graph is wanted, in the SDK's words.
Access = Literal["threads.create_run", "threads.update", "threads.read", "assistants.read"]
GraphFactory = Callable[[Access, RunnableConfig, Json], AbstractAsyncContextManager[Graph]]

CHECKPOINTER_KEY = "__pregel_checkpointer"
RUNTIME_KEY = "__pregel_runtime"


class GraphSource(Protocol):
    description: str
    # Then we know its state: `title` names the thread, and a stopped answer belongs in `messages`.
    is_built_in: bool

    def graph(self) -> Graph | GraphFactory: ...

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise InvalidInputError for a run's `context` or `configurable` that cannot be honoured."""

    def check_update(self, update: Any, field: str) -> None:
        """Raise InvalidInputError for an input or a state update that the graph cannot take."""

    def check_resume(self, resume: Any, interrupts: Sequence[Json]) -> Any:
        """The answer as the graph is to get it. Raises InvalidInputError for one that does not fit."""

    def as_resume(self, graph_input: Any, interrupts: Sequence[Interrupt]) -> Command[Any] | None:
        """The command that new input amounts to on a paused thread, if it is an answer."""


class GraphRegistry:
    def __init__(
        self,
        sources: Mapping[str, GraphSource],
        checkpointer: Checkpointer,
        stores: Stores,
        broken: Collection[str] = (),
    ) -> None:
        """The first is the default, for a thread that has not named a graph."""
        self.sources = sources
        self.usable = sources.keys() - broken
        self.default_id = next(iter(sources))
        self._checkpointer = checkpointer
        self._stores = stores

    def __getitem__(self, graph_id: str) -> GraphSource:
        if graph_id not in self.sources:
            raise NotFoundError("Graph", graph_id)
        return self.sources[graph_id]

    def is_built_in(self, graph_id: str) -> bool:
        return graph_id in self.sources and self.sources[graph_id].is_built_in

    def is_factory(self, graph_id: str) -> bool:
        return not isinstance(self[graph_id].graph(), Pregel)

    def open(
        self, graph_id: str, access: Access, config: RunnableConfig, context: Json
    ) -> AbstractAsyncContextManager[Graph]:
        graph = self[graph_id].graph()
        return nullcontext(graph) if isinstance(graph, Pregel) else graph(access, config, context)

    def config_for(
        self, user: User, thread_id: str, fence: Fence | None = None, **address: Any
    ) -> RunnableConfig:
        """Graphs are shared, so each call brings its own checkpointer, store and user."""
        return {
            "configurable": {
                "checkpoint_ns": "",
                **address,
                "thread_id": thread_id,
                "user_id": user.user_id,
                "langgraph_auth_user": GraphUser.of(user),
                CHECKPOINTER_KEY: self._checkpointer.behind(fence) if fence else self._checkpointer,
                RUNTIME_KEY: Runtime(store=self._stores.of(own_id(user), fence)),
            }
        }
