"""Reads and edits the checkpointed state of threads."""

import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import recast_checkpoint_ns
from langgraph.errors import InvalidUpdateError
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot, StateUpdate

from sika.config.live import LiveConfig
from sika.errors import ConflictError, InvalidInputError, NotFoundError, SikaError
from sika.runtime import wire
from sika.runtime.graph_user import recalled
from sika.runtime.graphs import Access, Graph, GraphRegistry
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.runs.request import RunRequest, config_of, without_reserved
from sika.runtime.streaming.log import StreamBridge
from sika.runtime.threads import transcript
from sika.storage import runs, threads, users
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import Json, Run, Thread, ThreadStatus, User

logger = logging.getLogger(__name__)


class ThreadStates:
    """An `address` holds a `checkpoint_id`, a `checkpoint_ns`, both, or neither for the newest state."""

    def __init__(
        self,
        config: LiveConfig,
        database: Database,
        checkpointer: Checkpointer,
        graphs: GraphRegistry,
        dispatcher: Dispatcher,
        bridge: StreamBridge,
    ) -> None:
        self._config = config
        self._database = database
        self._checkpointer = checkpointer
        self._graphs = graphs
        self._dispatcher = dispatcher
        self._bridge = bridge

    async def get(self, user: User, thread_id: str, address: Json, *, subgraphs: bool = False) -> Json:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        config = await self._locate(user, thread, address)
        async with self.graph_of(user, thread) as graph:
            reader = _graph_at(graph, address) or graph
            with _reading():
                return self._shown(thread, await reader.aget_state(config, subgraphs=subgraphs))

    async def require_checkpoint(self, user: User, thread_id: str, checkpoint_id: str) -> None:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        await self._locate(user, thread, {"checkpoint_id": checkpoint_id})

    async def head(self, thread_id: str) -> str:
        return (await self._checkpointer.heads(thread_id)).root

    async def history(
        self,
        user: User,
        thread_id: str,
        address: Json,
        *,
        before: str | None,
        metadata: Json | None,
        limit: int,
    ) -> list[Json]:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        config = await self._locate(user, thread, address)
        end: RunnableConfig | None = {"configurable": {"checkpoint_id": before}} if before else None
        async with self.graph_of(user, thread) as graph:
            reader = _graph_at(graph, address) or graph
            snapshots = reader.aget_state_history(config, filter=metadata, before=end, limit=limit)
            with _reading():
                return [self._shown(thread, snapshot) async for snapshot in snapshots]

    async def update(
        self, user: User, thread_id: str, address: Json, values: Any, as_node: str | None
    ) -> Json:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        title = transcript.title_in(values) if self._graphs.is_built_in(self._graph_id(thread)) else None
        if title and values.keys() == {"title"}:
            self._graphs[self._graph_id(thread)].check_update(values, "values")
            config: RunnableConfig = {
                "configurable": {"thread_id": thread_id, "checkpoint_id": await self.head(thread_id) or None}
            }
        else:
            config = await self.apply(user, thread, address, [[StateUpdate(values, as_node)]])
        if title:
            await self._database.write(threads.patch, user.user_id, thread_id, {}, title)
        return wire.checkpoint(config) or {}

    async def apply(
        self, user: User, thread: Thread, address: Json, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        graph_id = self._graph_id(thread)
        for values in (update.values for superstep in supersteps for update in superstep):
            if (written := values.update if isinstance(values, Command) else values) is not None:
                self._graphs[graph_id].check_update(written, "values")
        async with (
            self.idle(user, thread.thread_id) as thread,
            self.graph_of(user, thread, "threads.update") as graph,
        ):
            start = await self._checkpointer.as_it_is(thread.thread_id, address.get("checkpoint_id", ""))
            config = await self._locate(user, thread, address)
            if (writer := _graph_at(graph, address)) is None:
                raise InvalidInputError("checkpoint_ns", "a subgraph that a tool calls cannot be updated")
            try:
                config = await writer.abulk_update_state(config, supersteps)
                newest = await graph.aget_state(self._graphs.config_for(user, thread.thread_id))
            except SikaError:
                raise
            except Exception as error:
                # The graph's own reducers and edges have run on the client's values.
                await self._checkpointer.restore(thread.thread_id, start)
                problem = str(error).partition("\nFor troubleshooting")[0]
                is_of_node = isinstance(error, InvalidUpdateError) and "node" in problem.lower()
                raise InvalidInputError("as_node" if is_of_node else "values", problem) from error
            state = lifecycle.StateSummary.of(newest, at_breakpoint=None)
            await self._database.write(lifecycle.state_updated, thread.thread_id, graph_id, state)
        self._bridge.thread_changed(thread.thread_id)
        return config

    async def values(self, user: User, thread: Thread) -> Any:
        """Empty if they cannot be read, so that one thread does not fail a list."""
        if thread.graph_id is None or thread.graph_id not in self._graphs.usable:
            return self._titled(thread, {})
        try:
            async with self.graph_of(user, thread) as graph:
                with _reading():
                    snapshot = await graph.aget_state(self._graphs.config_for(user, thread.thread_id))
        except (InvalidInputError, ConflictError) as error:
            logger.warning("Thread %s is shown without its values: %s", thread.thread_id, error)
            return self._titled(thread, {})
        return self._titled(thread, snapshot.values)

    async def values_after(self, run: Run) -> Any:
        """The values as `run` left them, or the newest ones while it is unfinished."""
        user = recalled(await self._database.read(users.get, run.owner_id), run.visitor)
        config = self._graphs.config_for(user, run.thread_id)
        async with self._graph_as_for(run, config, "threads.read") as graph:
            # Only a read of the newest state includes the finished tasks of a paused step.
            snapshot = await graph.aget_state(config)
            if run.checkpoint_id not in (None, "", snapshot.config["configurable"].get("checkpoint_id")):
                config["configurable"]["checkpoint_id"] = run.checkpoint_id
                snapshot = await graph.aget_state(config)
        values = snapshot.values
        if self._graphs.is_built_in(run.graph_id):
            values = transcript.with_title(values, await self._database.read(threads.title_of, run.thread_id))
        else:
            values = wire.as_output(values, graph.output_channels)
        if snapshot.interrupts:
            return (values if isinstance(values, dict) else {}) | {"__interrupt__": snapshot.interrupts}
        return values

    @asynccontextmanager
    async def idle(self, user: User, thread_id: str) -> AsyncIterator[Thread]:
        """Holds the thread, so that its checkpoints can be changed from outside a run."""
        await self._idle_thread(user, thread_id)
        async with self._dispatcher.hold(thread_id):
            yield await self._idle_thread(user, thread_id)

    @asynccontextmanager
    async def graph_of(
        self, user: User, thread: Thread, access: Access = "threads.read"
    ) -> AsyncIterator[Graph]:
        """A factory is given the options of the thread's last run, so that it makes the same graph."""
        graph_id, config = self._graph_id(thread), self._graphs.config_for(user, thread.thread_id)
        run = (
            await self._database.read(runs.latest, thread.thread_id)
            if self._graphs.is_factory(graph_id)
            else None
        )
        async with (
            self._graph_as_for(run, config, access)
            if run and run.graph_id == graph_id
            else self._graphs.open(graph_id, access, config, {})
        ) as graph:
            yield graph

    def _graph_as_for(
        self, run: Run, base: RunnableConfig, access: Access
    ) -> AbstractAsyncContextManager[Graph]:
        request = RunRequest.of(run)
        config = config_of(request, run, base, self._config.settings)
        return self._graphs.open(run.graph_id, access, config, without_reserved(request.context))

    def _titled(self, thread: Thread, values: Any) -> Any:
        return transcript.with_title(
            values, thread.title if self._graphs.is_built_in(self._graph_id(thread)) else None
        )

    def _shown(self, thread: Thread, snapshot: StateSnapshot) -> Json:
        in_subgraph = snapshot.config["configurable"].get("checkpoint_ns")
        return wire.state(
            snapshot if in_subgraph else snapshot._replace(values=self._titled(thread, snapshot.values))
        )

    def _graph_id(self, thread: Thread) -> str:
        named = thread.metadata.get("graph_id")
        known = isinstance(named, str) and named in self._graphs.sources
        return thread.graph_id or (str(named) if known else self._graphs.default_id)

    async def _locate(self, user: User, thread: Thread, address: Json) -> RunnableConfig:
        config = self._graphs.config_for(user, thread.thread_id, **address)
        if address and await self._checkpointer.aget_tuple(config) is None:
            raise NotFoundError("Checkpoint", " ".join(address.values()))
        return config

    async def _idle_thread(self, user: User, thread_id: str) -> Thread:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        require_idle(thread)
        return thread


def require_idle(thread: Thread) -> None:
    if thread.status is ThreadStatus.BUSY:
        raise ConflictError(f"Thread '{thread.thread_id}' has a run. Wait for it, or cancel it.")


@contextmanager
def _reading() -> Iterator[None]:
    """A read runs the graph's own reducers and schemas on what is stored."""
    try:
        yield
    except SikaError:
        raise
    except Exception as error:
        raise ConflictError(
            f"The graph cannot read this thread's state: {type(error).__name__}: {error}"
        ) from error


def _graph_at(graph: Graph, address: Json) -> Graph | None:
    """LangGraph looks for a subgraph only if the call brings no checkpointer, and ours all do.

    One that a tool calls cannot be found. Its parent can still read the fields that they share.
    """
    if not (namespace := address.get("checkpoint_ns")):
        return graph
    found = graph.get_subgraphs(namespace=recast_checkpoint_ns(namespace), recurse=True)
    return next((inner for _, inner in found if isinstance(inner, Pregel)), None)
