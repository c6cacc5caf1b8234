"""An ordered log of events for each run. Readers are cursors on it, so a run never waits for one."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Protocol
from weakref import WeakValueDictionary

from sika.config.settings import MAX_ATTEMPTS, StreamBridgeSettings
from sika.runtime.streaming.events import PIECE_BYTES, Event, Namespace
from sika.storage.records import Run

_IDS_PER_ATTEMPT = 10**8
_EVENT_OVERHEAD = 160
_MAX_BATCH = 256
_WINDOW_SECONDS = 0.05
_FLOOD = 10  # events in a window


def id_before(run: Run, attempt: int) -> int:
    """The id before an attempt's first event. Ids rise across a thread's runs, with no counter to store."""
    return (run.position * (MAX_ATTEMPTS + 1) + attempt) * _IDS_PER_ATTEMPT


def position_of(event_id: int) -> int:
    """The place, in its thread, of the run that an event belongs to."""
    return event_id // ((MAX_ATTEMPTS + 1) * _IDS_PER_ATTEMPT)


class RunLog:
    """The events of a run's latest attempt. Those up to `dropped_through` are no longer held."""

    def __init__(
        self, run_id: str, on_resize: Callable[["RunLog", int], None], *, is_copy: bool = False
    ) -> None:
        self.run_id = run_id
        self.is_copy = is_copy  # of a log that another node writes
        self._on_resize = on_resize
        self._events: deque[Event] = deque()
        self._messages: dict[bytes, bytes] = {}  # The one copy of each, which its events share.
        self._uses: Counter[bytes] = Counter()
        self._changed = asyncio.Event()
        self.start = self.dropped_through = self.last_id = 0
        self.size = 0
        self.closed = False
        self.newest_with_messages: Event | None = None
        self._window_end, self._in_window = 0.0, 0

    def begin(self, start: int) -> None:
        self.start = start
        self._skip_to(start)

    @property
    def has_ended(self) -> bool:
        return bool(self._events) and self._events[-1].mode == "end"

    @property
    def is_flooded(self) -> bool:
        return self._in_window >= _FLOOD

    def merge(self, start: int, events: Iterable[Event]) -> None:
        """Adds another node's events of the attempt that began at `start`. Some may repeat or be missing."""
        if start > self.start:
            self.begin(start)
        for event in events:
            if event.event_id > self.last_id + 1:
                self._skip_to(event.event_id - 1)
            if event.event_id > self.last_id:
                self.add(event)

    def append(self, mode: str, data: Any, namespace: Namespace = (), messages: Sequence[bytes] = ()) -> None:
        self.add(Event.of(mode, data, self.last_id + 1, namespace, messages))

    def add(self, event: Event) -> None:
        growth = event.size
        if messages := event.messages:
            growth += sum(map(len, {*messages}.difference(self._messages)))
            event = replace(event, messages=tuple(map(self._messages.setdefault, messages, messages)))
            self._uses.update(event.messages)
            self.newest_with_messages = event
        self._events.append(event)
        self.last_id += 1
        self.size += growth
        self._on_resize(self, growth)
        self._wake_unless_flooded()

    def after(self, event_id: int) -> list[Event]:
        """Gives the next few events. A reader holds them until it has sent them, dropped or not."""
        skip = max(0, event_id - self.dropped_through)
        if (unread := len(self._events) - skip) <= _MAX_BATCH:
            # From the end, or a reader who keeps up would walk the whole log for each event.
            events = [*islice(reversed(self._events), max(0, unread))][::-1]
        else:
            events = [*islice(self._events, skip, skip + _MAX_BATCH)]
        length = 0
        for count, event in enumerate(events, start=1):
            # The end stays with the event before it, which may be its error.
            if (length := length + event.length) >= PIECE_BYTES and event.mode != "error":
                return events[:count]
        return events

    def through(self, event_id: int) -> list[Event]:
        return list(islice(self._events, max(0, event_id - self.dropped_through)))

    async def changed(self) -> None:
        await self._changed.wait()

    @property
    def spare_size(self) -> int:
        """The bytes that may be dropped. The newest event stays, so that readers who keep up miss nothing."""
        return self.size - self._events[-1].size if len(self._events) > 1 else 0

    def drop_oldest(self) -> int:
        """Drops one event, and returns the bytes freed."""
        event = self._events.popleft()
        self.dropped_through = event.event_id
        freed = event.size
        self._uses.subtract(event.messages)
        for message in {message for message in event.messages if not self._uses[message]}:
            del self._uses[message], self._messages[message]
            freed += len(message)
        self.size -= freed
        return freed

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _skip_to(self, event_id: int) -> None:
        self._events.clear()
        self._messages.clear()
        self._uses.clear()
        self.newest_with_messages = None
        self.dropped_through = self.last_id = event_id
        freed, self.size = self.size, 0
        self._on_resize(self, -freed)

    def _wake_unless_flooded(self) -> None:
        """Wakes the readers, in a flood only once a window: a socket write costs more than an event."""
        if (moment := time.monotonic()) >= self._window_end:
            self._window_end, self._in_window = moment + _WINDOW_SECONDS, 0
        self._in_window += 1
        if not self.is_flooded:
            self._wake()
        elif self._in_window == _FLOOD:
            asyncio.get_running_loop().call_later(self._window_end - moment, self._wake)

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()


