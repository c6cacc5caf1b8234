"""What is done to a whole thread, with its checkpoints and files: copying, pruning, expiry and deletion."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import chain
from subprocess import CalledProcessError
from typing import Any

from langgraph.channels.delta import DeltaChannel
from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.compat.langgraph import inline_deltas
from sika.concurrency import in_thread
from sika.config.live import LiveConfig
from sika.errors import ConflictError, DiskFullError, NotFoundError, SikaError, UnavailableError
from sika.runtime.graphs import GraphRegistry
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.threads.state import ThreadStates
from sika.storage import branches, messages, runs, store, threads, tool_calls
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import Json, Thread, Visibility, now
from sika.workspace.quota import DiskQuota
from sika.workspace.workspaces import Workspaces

logger = logging.getLogger(__name__)

_COPIED = ("status", "graph_id", "paused", "interrupts", "title", "title_source", "indexed_checkpoint_id")
# So that a backlog does not hold up the other periodic tasks, such as recovering runs.
_THREADS_PER_SWEEP = 200


@dataclass
class ThreadMaintenance:
    _config: LiveConfig
    _database: Database
    _checkpointer: Checkpointer
    _graphs: GraphRegistry
    _states: ThreadStates
    _dispatcher: Dispatcher
    _workspaces: Workspaces
    _quota: DiskQuota
    # A thread that is used again moves behind this one. After a restart, each is looked at once more.
    _last_pruned: Thread | None = None

    async def copy(self, thread: Thread, owner_id: str, metadata: Json) -> Thread:
        """Copies an idle thread for `owner_id`, with its checkpoints and files but not its runs or links."""
        parts = await asyncio.to_thread(self._workspaces.copied_parts, thread.owner_id, thread.thread_id)
        async with self._states.idle(thread) as source, self._quota.room_for(owner_id, parts):
            # Temporary until it is whole, so that a sweep takes away what a crash leaves.
            copy = await self._database.write(
                threads.create, owner_id, None, source.metadata | metadata, visibility=Visibility.TEMPORARY
            )
            try:
                # Held too, or a sweep would take a slow copy for one of those.
                async with self._dispatcher.hold(copy.thread_id):
                    return await self._fill_copy(source, copy)
            except Exception:
                with suppress(UnavailableError):
                    await self._erase(copy)
                raise

    async def _fill_copy(self, source: Thread, copy: Thread) -> Thread:
        """Copies the files first, since their space can be given back if the rest does not fit."""
        await asyncio.to_thread(
            self._workspaces.copy, (source.owner_id, source.thread_id), (copy.owner_id, copy.thread_id)
        )
        await asyncio.to_thread(self._database.backend.require_space_for_copy, source.thread_id)
        await self._checkpointer.acopy_thread(source.thread_id, copy.thread_id)

        def publish(db: Connection) -> Thread:
            messages.copy(db, source.thread_id, copy)
            branches.copy(db, source.thread_id, copy.thread_id)
            same = {name: getattr(source, name) for name in _COPIED}
            return threads.update(db, copy, visibility=Visibility.LISTED, **same)

        return await self._database.write(publish)

    async def prune(self, thread: Thread) -> None:
        """Removes every checkpoint of an idle thread but the newest. Its state stays, and so does a pause."""
        owner = await self._database.read(Principal.load, thread.owner_id)
        async with self._states.idle(thread) as thread:
            head = await self._checkpointer.aget_tuple(self._graphs.config_for(owner, thread.thread_id))
            if head is None or head.parent_config is None:
                return
            await inline_deltas(head, await self._delta_channels(owner, thread), self._checkpointer)
            await self._database.write(branches.forget, thread.thread_id)
            await self._checkpointer.keep_only(head)
            await self._database.write(runs.forget_checkpoints, thread.thread_id)

    async def delete(self, *doomed: Thread) -> None:
        """Hides threads at once and stops their runs, and erases each once its runs have ended."""
        stopping = await self._database.write_deletion(
            lambda db: [lifecycle.mark_deleted(db, each) for each in doomed]
        )
        for run in chain.from_iterable(stopping):
            self._dispatcher.signal(run)
        for thread in doomed:
            await self._erase(thread)

    async def remove_leftovers(self) -> None:
        """Erases deleted and stale temporary threads, spent marks of tool calls, and expired store items."""
        cutoff = now() - timedelta(seconds=self._config.settings.stream_bridge.stream_ttl_seconds)
        for thread in await self._database.read(threads.disposable, cutoff):
            await self._erase(thread)
        await self._database.write(tool_calls.forget_finished)
        await self._database.write(store.sweep)

    async def expire(self) -> None:
        """Deletes or prunes the threads whose own `ttl` has run out."""
        for thread in await self._database.read(threads.expired):
            # One that has a run by now is left for the next sweep.
            with suppress(SikaError):
                if thread.ttl and thread.ttl["strategy"] == "keep_latest":
                    await self.prune(thread)
                    await self._database.write(threads.never_expire, thread.thread_id)
                else:
                    await self.delete(thread)

    async def apply_retention(self) -> None:
        """Deletes old threads, and prunes the history of old threads, as far as `retention` asks for it."""
        settings = self._config.settings.retention
        if settings.thread_days:
            cutoff = now() - timedelta(days=settings.thread_days)
            if old := await self._database.read(threads.deletable, cutoff, _THREADS_PER_SWEEP):
                count = await self._database.write_deletion(threads.mark_old_deleted, old, cutoff)
                logger.info("Deleted %d threads, by retention.thread_days.", count)
        if settings.checkpoint_days:
            await self._prune_older_than(timedelta(days=settings.checkpoint_days))

    async def _prune_older_than(self, age: timedelta) -> None:
        old = await self._database.read(threads.prunable, now() - age, self._last_pruned, _THREADS_PER_SWEEP)
        for thread in old:
            try:
                await self.prune(thread)
            except UnavailableError:
                raise
            except (ConflictError, NotFoundError) as error:
                logger.debug("Thread %s keeps its history: %s", thread.thread_id, error)
            except Exception:
                logger.exception("Thread %s keeps its history, since pruning failed.", thread.thread_id)
            self._last_pruned = thread

    async def _delta_channels(self, owner: Principal, thread: Thread) -> dict[str, DeltaChannel[Any]]:
        """Finds those of every graph that the thread ran. A copy has no runs, so the default graph counts."""
        earlier = await self._database.read(runs.graph_ids, thread.thread_id)
        channels: dict[str, Any] = {}
        for graph_id in dict.fromkeys([thread.graph_id, *earlier, self._graphs.default_id]):
            async with self._states.graph_of(owner, replace(thread, graph_id=graph_id)) as graph:
                channels = graph.channels | channels
        return {name: spec for name, spec in channels.items() if isinstance(spec, DeltaChannel)}

    async def _erase(self, thread: Thread) -> None:
        """Removes files, checkpoints and row, as far as it can. The thread stays hidden meanwhile.

        The files go first, which makes room on a full disk. The row goes last, so a sweep finds the rest.
        """
        thread_id = thread.thread_id
        self._dispatcher.announce_deletion(thread_id)
        async with (
            self._dispatcher.hold(thread_id),
            in_thread(self._workspaces.remover(thread.owner_id, thread_id)) as remove_files,
        ):
            # Someone else may have finished the job, and the id may be in use again.
            if not await self._database.read(threads.is_disposable, thread_id):
                return
            has_files = False
            try:
                await asyncio.to_thread(remove_files)
            except (OSError, CalledProcessError) as error:
                # The next sweep tries again. Others must not wait for it.
                logger.warning("The files of thread %s could not be removed: %s", thread_id, error)
                has_files = True
            with suppress(DiskFullError):
                await self._checkpointer.adelete_thread(thread_id)
                if not has_files:
                    await self._database.write(threads.erase, thread_id)
