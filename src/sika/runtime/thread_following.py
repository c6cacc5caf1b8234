"""Follows a thread from one run to the next, for the streams that stay open across runs."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Literal

from sqlalchemy import Connection

from sika.errors import NotFoundError
from sika.runtime.bridge import Event, StreamBridge, position_of
from sika.runtime.dispatch import Dispatcher
from sika.runtime.following import RunFollower, RunSetAsideError, parse_event_id
from sika.runtime.graph_user import own_id
from sika.runtime.states import ThreadStates
from sika.storage import runs, threads, users
from sika.storage.database import Database
from sika.storage.records import Run, User

ThreadStreamMode = Literal["run_modes", "lifecycle", "state_update"]

# How soon a silent stream notices that its thread is gone, or that its user is disabled.
_RECHECK_SECONDS = 1


class ThreadFollower:
    def __init__(
        self,
        database: Database,
        states: ThreadStates,
        follower: RunFollower,
        dispatcher: Dispatcher,
        bridge: StreamBridge,
    ) -> None:
        self._database = database
        self._states = states
        self._follower = follower
        self._dispatcher = dispatcher
        self._bridge = bridge

    async def runs(
        self, user: User, thread_id: str, position: int, *, is_owed: bool = False
    ) -> AsyncIterator[Run | None]:
        """Each run from `position` on whose events can be had, and None whenever there is no more for now.

        The thread need not exist yet. This ends when it is deleted. With `is_owed` the reader has begun the
        run at `position`, and gets it even if only its end can be told.
        """
        has_existed, owed = False, position if is_owed else None

        def next_run(db: Connection) -> Run | None:
            nonlocal has_existed
            threads.require_not_anothers(db, user.user_id, thread_id)
            exists = threads.find(db, user.user_id, thread_id) is not None
            if (has_existed and not exists) or users.get(db, own_id(user)).is_disabled:
                raise NotFoundError("Thread", thread_id)
            has_existed = exists
            return runs.first_from(db, thread_id, position) if exists else None

        with suppress(NotFoundError):
            while not self._dispatcher.is_draining:
                changed = self._bridge.next_change(thread_id)
                if run := await self._database.read(next_run):
                    position = run.position + 1
                    if run.position == owed or await self._follower.has_events(run):
                        yield run
                else:
                    yield None
                    with suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), _RECHECK_SECONDS)
            raise RunSetAsideError("The server is shutting down.")

    async def events(
        self, user: User, thread_id: str, modes: Collection[ThreadStreamMode], last_event_id: str | None
    ) -> AsyncIterator[list[Event]]:
        """With no `last_event_id` it begins with the run in progress, or else with the next."""
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        cursor = max(0, parse_event_id(last_event_id))
        position = position_of(cursor)
        if last_event_id is None:
            latest = await self._database.read(runs.latest, thread_id)
            position = 0 if latest is None else latest.position + (not latest.status.is_active)
        head = await self._states.head(thread_id)

        async def batches() -> AsyncIterator[list[Event]]:
            nonlocal head
            async for run in self.runs(user, thread.thread_id, position):
                if run and not (run.position == position and await self._has_seen_all(run, cursor)):
                    rejoined = str(cursor) if run.position == position else "-1"
                    async for batch in self._follower.events(run, (), rejoined):
                        yield [_as_thread_event(event) for event in batch if _is_in(event, modes)]
                if "state_update" in modes and head != (head := await self._states.head(thread_id)):
                    yield [Event.of("state_update", await self._states.get(user, thread_id, {}))]

        return batches()

    async def _has_seen_all(self, run: Run, cursor: int) -> bool:
        return not run.status.is_active and await self._follower.latest_event_id(run) == str(cursor)


def _is_in(event: Event, modes: Collection[ThreadStreamMode]) -> bool:
    return "run_modes" in modes or ("lifecycle" in modes and event.mode in ("metadata", "end"))


def _as_thread_event(event: Event) -> Event:
    """Clients take `end` for the end of the stream."""
    if event.mode != "end":
        return event
    return Event.of("metadata", {"run_id": event.data["run_id"], "status": "run_done"}, event.event_id)
