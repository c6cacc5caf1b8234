"""Readers of the runs' logs. Each is a cursor, and is told of any gap."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessageChunk, message_chunk_to_message
from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.config.settings import MAX_ATTEMPTS
from sika.errors import DiskFullError, InvalidInputError, NotFoundError, UnavailableError
from sika.runtime import wire
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.runs.request import RunRequest, StreamMode
from sika.runtime.streaming.events import PIECE_BYTES, Event
from sika.runtime.streaming.log import RunLog, StreamBridge, id_before, position_of
from sika.runtime.streaming.recorder import STEP, event_name
from sika.runtime.threads.state import ThreadStates
from sika.storage import runs, threads, users
from sika.storage.database import Database
from sika.storage.records import Run, Thread

_ALWAYS_SENT = {"metadata", "command", "error", "end"}
_FROM_THE_START = (None, "", "-", "-1", "0")
_POLL_SECONDS = 0.2
# A silent stream is woken for whatever concerns it. This is for what the `sika` command does meanwhile.
_RECHECK_SECONDS = 60

ThreadStreamMode = Literal["run_modes", "lifecycle", "state_update"]


class RunSuspendedError(UnavailableError):
    """The run is unfinished and goes on later. Its readers must see a broken connection, not an end."""


@dataclass(frozen=True)
class RunFollower:
    """Reads a run from outside: its events as they come, or its result."""

    _database: Database
    _states: ThreadStates
    _dispatcher: Dispatcher
    _bridge: StreamBridge

    def require_up(self) -> None:
        self._bridge.require_up()

    async def latest_event_id(self, run: Run) -> str | None:
        return str(log.last_id) if (log := await self._bridge.find(run)) else None

    def events(
        self, run: Run, modes: Collection[StreamMode] = (), last_event_id: str | None = None
    ) -> AsyncIterator[list[Event]]:
        """Yields the events after `last_event_id` in batches, each once, through to `end`."""
        request = RunRequest.of(run)
        if missing := set(modes) - request.recorded_modes:
            raise InvalidInputError(
                "stream_mode", f"the run was not created with {', '.join(sorted(missing))}"
            )
        modes, log = modes or request.stream_mode, self._bridge.get(run.run_id)
        events = self._events(run, log, _ALWAYS_SENT | {event_name(mode) for mode in modes}, last_event_id)
        if "messages" not in modes:
            return events

        async def earlier() -> list[Event]:
            found = log or await self._bridge.find(run)
            return found.through(parse_event_id(last_event_id)) if found else []

        return _with_whole_messages(events, earlier, keep_chunks="messages-tuple" in modes)

    def all_events(self, run: Run) -> AsyncIterator[list[Event]]:
        names = {*_ALWAYS_SENT, STEP, "updates", *map(event_name, RunRequest.of(run).recorded_modes)}
        return self._events(run, self._bridge.get(run.run_id), names, "-1")

    async def has_events(self, run: Run) -> bool:
        return run.status.is_active or await self._bridge.find(run) is not None

    async def ended(self, run: Run) -> Run:
        """Waits for a run to end, and returns it as it is stored."""
        while run.status.is_active:
            log = await self._bridge.find(run)
            while log and not log.closed:
                await log.changed()
            run = await self._database.read(runs.get, run.owner_id, run.thread_id, run.run_id)
            if run.status.is_active:
                if self._dispatcher.is_draining:
                    raise RunSuspendedError("The server is shutting down. The run goes on when it is back.")
                if run.run_id in self._dispatcher.waiting_for_space:
                    raise DiskFullError("the run was cut short. It goes on by itself once there is space")
                await asyncio.sleep(_POLL_SECONDS)
        return run

    async def result(self, run: Run) -> Any:
        """Waits for the final values, or the failure in the form that the SDKs raise."""
        try:
            run = await self.ended(run)
        except (NotFoundError, DiskFullError) as error:
            return {"__error__": wire.failure(error)}
        return {"__error__": run.error} if run.error else await self._states.values_after(run)

    async def _events(
        self, run: Run, log: RunLog | None, names: set[str], last_event_id: str | None
    ) -> AsyncIterator[list[Event]]:
        # Whoever has missed something, or comes after the end, needs the state however it is streamed.
        owes_state = not run.status.is_active and last_event_id is None
        cursor, log = parse_event_id(last_event_id), log or await self._log_once_open(run)
        told_gap = False
        while log:
            if reason := _missed(run, log, cursor):
                yield [Event.of("gap", {"reason": reason})]
                # A reader from before a restart gets the new attempt whole. Any other might see text twice.
                restarted = id_before(run, 1) <= cursor < log.start == log.dropped_through
                if log.closed and not restarted:
                    told_gap = True
                    break
                cursor, owes_state = log.start if restarted else log.last_id, True
                yield [Event.of("values", await self._states.values_after(run), cursor)]
            elif events := log.after(cursor):
                cursor, wanted = events[-1].event_id, [event for event in events if event.mode in names]
                if events[-1].mode == "end":
                    if owes_state and "values" not in names:
                        closing = sum(event.mode in ("error", "end") for event in events)
                        wanted.insert(-closing, Event.of("values", await self._final_values(run)))
                    yield wanted
                    return
                if wanted:
                    yield wanted
            elif log.closed:
                break
            else:
                await log.changed()
        yield await self._ending(run, told_gap=told_gap)

    async def _log_once_open(self, run: Run) -> RunLog | None:
        """Waits for a run's log. A run is in the database a moment before it is dispatched."""
        log = None
        with suppress(NotFoundError):
            while not (log := await self._bridge.find(run)):
                if self._dispatcher.is_draining or not run.status.is_active:
                    break
                await asyncio.sleep(_POLL_SECONDS)
                run = await self._database.read(runs.get, run.owner_id, run.thread_id, run.run_id)
        return log

    async def _ending(self, run: Run, *, told_gap: bool) -> list[Event]:
        """Makes the end of a stream from the database, for when the log does not hold it."""
        try:
            run = await self.ended(run)
        except (NotFoundError, DiskFullError) as error:
            return [
                Event.of("error", wire.failure(error)),
                Event.of("end", {"run_id": run.run_id, "status": "error"}),
            ]
        return [
            *([Event.of("gap", {"reason": "expired"})] if run.attempt and not told_gap else []),
            Event.of("values", await self._states.values_after(run)),
            *(Event.of(name, data) for name, data in lifecycle.closing_events(run)),
        ]

    async def _final_values(self, run: Run) -> Any:
        return await self._states.values_after(await self.ended(run))


