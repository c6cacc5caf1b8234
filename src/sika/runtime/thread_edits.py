"""What is done to a thread's whole history: copying it, pruning it, and letting it expire."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.pregel._checkpoint import achannels_from_checkpoint
from sqlalchemy import Connection

from sika.errors import SikaError
from sika.runtime.graphs import GraphRegistry
from sika.runtime.removal import ThreadRemover
from sika.runtime.states import ThreadStates
from sika.storage import messages, runs, threads, users
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import Json, Thread, User, Visibility
from sika.workspace.workspaces import Workspaces

_COPIED = ("status", "graph_id", "paused", "interrupts", "title", "title_source")


class ThreadEditor:
    def __init__(
        self,
        database: Database,
        checkpointer: Checkpointer,
        graphs: GraphRegistry,
        states: ThreadStates,
        remover: ThreadRemover,
        workspaces: Workspaces,
    ) -> None:
        self._database = database
        self._checkpointer = checkpointer
        self._graphs = graphs
        self._states = states
        self._remover = remover
        self._workspaces = workspaces

    async def copy(self, user: User, thread_id: str, owner_id: str, metadata: Json) -> Thread:
        """With its checkpoints and files, but not its runs."""
        async with self._states.idle(user, thread_id) as source:
            # Temporary until it is whole, so that a sweep takes away what a crash leaves.
            copy = await self._database.write(
                threads.create, owner_id, None, source.metadata | metadata, visibility=Visibility.TEMPORARY
            )
            await self._checkpointer.acopy_thread(thread_id, copy.thread_id)
            await asyncio.to_thread(
                self._workspaces.copy, (source.owner_id, thread_id), (owner_id, copy.thread_id)
            )

            def publish(db: Connection) -> Thread:
                messages.copy(db, thread_id, copy)
                same = {name: getattr(source, name) for name in _COPIED}
                return threads.update(db, copy, visibility=Visibility.LISTED, **same)

            return await self._database.write(publish)

    async def keep_latest(self, user: User, thread_id: str) -> None:
        """Remove every checkpoint but the newest. The state stays as it is, and so does a pause."""
        async with self._states.idle(user, thread_id) as thread:
            head = await self._checkpointer.aget_tuple(self._graphs.config_for(user, thread_id))
            if head is None or head.parent_config is None:
                return
            # A delta channel's value is spread over the checkpoints that are about to go.
            deltas = await self._delta_channels(user, thread)
            channels, _ = await achannels_from_checkpoint(
                deltas, head.checkpoint, saver=self._checkpointer, config=head.config
            )
            for name, channel in channels.items():
                if channel.is_available() and name in head.checkpoint["channel_versions"]:
                    head.checkpoint["channel_values"][name] = _DeltaSnapshot(channel.get())
            await self._checkpointer.keep_only(head)
            await self._database.write(runs.forget_checkpoints, thread_id)

    async def _delta_channels(self, user: User, thread: Thread) -> dict[str, DeltaChannel[Any]]:
        """Those of every graph that the thread ran. A copy has no runs, so the default graph counts too."""
        earlier = await self._database.read(runs.graph_ids, thread.thread_id)
        channels: dict[str, Any] = {}
        for graph_id in dict.fromkeys([thread.graph_id, *earlier, self._graphs.default_id]):
            async with self._states.graph_of(user, replace(thread, graph_id=graph_id)) as graph:
                channels = graph.channels | channels
        return {name: spec for name, spec in channels.items() if isinstance(spec, DeltaChannel)}

    async def expire(self) -> None:
        for thread in await self._database.read(threads.expired):
            # One that has a run by now is left for the next sweep.
            with suppress(SikaError):
                owner = await self._database.read(users.get, thread.owner_id)
                if thread.ttl and thread.ttl["strategy"] == "keep_latest":
                    await self.keep_latest(owner, thread.thread_id)
                    await self._database.write(threads.never_expire, thread.thread_id)
                else:
                    await self._remover.delete(owner, thread.thread_id)
