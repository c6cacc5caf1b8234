"""The StreamBridge of a cluster.

The node that executes a run copies its log to a Redis stream, and a node with a reader copies it from there.
So readers only ever see logs in memory, and a run never waits for Redis.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from uuid import uuid4

import ormsgpack
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.driver_info import DriverInfo
from redis.exceptions import RedisError

from sika.concurrency import cancel_all, every
from sika.config.settings import StreamBridgeSettings
from sika.errors import OutageError, SetupError
from sika.runtime.streaming.events import Event
from sika.runtime.streaming.log import MemoryBridge, RunLog, StreamBridge
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.records import Run

logger = logging.getLogger(__name__)

# Tells every node which streams have grown, which runs have ended unstarted, and which threads changed.
_NEWS = "sika:news"
_GATHER_SECONDS = 0.01
_POLL_SECONDS = 0.5
_PATIENCE_SECONDS = 5
# How long the stream of a run that has gone silent is kept.
_LIVE_SECONDS = 3600


def _key(run_id: str) -> str:
    return f"sika:run:{run_id}"


def _packed(event: Event, base: Event | None) -> list[Any]:
    """Gives a message that `base` has too as its place there, so that Redis holds it only once."""
    if not event.messages:
        return [event.event_id, event.mode, event.outline]
    places = {message: place for place, message in enumerate(base.messages)} if base else {}
    messages = [places.get(message, message) for message in event.messages]
    return [event.event_id, event.mode, event.outline, base.event_id if base else 0, messages]


def _unpacked(
    log: RunLog,
    event_id: int,
    mode: str,
    outline: bytes,
    base_id: int = 0,
    messages: Sequence[bytes | int] = (),
) -> Event | None:
    """None if the copy lacks the event that this one refers to. Its readers are then told of a gap."""
    base = log.newest_with_messages
    if base_id and not (base and base.event_id == base_id):
        return None
    known = base.messages if base else ()
    return Event(
        event_id, mode, outline, [known[each] if isinstance(each, int) else each for each in messages]
    )


class RedisBridge(StreamBridge):
    """Relays the logs of a `MemoryBridge` to and from Redis. Making one blocks."""

    def __init__(self, settings: StreamBridgeSettings, database: Database) -> None:
        self._settings = settings
        self._local = MemoryBridge(settings, self._appended, self._forgotten)
        assert settings.redis_url
        try:
            self._redis = Redis.from_url(
                settings.redis_url.get_secret_value(),
                socket_connect_timeout=_PATIENCE_SECONDS,
                socket_timeout=_PATIENCE_SECONDS,
                driver_info=DriverInfo(),  # or each new connection reads it from disk
                retry=Retry(NoBackoff(), 1),  # for a connection from before a restart
            )
        except ValueError:
            raise SetupError("stream_bridge.redis_url: expected redis://HOST:PORT/NUMBER.") from None
        self._database = database
        self._node = uuid4().hex
        self._is_up = True
        self._is_closed = False
        self._sent: dict[str, int] = {}  # For each log that was written here: the last id that Redis has.
        self._bases: dict[str, Event | None] = {}  # Of those, the last that has messages.
        self._whole: dict[str, int] = {}  # And the id of the last that was sent with all of them.
        self._unsent: dict[str, RunLog] = {}
        self._news: list[tuple[str, str]] = []
        self._has_output = asyncio.Event()
        self._stale: set[str] = set()
        self._has_input = asyncio.Event()
        self._next_copy = asyncio.Event()
        self._overdue: set[str] = set()

    @asynccontextmanager
    async def relaying(self) -> AsyncIterator[None]:
        try:
            await self._redis.ping()
        except RedisError as error:
            raise SetupError(f"Cannot use the Redis server of stream_bridge.redis_url: {error}") from error
        tasks = [
            asyncio.create_task(loop()) for loop in (self._keep_sending, self._keep_copying, self._listen)
        ]
        try:
            async with every(lambda: _POLL_SECONDS, [self._poll]):
                yield
        finally:
            await cancel_all(tasks)
            await self._send()
            await self._redis.aclose()

    def require_up(self) -> None:
        if not self._is_up:
            raise OutageError("Streams are unavailable, because Redis is. Try again shortly.")

    def open(self, run_id: str) -> RunLog:
        (log := self._local.open(run_id)).is_copy = False
        return log

    def get(self, run_id: str) -> RunLog | None:
        return self._local.get(run_id)

    async def find(self, run: Run) -> RunLog | None:
        if (log := self.get(run.run_id)) and not log.is_copy:
            return log
        if self._is_closed or (log and log.closed):
            return log
        log = self._local.open(run.run_id, is_copy=True)
        self._stale.add(run.run_id)
        self._has_input.set()
        await self._next_copy.wait()
        if log.is_copy and not (run.status.is_active or log.closed):
            if not log.start:
                self._local.close(run.run_id)
                return None
            self._overdue.add(run.run_id)
        return log

    def release(self, run_id: str) -> None:
        """Closes a log that has ended. Any other becomes a copy, since its run goes on elsewhere."""
        if (log := self._local.live.get(run_id)) and not (log.has_ended or self._is_closed):
            log.is_copy = True
        else:
            self._local.close(run_id)

    def close(self, run_id: str) -> None:
        self._local.close(run_id)
        self._announce("closed", run_id)

    def close_all(self) -> None:
        self._is_closed = True
        for run_id in [*self._local.live]:
            self._local.close(run_id)

    def forget(self, run_id: str) -> None:
        self._local.forget(run_id)

    async def expire(self) -> None:
        await self._local.expire()

    def next_change(self, thread_id: str) -> asyncio.Event:
        return self._local.next_change(thread_id)

    def thread_changed(self, thread_id: str) -> None:
        self._local.thread_changed(thread_id)
        self._announce("thread", thread_id)

    def wake_all(self) -> None:
        self._local.wake_all()
        self._announce("all", "")

    def _appended(self, log: RunLog) -> None:
        if not log.is_copy:
            self._sent.setdefault(log.run_id, 0)
            self._unsent[log.run_id] = log
            self._has_output.set()

    def _forgotten(self, log: RunLog) -> None:
        """Drops a log's stream too, so that Redis holds no more than the nodes that wrote to it do."""
        if log.run_id not in self._local.live and self._sent.pop(log.run_id, None) is not None:
            self._unsent.pop(log.run_id, None)
            self._bases.pop(log.run_id, None)
            self._whole.pop(log.run_id, None)
            if log.has_ended:
                self._announce("forgotten", log.run_id)

    def _announce(self, kind: str, name: str) -> None:
        self._news.append((kind, name))
        self._has_output.set()

    async def _keep_sending(self) -> None:
        while True:
            await self._has_output.wait()
            await asyncio.sleep(_GATHER_SECONDS if self._is_up else _POLL_SECONDS)
            self._has_output.clear()
            await self._send()

    async def _send(self) -> None:
        logs, news, self._unsent, self._news = self._unsent, self._news, {}, []
        batch, reached, bases = self._redis.pipeline(transaction=False), {}, {}
        for run_id, log in logs.items():
            reached[run_id], bases[run_id] = log.last_id, log.newest_with_messages
            self._add_entries(batch, log)
        if forgotten := [_key(name) for kind, name in news if kind == "forgotten"]:
            batch.unlink(*forgotten)
        batch.publish(_NEWS, ormsgpack.packb([self._node, [*news, *(("grew", run_id) for run_id in logs)]]))
        if await self._execute(batch) is None:
            self._unsent |= {run_id: log for run_id, log in logs.items() if run_id in self._sent}
            self._news += [("all", "")] * bool(news)
            self._whole.clear()  # Redis may lack those events now.
            self._has_output.set()
        else:
            self._sent |= {run_id: last_id for run_id, last_id in reached.items() if run_id in self._sent}
            self._bases |= {run_id: base for run_id, base in bases.items() if run_id in self._sent}

    def _add_entries(self, batch: Pipeline, log: RunLog) -> None:
        """Adds a log's unsent events. Entry ids are event ids, so Redis refuses those of a replaced node."""
        key, sent = _key(log.run_id), self._sent.get(log.run_id, 0)
        # A reader who comes now gets nothing that was dropped, so no event may refer to that.
        base = self._bases.get(log.run_id) if self._whole.get(log.run_id, 0) > log.dropped_through else None
        while events := log.after(sent):
            sent = events[-1].event_id
            entries = []
            for event in events:
                entries.append(_packed(event, base))
                if event.messages and base is None:
                    self._whole[log.run_id] = event.event_id
                base = event if event.messages else base
            packed = ormsgpack.packb([log.start, entries])
            batch.xadd(key, {"events": packed}, id=sent, minid=log.dropped_through + 1, approximate=False)
        batch.pexpire(
            key, round(1000 * (self._settings.stream_ttl_seconds + _LIVE_SECONDS * (not log.has_ended)))
        )

    async def _listen(self) -> None:
        while True:
            with suppress(RedisError):
                async with self._redis.pubsub() as channel:
                    await channel.subscribe(_NEWS)
                    while True:
                        match await channel.get_message(timeout=_PATIENCE_SECONDS):
                            case {"type": "message", "data": data}:
                                self._hear(*ormsgpack.unpackb(data))
                            case {"type": "subscribe"}:
                                # Also after the client has reconnected by itself. News may have been missed,
                                # and Redis may have restarted empty.
                                self._local.wake_all()
                                self._whole.clear()
            await asyncio.sleep(_POLL_SECONDS)

    def _hear(self, node: str, news: list[tuple[str, str]]) -> None:
        for kind, name in news if node != self._node else ():
            if kind == "thread":
                self._local.thread_changed(name)
            elif kind == "all":
                self._local.wake_all()
            elif kind == "closed":
                self._local.close(name)
            elif kind == "grew" and name in self._local.live:
                self._stale.add(name)
                self._has_input.set()

    async def _keep_copying(self) -> None:
        while True:
            await self._has_input.wait()
            self._has_input.clear()
            stale, copied, self._stale, self._next_copy = self._stale, self._next_copy, set(), asyncio.Event()
            await self._copy([log for log in map(self._local.live.get, stale) if log and log.is_copy])
            copied.set()

    async def _copy(self, logs: list[RunLog]) -> None:
        batch = self._redis.pipeline(transaction=False)
        for log in logs:
            batch.xrange(_key(log.run_id), min=log.last_id + 1)
        for log, entries in zip(logs, await self._execute(batch) or (), strict=False):
            for _, fields in entries if isinstance(entries, list) and log.is_copy and not log.closed else ():
                start, events = ormsgpack.unpackb(fields[b"events"])
                log.merge(start, filter(None, (_unpacked(log, *event) for event in events)))
            if log.has_ended and log.is_copy:
                self._local.close(log.run_id)

    async def _poll(self) -> None:
        """Makes up for missed news, and closes the copies of runs whose end never came through Redis."""
        (probe := self._redis.pipeline(transaction=False)).ping()
        await self._execute(probe)
        copies = [log for log in self._local.live.values() if log.is_copy]
        await self._copy(copies)
        for run_id in self._overdue & {log.run_id for log in copies if log.is_copy}:
            self._local.close(run_id)
        watched = {log.run_id for log in copies if not log.closed}
        # The end is stored a moment before it is sent, so it gets until the next poll.
        self._overdue = watched and watched - await self._database.read(runs.active_among, [*watched])

    async def _execute(self, batch: Pipeline) -> list[Any] | None:
        if not len(batch):
            return []
        try:
            results: list[Any] = await batch.execute(raise_on_error=False)
        except RedisError as error:
            if self._is_up:
                logger.warning("Redis is unavailable: %s", error)
            self._is_up = False
            return None
        self._is_up = True
        return results
