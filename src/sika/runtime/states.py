"""Reads and edits the checkpointed state of threads."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import InvalidUpdateError
from langgraph.types import StateSnapshot

from sika.errors import ConflictError, InvalidInputError, NotFoundError
from sika.runtime import lifecycle, transcript, wire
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
        return self._shown(thread, await self._graph(thread).aget_state(config, subgraphs=subgraphs))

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
        return [self._shown(thread, snapshot) async for snapshot in snapshots]

    async def update(
        self, user: User, thread_id: str, address: Json, values: Any, as_node: str | None
    ) -> Json:
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        source = self._graphs[self._graph_id(thread)]
        if values is not None:
            source.check_update(values, "values")
        title = transcript.title_in(values) if source.has_title else None
        if title and values.keys() == {"title"}:
            head = (await self._checkpointer.heads(thread_id)).root
            checkpoint = wire.checkpoint(
                {"configurable": {"thread_id": thread_id, "checkpoint_id": head or None}}
            )
        else:
            checkpoint = await self._write(user, thread_id, address, values, as_node)
        if title:
            await self._database.write(threads.patch, user.user_id, thread_id, {}, title)
        return checkpoint or {}

    async def _write(
        self, user: User, thread_id: str, address: Json, values: Any, as_node: str | None
    ) -> Json | None:
        await self._idle_thread(user, thread_id)
        async with self._dispatcher.hold(thread_id):
            thread = await self._idle_thread(user, thread_id)
            graph_id, graph = self._graph_id(thread), self._graph(thread)
            try:
                config = await graph.aupdate_state(
                    await self._locate(thread, address), values, as_node=as_node
                )
            except InvalidUpdateError as error:
                raise InvalidInputError("as_node", str(error).partition("\n")[0]) from error
            state = lifecycle.StateSummary.of(await self._newest(thread), at_breakpoint=None)
            await self._database.write(lifecycle.state_updated, thread_id, graph_id, state)
        return wire.checkpoint(config)

    async def values(self, thread: Thread) -> Any:
        return self._titled(thread, (await self._newest(thread)).values if thread.graph_id else {})

    async def values_after(self, run: Run) -> Any:
        """The values as `run` left them, or the newest ones while it is unfinished."""
        graph = self._graphs[run.graph_id].graph()
        config = thread_config(run.thread_id, self._checkpointer)
        # Only a read of the newest state includes the finished tasks of a paused step.
        if run.checkpoint_id and run.checkpoint_id != (await self._checkpointer.heads(run.thread_id)).root:
            config["configurable"]["checkpoint_id"] = run.checkpoint_id
        snapshot = await graph.aget_state(config)
        values = snapshot.values
        if self._graphs[run.graph_id].has_title:
            values = transcript.with_title(values, await self._database.read(threads.title_of, run.thread_id))
        if snapshot.interrupts and isinstance(values, dict):
            return values | {"__interrupt__": snapshot.interrupts}
        return values

    def _titled(self, thread: Thread, values: Any) -> Any:
        return transcript.with_title(
            values, thread.title if self._graphs[self._graph_id(thread)].has_title else None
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
