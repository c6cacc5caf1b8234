"""Reads and edits the checkpointed state of threads."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import InvalidUpdateError
from langgraph.types import StateSnapshot

from sika.errors import ConflictError, InvalidInputError, NotFoundError
from sika.runtime import lifecycle, wire
from sika.runtime.dispatch import Dispatcher
from sika.runtime.graphs import Graph, GraphRegistry, thread_config
from sika.storage import threads
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import Json, Run, Thread, ThreadStatus, User


class ThreadStates:
    """An `address` holds a `checkpoint_id`, a `checkpoint_ns`, both, or neither for the newest state."""

    def __init__(
        self, database: Database, checkpointer: Checkpointer, graphs: GraphRegistry, dispatcher: Dispatcher
    ) -> None:
        self._database = database
        self._checkpointer = checkpointer
        self._graphs = graphs
        self._dispatcher = dispatcher

    async def get(self, user: User, thread_id: str, address: Json, *, subgraphs: bool = False) -> Json:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        config = await self._locate(thread, address)
        return wire.state(await self._graph(thread).aget_state(config, subgraphs=subgraphs))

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
        snapshots = self._graph(thread).aget_state_history(
            await self._locate(thread, address),
            filter=metadata,
            before={"configurable": {"checkpoint_id": before}} if before else None,
            limit=limit,
        )
        return [wire.state(snapshot) async for snapshot in snapshots]

    async def update(
        self, user: User, thread_id: str, address: Json, values: Any, as_node: str | None
    ) -> Json:
        await self._idle_thread(user, thread_id)
        async with self._dispatcher.hold(thread_id):
            thread = await self._idle_thread(user, thread_id)
            graph_id, graph = self._graph_id(thread), self._graph(thread)
            if values is not None:
                self._graphs[graph_id].check_update(values, "values")
            try:
                config = await graph.aupdate_state(
                    await self._locate(thread, address), values, as_node=as_node
                )
            except InvalidUpdateError as error:
                raise InvalidInputError("as_node", str(error).partition("\n")[0]) from error
            state = lifecycle.StateSummary.of(await self._newest(thread), at_breakpoint=None)
            await self._database.write(lifecycle.state_updated, thread_id, graph_id, state)
        return wire.checkpoint(config) or {}

    async def values(self, thread: Thread) -> Any:
        return (await self._newest(thread)).values if thread.graph_id else {}

    async def values_after(self, run: Run) -> Any:
        """The values as `run` left them, or the newest ones while it is unfinished."""
        graph = self._graphs[run.graph_id].graph()
        config = thread_config(run.thread_id, self._checkpointer)
        # Only a read of the newest state includes the finished tasks of a paused step.
        if run.checkpoint_id and run.checkpoint_id != (await self._checkpointer.heads(run.thread_id)).root:
            config["configurable"]["checkpoint_id"] = run.checkpoint_id
        snapshot = await graph.aget_state(config)
        if snapshot.interrupts and isinstance(snapshot.values, dict):
            return snapshot.values | {"__interrupt__": snapshot.interrupts}
        return snapshot.values

    def _graph_id(self, thread: Thread) -> str:
        named = thread.metadata.get("graph_id")
        known = isinstance(named, str) and named in self._graphs.sources
        return thread.graph_id or (str(named) if known else self._graphs.default_id)

    def _graph(self, thread: Thread) -> Graph:
        return self._graphs[self._graph_id(thread)].graph()

    async def _newest(self, thread: Thread) -> StateSnapshot:
        return await self._graph(thread).aget_state(thread_config(thread.thread_id, self._checkpointer))

    async def _locate(self, thread: Thread, address: Json) -> RunnableConfig:
        config = thread_config(thread.thread_id, self._checkpointer, **address)
        if address and await self._checkpointer.aget_tuple(config) is None:
            raise NotFoundError("Checkpoint", " ".join(address.values()))
        return config

    async def _idle_thread(self, user: User, thread_id: str) -> Thread:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        if thread.status is ThreadStatus.BUSY:
            raise ConflictError(
                f"Thread '{thread_id}' has a run. Wait for it or cancel it, then update the state."
            )
        return thread
