"""Removes threads, with their runs, checkpoints and files.

What is done to a thread's whole history: copying it, pruning it, and letting it expire.

Deletes old threads, and the history of old threads, if the config asks for it.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from subprocess import CalledProcessError
from typing import Any

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.pregel._checkpoint import achannels_from_checkpoint
from sqlalchemy import Connection

from sika.config.live import LiveConfig
from sika.errors import ConflictError, NotFoundError, SikaError, UnavailableError
from sika.runtime.graphs import GraphRegistry
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.threads.state import ThreadStates
from sika.storage import messages, runs, store_items, threads, tool_calls, users
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import Json, Thread, User, Visibility, now
from sika.workspace.workspaces import Workspaces

logger = logging.getLogger(__name__)


class ThreadRemover:
    def __init__(
        self, workspaces: Workspaces, database: Database, checkpointer: Checkpointer, dispatcher: Dispatcher
    ) -> None:
        self._workspaces = workspaces
        self._database = database
        self._checkpointer = checkpointer
        self._dispatcher = dispatcher

    async def delete(self, user: User, thread_id: str) -> None:
        thread, stopping = await self._database.write(lifecycle.mark_deleted, user.user_id, thread_id)
        for run in stopping:
            self._dispatcher.signal(run)
        await self._erase(thread)

    async def delete_all_of(self, user: User) -> None:
        """Their runs have been asked to stop."""
        for thread in await self._database.write(threads.mark_all_deleted, user.user_id):
            await self._erase(thread)

    async def sweep(self, keep_temporary_seconds: float) -> None:
        cutoff = now() - timedelta(seconds=keep_temporary_seconds)
        for thread in await self._database.read(threads.disposable, cutoff):
            try:
                await self._erase(thread)
            except (OSError, CalledProcessError) as error:
                # It stays hidden, and the next sweep tries again. The others must not wait for it.
                logger.warning("The files of thread %s could not be removed: %s", thread.thread_id, error)
        await self._database.write(tool_calls.forget_finished)
        await self._database.write(store_items.sweep)

    async def _erase(self, thread: Thread) -> None:
        """The row goes last, so that a sweep finds what a crash leaves."""
        async with self._dispatcher.hold(thread.thread_id):
            # Someone else may have finished the job, and the id may be in use again.
            if await self._database.read(threads.is_disposable, thread.thread_id):
                await self._checkpointer.adelete_thread(thread.thread_id)
                await asyncio.to_thread(self._workspaces.remove, thread.owner_id, thread.thread_id)
                await self._database.write(threads.erase, thread.thread_id)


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


# So that a backlog does not hold up the other chores, such as recovering runs.
_THREADS_PER_SWEEP = 200


class Retention:
    def __init__(self, config: LiveConfig, database: Database, editor: ThreadEditor) -> None:
        self._config = config
        self._database = database
        self._editor = editor
        # A thread that is used again moves behind this one. After a restart, each is looked at once more.
        self._last_pruned: Thread | None = None

    async def sweep(self) -> None:
        settings = self._config.settings.retention
        if settings.thread_days:
            await self._delete(timedelta(days=settings.thread_days))
        if settings.checkpoint_days:
            await self._prune(timedelta(days=settings.checkpoint_days))

    async def _delete(self, age: timedelta) -> None:
        """The remover's sweep then erases their checkpoints and files."""
        cutoff = now() - age
        if old := await self._database.read(threads.deletable, cutoff, _THREADS_PER_SWEEP):
            count = await self._database.write(threads.mark_deleted, old, cutoff)
            logger.info("Deleted %d threads, by retention.thread_days.", count)

    async def _prune(self, age: timedelta) -> None:
        cutoff = now() - age
        for thread in await self._database.read(
            threads.prunable, cutoff, self._last_pruned, _THREADS_PER_SWEEP
        ):
            try:
                owner = await self._database.read(users.get, thread.owner_id)
                await self._editor.keep_latest(owner, thread.thread_id)
            except UnavailableError:
                raise
            except (ConflictError, NotFoundError) as error:
                logger.debug("Thread %s keeps its history: %s", thread.thread_id, error)
            except Exception:
                logger.exception("Thread %s keeps its history, since pruning failed.", thread.thread_id)
            self._last_pruned = thread