def parse_event_id(last_event_id: str | None) -> int:
    """Reads a `Last-Event-ID`. 0 is before every event, and -1 is an id that was never ours."""
    if last_event_id is None or last_event_id in _FROM_THE_START:
        return 0
    return (
        int(last_event_id)
        if last_event_id.isascii() and last_event_id.isdigit() and len(last_event_id) < 20
        else -1
    )


def _missed(run: Run, log: RunLog, cursor: int) -> str | None:
    """Why the events right after `cursor` cannot be sent, if they cannot."""
    if not log.start:
        return None
    if log.is_copy and not log.closed and log.last_id < cursor < id_before(run, MAX_ATTEMPTS + 1):
        return None  # The reader comes from a node that was ahead of this copy.
    if cursor and not id_before(run, 1) <= cursor <= log.last_id:
        return "unknown_id"
    return "expired" if (cursor or log.start) < log.dropped_through else None


@dataclass(frozen=True)
class ThreadFollower:
    """Follows a thread from one run to the next, for the streams that stay open across runs."""

    _database: Database
    _states: ThreadStates
    _follower: RunFollower
    _dispatcher: Dispatcher
    _bridge: StreamBridge

    async def runs(
        self, reader: Principal, owner_id: str, thread_id: str, position: int, *, is_owed: bool = False
    ) -> AsyncIterator[Run | None]:
        """Yields each run from `position` on whose events can be had, and None when there is no more for now.

        The thread need not exist yet. This ends when it is deleted, or the reader is disabled. With `is_owed`
        the reader has begun the run at `position`, and gets it even if only its end can be told.
        """
        has_existed, owed = False, position if is_owed else None

        def next_run(db: Connection) -> Run | None:
            nonlocal has_existed
            threads.require_not_anothers(db, owner_id, thread_id)
            exists = threads.find(db, owner_id, thread_id) is not None
            if (has_existed and not exists) or users.get(db, reader.user_id).is_disabled:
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
                        # Not `wait_for`, which on Python 3.11 swallows a cancel that comes with the change.
                        async with asyncio.timeout(_RECHECK_SECONDS):
                            await changed.wait()
            raise RunSuspendedError("The server is shutting down.")

    async def events(
        self,
        reader: Principal,
        thread: Thread,
        modes: Collection[ThreadStreamMode],
        last_event_id: str | None,
    ) -> AsyncIterator[list[Event]]:
        """Gives the events of one run after another, by default from the run in progress or else the next."""
        thread_id, cursor = thread.thread_id, max(0, parse_event_id(last_event_id))
        position = position_of(cursor)
        if last_event_id is None:
            latest = await self._database.read(runs.latest, thread_id)
            position = 0 if latest is None else latest.position + (not latest.status.is_active)
        head = await self._states.head(thread_id)

        async def batches() -> AsyncIterator[list[Event]]:
            nonlocal head
            async for run in self.runs(reader, thread.owner_id, thread_id, position):
                if run and not (run.position == position and await self._has_seen_all(run, cursor)):
                    rejoined = str(cursor) if run.position == position else "-1"
                    async for batch in self._follower.events(run, (), rejoined):
                        yield [_as_thread_event(event) for event in batch if _is_in(event, modes)]
                if "state_update" in modes and head != (head := await self._states.head(thread_id)):
                    current = await self._database.read(threads.get, thread.owner_id, thread_id)
                    yield [Event.of("state_update", await self._states.get(reader, current, {}))]

        return batches()

    async def _has_seen_all(self, run: Run, cursor: int) -> bool:
        return not run.status.is_active and await self._follower.latest_event_id(run) == str(cursor)