class StreamBridge(Protocol):
    """Carries the logs of runs from their workers to their readers."""

    def open(self, run_id: str) -> RunLog:
        """Gives the log that this process is to write for a run."""

    def get(self, run_id: str) -> RunLog | None:
        """Finds a run's log, if this process holds it."""

    async def find(self, run: Run) -> RunLog | None:
        """Finds a run's log, also if another node writes it."""

    def release(self, run_id: str) -> None:
        """Says that this process has written all that it is going to."""

    def close(self, run_id: str) -> None:
        """Ends a log for all its readers."""

    def forget(self, run_id: str) -> None:
        """Drops a finished log."""

    async def expire(self) -> None:
        """Drops the finished logs that are older than `stream_ttl_seconds`."""

    def next_change(self, thread_id: str) -> asyncio.Event:
        """Gives an event that is set when the thread gains a run, is edited or is deleted."""

    def thread_changed(self, thread_id: str) -> None: ...

    def wake_all(self) -> None:
        """Has every waiting reader look again: after a user was disabled, or news may have been missed."""

    def require_up(self) -> None:
        """Raises if events cannot be had just now."""


class MemoryBridge(StreamBridge):
    """Keeps logs in memory, within one budget of bytes. Finished ones give way first, then the largest."""

    def __init__(
        self,
        settings: StreamBridgeSettings,
        on_append: Callable[[RunLog], None] = lambda _: None,
        on_forget: Callable[[RunLog], None] = lambda _: None,
    ) -> None:
        self._settings = settings
        self._on_append = on_append
        self._on_forget = on_forget
        self.live: dict[str, RunLog] = {}
        self._finished: dict[str, tuple[float, RunLog]] = {}
        self._watched: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self.size = 0

    def open(self, run_id: str, *, is_copy: bool = False) -> RunLog:
        return self.live.setdefault(run_id, RunLog(run_id, self._resized, is_copy=is_copy))

    def get(self, run_id: str) -> RunLog | None:
        finished = self._finished.get(run_id)
        return self.live.get(run_id, finished[1] if finished else None)

    async def find(self, run: Run) -> RunLog | None:
        return self.get(run.run_id)

    def release(self, run_id: str) -> None:
        self.close(run_id)

    def close(self, run_id: str) -> None:
        if (log := self.live.pop(run_id, None)) is None:
            return
        log.close()
        if log.size:
            self.forget(run_id)
            self._finished[run_id] = (time.monotonic(), log)

    def forget(self, run_id: str) -> None:
        if finished := self._finished.pop(run_id, None):
            self.size -= finished[1].size
            self._on_forget(finished[1])

    async def expire(self) -> None:
        oldest_kept = time.monotonic() - self._settings.stream_ttl_seconds
        for run_id in [run_id for run_id, (ended, _) in self._finished.items() if ended < oldest_kept]:
            self.forget(run_id)

    def next_change(self, thread_id: str) -> asyncio.Event:
        return self._watched.setdefault(thread_id, asyncio.Event())

    def thread_changed(self, thread_id: str) -> None:
        if watched := self._watched.pop(thread_id, None):
            watched.set()

    def wake_all(self) -> None:
        for thread_id in [*self._watched]:
            self.thread_changed(thread_id)

    def require_up(self) -> None:
        pass

    def _resized(self, log: RunLog, change: int) -> None:
        if change > 0:
            self._on_append(log)
        self.size += change
        while self.size > self._settings.max_bytes:
            if self._finished:
                self.forget(next(iter(self._finished)))
                continue
            largest = max(self.live.values(), key=lambda live: live.spare_size, default=log)
            if not largest.spare_size:
                return
            self.size -= largest.drop_oldest()
