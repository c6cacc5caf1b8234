"""Reads and edits the checkpointed state of threads."""

import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.errors import InvalidUpdateError
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot, StateUpdate

from sika.auth.principal import Principal
from sika.compat.langgraph import recast_checkpoint_ns
from sika.config.live import LiveConfig
from sika.errors import ConflictError, InvalidInputError, NotFoundError, SikaError
from sika.runtime import wire
from sika.runtime.graphs import Access, Graph, GraphRegistry, GraphSource
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.runs.request import RunRequest, config_of, without_reserved
from sika.runtime.streaming.log import StreamBridge
from sika.runtime.threads import branches, transcript
from sika.runtime.threads.branches import Departure
from sika.storage import runs, threads
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import LEAD_GRAPH_ID, Json, MessageRow, Run, Thread, ThreadStatus

logger = logging.getLogger(__name__)

_HISTORY_PAGE = 10
_UNREADABLE = "(This result could not be read from the thread's checkpoints.)"


@dataclass(frozen=True)
class ThreadStates:
    """Reads and edits states through the thread's graph, which is told who `principal` is.

    An `address` holds a `checkpoint_id`, a `checkpoint_ns`, both, or neither for the newest state.
    """

    _config: LiveConfig
    _database: Database
    _checkpointer: Checkpointer
    _graphs: GraphRegistry
    _dispatcher: Dispatcher
    _bridge: StreamBridge

    async def get(
        self, principal: Principal, thread: Thread, address: Json, *, subgraphs: bool = False
    ) -> Json:
        config = await self.locate(principal, thread, address)
        async with self.graph_of(principal, thread) as graph:
            reader = _graph_at(graph, address) or graph
            with _reading():
                return self._shown(thread, await reader.aget_state(config, subgraphs=subgraphs))

    async def locate(self, principal: Principal, thread: Thread, address: Json) -> RunnableConfig:
        """Builds the config for an address. Raises if the thread has no such checkpoint."""
        config = self._graphs.config_for(principal, thread.thread_id, **address)
        if address and await self._checkpointer.aget_tuple(config) is None:
            raise NotFoundError("Checkpoint", " ".join(address.values()))
        return config

    async def head(self, thread_id: str) -> str:
        return (await self._checkpointer.heads(thread_id)).root

    async def history(
        self,
        principal: Principal,
        thread: Thread,
        address: Json,
        *,
        before: str | None,
        metadata: Json | None,
        limit: int,
    ) -> AsyncIterator[Json]:
        """Yields states, newest first. Each holds a whole transcript, so they are read a few at a time."""
        config = await self.locate(principal, thread, address)
        while size := min(limit, _HISTORY_PAGE):
            end: RunnableConfig | None = {"configurable": {"checkpoint_id": before}} if before else None
            async with self.graph_of(principal, thread) as graph:
                reader = _graph_at(graph, address) or graph
                snapshots = reader.aget_state_history(config, filter=metadata, before=end, limit=size)
                with _reading():
                    page = [self._shown(thread, snapshot) async for snapshot in snapshots]
            for state in page:
                yield state
            limit, before = (limit - size, page[-1]["checkpoint_id"]) if len(page) == size else (0, None)

    async def update(
        self, principal: Principal, thread: Thread, address: Json, values: Any, as_node: str | None
    ) -> Json:
        """Writes values as a node would, and returns the checkpoint. A title alone renames the thread."""
        source, thread_id = self.source_of(thread), thread.thread_id
        title = values.get(source.title_key) if source.title_key and isinstance(values, dict) else None
        if title and len(values) == 1:
            source.check_update(values, "values")
            config: RunnableConfig = {
                "configurable": {"thread_id": thread_id, "checkpoint_id": await self.head(thread_id) or None}
            }
        else:
            config = await self.apply(principal, thread, address, [[StateUpdate(values, as_node)]])
        if title:
            await self._database.write(threads.patch, thread.owner_id, thread_id, {}, title)
        return wire.checkpoint(config) or {}

    async def apply(
        self, principal: Principal, thread: Thread, address: Json, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        """Writes steps of updates to an idle thread: all of them or, if the graph refuses one, none."""
        graph_id = self._graph_id(thread)
        for values in (update.values for superstep in supersteps for update in superstep):
            if (written := values.update if isinstance(values, Command) else values) is not None:
                self._graphs[graph_id].check_update(written, "values")
        async with self.idle(thread) as thread, self.graph_of(principal, thread, "threads.update") as graph:
            before = await self._checkpointer.current_point(
                thread.thread_id, address.get("checkpoint_id", "")
            )
            config = await self.locate(principal, thread, address)
            left = await self._departure(thread, before.heads.root, address.get("checkpoint_id"))
            if (writer := _graph_at(graph, address)) is None:
                raise InvalidInputError("checkpoint_ns", "a subgraph that a tool calls cannot be updated")
            try:
                config = await writer.abulk_update_state(config, supersteps)
                newest = await graph.aget_state(self._graphs.config_for(principal, thread.thread_id))
            except SikaError:
                raise
            except (Exception, SystemExit) as error:
                # The graph's own reducers and edges have run on the client's values.
                await self._checkpointer.restore(thread.thread_id, before)
                problem = str(error).partition("\nFor troubleshooting")[0]
                is_of_node = isinstance(error, InvalidUpdateError) and "node" in problem.lower()
                raise InvalidInputError("as_node" if is_of_node else "values", problem) from error
            state = replace(lifecycle.StateSummary.of(newest, at_breakpoint=None), left=left)
            await self._database.write(lifecycle.state_updated, thread.thread_id, graph_id, state)
        self._bridge.thread_changed(thread.thread_id)
        return config

    async def switch(self, principal: Principal, thread: Thread, message_id: str) -> None:
        """Makes a branch the newest state of an idle thread, for every client and for the next run."""
        thread_id = thread.thread_id
        async with self.idle(thread) as thread, self.graph_of(principal, thread) as graph:
            if not (branch := await self._database.read(branches.reachable, thread_id, message_id)):
                return
            target = await self.locate(principal, thread, {"checkpoint_id": branch.checkpoint_id})
            head = self._graphs.config_for(principal, thread_id)
            with _reading():
                await graph.aget_state(target)  # A branch that cannot be read must not become the head.
            left = await self._departure(thread, await self.head(thread_id), branch.checkpoint_id)
            await self._checkpointer.return_to(target)
            state = replace(lifecycle.StateSummary.of(await graph.aget_state(head)), left=left)
            await self._database.write(lifecycle.branch_entered, thread_id, branch, state)
        self._bridge.thread_changed(thread_id)

    async def _departure(self, thread: Thread, head: str, target: str | None) -> Departure:
        """Says where a thread stands. That is put on record before a fork, which a crash may cut short."""
        is_fork = target not in (None, head)
        if is_fork and not thread.indexed_checkpoint_id:
            await self._database.write(lambda db: threads.update(db, thread, indexed_checkpoint_id=head))
        return Departure(head, thread.title, is_fork)

    async def values(self, principal: Principal, thread: Thread, at: str | None = None) -> Any:
        """Reads the values, by default the newest. They are empty if that fails, which spares a list."""
        values: Any = {}
        if thread.graph_id in self._graphs.usable:
            try:
                async with self.graph_of(principal, thread) as graph:
                    with _reading():
                        config = self._graphs.config_for(principal, thread.thread_id, checkpoint_id=at)
                        values = (await graph.aget_state(config)).values
            except (InvalidInputError, ConflictError) as error:
                logger.warning("Thread %s is shown without its values: %s", thread.thread_id, error)
        return self.source_of(thread).with_title(values, thread.title)

    async def with_results(self, rows: list[MessageRow]) -> list[MessageRow]:
        """Completes rows of one thread's message index with the long results that it leaves out.

        They are in the newest state, unless a fork is under way or a crash has cut one short.
        """
        if not any(map(transcript.lacks_result, rows)):
            return rows
        owner = await self._database.read(Principal.load, rows[0].owner_id)
        thread = await self._database.read(threads.get, rows[0].owner_id, rows[0].thread_id)
        as_lead = replace(thread, graph_id=LEAD_GRAPH_ID)
        for checkpoint_id in (None, thread.indexed_checkpoint_id):
            values = await self.values(owner, as_lead, checkpoint_id)
            rows = transcript.with_results(rows, transcript.messages_in(values))
            if not any(map(transcript.lacks_result, rows)):
                return rows
        return [replace(row, content={"content": _UNREADABLE} | row.content) for row in rows]

    async def values_after(self, run: Run) -> Any:
        """Reads the values as a run left them, or the newest ones while it is unfinished."""
        claim = await self._database.read(lifecycle.claim_of, run)
        config = self._graphs.config_for(claim.actor, run.thread_id)
        async with self._graph_as_for(run, config, "threads.read") as graph:
            # Only a read of the newest state includes the finished tasks of a paused step.
            snapshot = await graph.aget_state(config)
            if run.checkpoint_id not in (None, "", snapshot.config["configurable"].get("checkpoint_id")):
                config["configurable"]["checkpoint_id"] = run.checkpoint_id
                snapshot = await graph.aget_state(config)
        values = wire.as_output(snapshot.values, graph.output_channels)
        values = self._graphs[run.graph_id].with_title(values, claim.title)
        if snapshot.interrupts:
            return (values if isinstance(values, dict) else {}) | {INTERRUPT: snapshot.interrupts}
        return values

    @asynccontextmanager
    async def idle(self, thread: Thread) -> AsyncIterator[Thread]:
        """Holds an idle thread, so that its checkpoints can be changed from outside a run."""
        require_idle(thread)
        async with self._dispatcher.hold(thread.thread_id):
            require_idle(current := await self._database.read(threads.get, thread.owner_id, thread.thread_id))
            yield current

    @asynccontextmanager
    async def graph_of(
        self, principal: Principal, thread: Thread, access: Access = "threads.read"
    ) -> AsyncIterator[Graph]:
        """Opens a thread's graph. A factory gets the options of the last run, to make the same one."""
        graph_id, config = self._graph_id(thread), self._graphs.config_for(principal, thread.thread_id)
        is_factory = self._graphs.is_factory(graph_id)
        run = await self._database.read(runs.latest, thread.thread_id) if is_factory else None
        async with (
            self._graph_as_for(run, config, access)
            if run and run.graph_id == graph_id
            else self._graphs.open(graph_id, access, config, {})
        ) as graph:
            yield graph

    def source_of(self, thread: Thread) -> GraphSource:
        return self._graphs[self._graph_id(thread)]

    def _graph_as_for(
        self, run: Run, base: RunnableConfig, access: Access
    ) -> AbstractAsyncContextManager[Graph]:
        request = RunRequest.of(run)
        config = config_of(request, run, base, self._config.settings)
        return self._graphs.open(run.graph_id, access, config, without_reserved(request.context))

    def _shown(self, thread: Thread, snapshot: StateSnapshot) -> Json:
        if not snapshot.config["configurable"].get("checkpoint_ns"):
            snapshot = snapshot._replace(
                values=self.source_of(thread).with_title(snapshot.values, thread.title)
            )
        return wire.state(snapshot)

    def _graph_id(self, thread: Thread) -> str:
        named = thread.metadata.get("graph_id")
        known = isinstance(named, str) and named in self._graphs.sources
        return thread.graph_id or (str(named) if known else self._graphs.default_id)


def require_idle(thread: Thread) -> None:
    if thread.status is ThreadStatus.BUSY:
        raise ConflictError(f"Thread '{thread.thread_id}' has a run. Wait for it, or cancel it.").coded(
            "thread_busy"
        )


@contextmanager
def _reading() -> Iterator[None]:
    """Turns a failure into a ConflictError. A read runs the graph's own reducers on what is stored."""
    try:
        yield
    except SikaError:
        raise
    except (Exception, SystemExit) as error:
        raise ConflictError(
            f"The graph cannot read this thread's state: {type(error).__name__}: {error}"
        ) from error


def _graph_at(graph: Graph, address: Json) -> Graph | None:
    """Finds the subgraph at an address. LangGraph does so only for a call that brings no checkpointer.

    One that a tool calls cannot be found. Its parent can still read the fields that they share.
    """
    if not (namespace := address.get("checkpoint_ns")):
        return graph
    found = graph.get_subgraphs(namespace=recast_checkpoint_ns(namespace), recurse=True)
    return next((inner for _, inner in found if isinstance(inner, Pregel)), None)