def _is_in(event: Event, modes: Collection[ThreadStreamMode]) -> bool:
    return "run_modes" in modes or ("lifecycle" in modes and event.mode in ("metadata", "end"))


def _as_thread_event(event: Event) -> Event:
    """Renames a run's `end`, which clients would take for the end of the whole stream."""
    if event.mode != "end":
        return event
    return Event.of("metadata", {"run_id": event.data["run_id"], "status": "run_done"}, event.event_id)


async def _with_whole_messages(
    batches: AsyncIterator[list[Event]],
    earlier: Callable[[], Awaitable[Sequence[Event]]],
    *,
    keep_chunks: bool,
) -> AsyncIterator[list[Event]]:
    """Makes the `messages` mode, in which each event repeats its message so far. The log holds only pieces.

    `earlier` gives the events that a reader who rejoins has had.
    """
    so_far: dict[str, AIMessageChunk] = {}

    def shown(event: Event) -> Iterator[Event]:
        (message, metadata), namespace = event.data, event.namespace
        if message["id"] not in so_far:
            yield Event.of("messages/metadata", {message["id"]: {"metadata": metadata}}, 0, namespace)
        if message["type"] != "AIMessageChunk":
            yield Event.of("messages/complete", [message], event.event_id, namespace)
            return
        chunk = AIMessageChunk(**message)
        whole = so_far[message["id"]] = so_far[message["id"]] + chunk if message["id"] in so_far else chunk
        yield Event.of("messages/partial", [message_chunk_to_message(whole)], event.event_id, namespace)

    for event in await earlier():
        if event.mode == "messages":
            list(shown(event))
    async for batch in batches:
        made: list[Event] = []
        length = 0
        for event in batch:
            new = [*[event] * keep_chunks, *shown(event)] if event.mode == "messages" else [event]
            made += new
            if (length := length + sum(each.length for each in new)) >= PIECE_BYTES:
                yield made
                made, length = [], 0
        yield made
