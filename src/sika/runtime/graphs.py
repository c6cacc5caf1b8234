"""The graphs that this server hosts, and the hooks by which a graph takes part in its runs."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from langgraph.types import Command, Interrupt, StateSnapshot

from sika.auth.principal import Principal
from sika.compat.langgraph import CHECKPOINTER_KEY, RUNTIME_KEY, state_schema
from sika.concurrency import exits_as_errors
from sika.errors import NotFoundError
from sika.storage.checkpoints import Checkpointer
from sika.storage.records import Fence, Json, Run
from sika.storage.store import Stores

if TYPE_CHECKING:
    from sika.runtime.runs.checkpoints import RunCheckpoints

Graph = Pregel[Any, Any, Any, Any]
# Why a graph is wanted, in the SDK's words.
Access = Literal["threads.create_run", "threads.update", "threads.read", "assistants.read"]
GraphFactory = Callable[[Access, RunnableConfig, Json], AbstractAsyncContextManager[Graph]]

# In the `configurable` of a running graph: its `Run`.
RUN_KEY = "__sika_run"


class AttemptHooks:
    """What a graph adds to one attempt at a run. By default it adds nothing."""

    # The stream modes that `on_event` needs beyond `values` and `updates`.
    stream_modes: Collection[str] = ()
    # Whether no node changes a message in place.
    has_immutable_messages = False

    def __init__(self, configurable: Json | None = None) -> None:
        self.configurable = configurable or {}  # added to the config of the running graph

    def on_event(self, mode: str, data: Any) -> None:
        """Is called with each event of the root graph."""

    async def on_stop(self, checkpoints: "RunCheckpoints") -> None:
        """Is called once the run has been stopped, before its final state is read."""

    async def on_failure(self, checkpoints: "RunCheckpoints", snapshot: StateSnapshot) -> bool:
        """Is called once the run has failed. Returns whether it changed the state."""
        return False


class GraphSource(ABC):
    """A graph as the runtime hosts it. The defaults suit a graph of which nothing is known."""

    description = ""
    # The state's field that mirrors the thread's title. A write to it renames the thread.
    title_key: str | None = None
    # Whether `as_resume` decides what new input means on a paused thread. If not, front ends do.
    takes_input_as_answer = False
    # The option that names one of the configured models, which not every user may use.
    model_key: str | None = None

    @abstractmethod
    def graph(self) -> Graph | GraphFactory: ...

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raises InvalidInputError for a run's `context` or `configurable` that cannot be honoured."""
        self.graph()

    def check_update(self, update: Any, field: str) -> None:
        """Raises InvalidInputError for an input or a state update that the graph cannot take."""
        self.graph()

    def check_resume(self, resume: Any, interrupts: Sequence[Json]) -> Any:
        """Returns an answer as the graph is to get it. Raises InvalidInputError if it does not fit."""
        return resume

    def prepared_input(self, run: Run, graph_input: Any) -> Any:
        """Returns a run's input as the graph is to get it."""
        return graph_input

    def as_resume(self, run: Run, graph_input: Any, interrupts: Sequence[Interrupt]) -> Command[Any] | None:
        """Returns the command that new input amounts to on a paused thread, if it is an answer."""
        return None

    def attempt_hooks(self, context: Json) -> AttemptHooks:
        """Makes the hooks for an attempt. Older graphs look for a run's `context` in `configurable`."""
        return AttemptHooks(context)

    def shared_channel(self, name: str) -> DeltaChannel[Any] | None:
        """Gives a channel whose items no node changes in place, so that they can stay in memory."""
        return None

    def context_schema(self, graph: Graph) -> Json | None:
        return graph.get_context_jsonschema()

    def with_title(self, values: Any, title: str | None) -> Any:
        """Puts the thread's title into state values.

        A rename is kept on the thread's row, since a write to the state would race a run and erase a pause.
        """
        if self.title_key and title and isinstance(values, dict):
            return values | {self.title_key: title}
        return values


class _MissingGraph(GraphSource):
    """Stands in for a graph that a stored run or thread names, and that is no longer hosted."""

    def __init__(self, graph_id: str) -> None:
        self._graph_id = graph_id

    def graph(self) -> Graph:
        raise NotFoundError("Graph", self._graph_id)


class GraphRegistry:
    """The hosted graphs by their ids. The first is the default, for a thread that has not named one."""

    def __init__(
        self,
        sources: Mapping[str, GraphSource],
        checkpointer: Checkpointer,
        stores: Stores,
        broken: Collection[str] = (),
    ) -> None:
        self.sources = sources
        self.usable = sources.keys() - broken
        self.default_id = next(iter(sources))
        self._checkpointer = checkpointer
        self._stores = stores
        checkpointer.share_values(lambda graph_id, name: self[graph_id].shared_channel(name))

    def __getitem__(self, graph_id: str) -> GraphSource:
        return self.sources.get(graph_id) or _MissingGraph(graph_id)

    def is_factory(self, graph_id: str) -> bool:
        return not isinstance(self[graph_id].graph(), Pregel)

    @asynccontextmanager
    async def open(
        self, graph_id: str, access: Access, config: RunnableConfig, context: Json
    ) -> AsyncIterator[Graph]:
        """Gives a graph for the length of a block, within which its code cannot end the process."""
        found = self[graph_id].graph()
        with exits_as_errors():
            async with (
                nullcontext(found) if isinstance(found, Pregel) else found(access, config, context) as graph
            ):
                yield graph

    def config_for(
        self, principal: Principal, thread_id: str, fence: Fence | None = None, **address: Any
    ) -> RunnableConfig:
        """Builds the config for a call on a thread. Graphs are shared, so it brings saver, store and user."""
        return {
            "configurable": {
                "checkpoint_ns": "",
                **address,
                "thread_id": thread_id,
                "user_id": principal.user_id,
                "langgraph_auth_user": principal.for_graph(),
                CHECKPOINTER_KEY: self._checkpointer.fenced_by(fence) if fence else self._checkpointer,
                RUNTIME_KEY: Runtime(store=self._stores.of(principal.user_id, fence)),
            }
        }


def schemas_of(graph: Graph, graph_id: str, context_schema: Callable[[Graph], Json | None]) -> Json:
    """Works out a graph's JSON Schemas, which blocks. One that JSON cannot express is null."""

    def or_none(make: Callable[[], Any]) -> Any:
        try:
            return make()
        except Exception:
            return None

    context = or_none(lambda: context_schema(graph))
    return {
        "graph_id": graph_id,
        "input_schema": or_none(graph.get_input_jsonschema),
        "output_schema": or_none(graph.get_output_jsonschema),
        "state_schema": or_none(lambda: state_schema(graph)),
        "config_schema": context,
        "context_schema": context,
    }
