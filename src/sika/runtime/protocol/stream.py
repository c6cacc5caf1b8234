"""A reader's subscription to a thread's events."""

import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from sika.config.settings import MAX_ATTEMPTS
from sika.runtime.bridge import Event, id_before, position_of
from sika.runtime.following import RunFollower
from sika.runtime.protocol.translation import Told, Translator
from sika.runtime.thread_following import ThreadFollower
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.records import Run, User

_CHANNELS = r"^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$"
# One event of the log may become many, and each needs a number of its own.
_SEQS_PER_EVENT = 1000


class Subscription(BaseModel):
    channels: list[Annotated[str, StringConstraints(pattern=_CHANNELS)]] = Field(min_length=1, max_length=100)
    namespaces: list[list[str]] | None = Field(default=None, max_length=1000)
    depth: int | None = Field(default=None, ge=0)
    since: int | None = Field(default=None, ge=0, lt=2**53)

    def takes(self, told: Told) -> bool:
        channel = told.method.partition(".")[0]
        named = f"custom:{told.data.get('name')}" if channel == "custom" else channel
        return (channel in self.channels or named in self.channels) and any(
            self._is_under(prefix, told) for prefix in self.namespaces or [[]]
        )

    def _is_under(self, prefix: list[str], told: Told) -> bool:
        below = len(told.namespace) - len(prefix)
        return 0 <= below <= (below if self.depth is None else self.depth) and all(
            wanted in (segment, segment.partition(":")[0])
            for wanted, segment in zip(prefix, told.namespace, strict=False)
        )


class ProtocolStreams:
    def __init__(self, database: Database, follower: RunFollower, thread_follower: ThreadFollower) -> None:
        self._database = database
        self._follower = follower
        self._thread_follower = thread_follower

    async def open(
        self, user: User, thread_id: str, subscription: Subscription
    ) -> AsyncIterator[list[Event]]:
        """With no `since` it replays the latest run alone: an earlier one's end would settle a submit."""
        latest = await self._database.read(runs.newest_in_line, thread_id)
        since = subscription.since
        position = position_of(since) if since is not None else latest.position if latest else 0

        async def batches() -> AsyncIterator[list[Event]]:
            async for run in self._thread_follower.runs(user, thread_id, position, is_owed=bool(since)):
                if run:
                    numbering = _Numbering(run, subscription)
                    async for batch in self._follower.all_events(run):
                        yield [told for event in batch for told in numbering.envelopes(event)]

        return batches()


class _Numbering:
    def __init__(self, run: Run, subscription: Subscription) -> None:
        self._subscription = subscription
        self._translator = Translator(run, subscription.channels)
        self._start = self._seq = id_before(run, max(1, run.attempt))
        self._closing = id_before(run, MAX_ATTEMPTS + 1) - _SEQS_PER_EVENT

    def envelopes(self, event: Event) -> Iterator[Event]:
        if event.mode == "metadata":
            self._start = event.event_id - 1
        if event.event_id:
            self._seq = max(self._seq + 1, self._start + (event.event_id - self._start) * _SEQS_PER_EVENT) - 1
        elif event.mode != "gap":
            # It stands in for the run's lost end, so it must come after all that a reader may have had.
            self._seq = max(self._seq, self._closing)
        for told in self._translator.tell(event):
            self._seq += 1
            if self._seq > (self._subscription.since or 0) and self._subscription.takes(told):
                params = {
                    "namespace": told.namespace,
                    "timestamp": time.time_ns() // 10**6,
                    "data": told.data,
                }
                envelope = {
                    "type": "event",
                    "event_id": str(self._seq),
                    "seq": self._seq,
                    "method": told.method,
                    "params": params | ({"node": told.node} if told.node else {}),
                }
                yield Event.of(told.method, envelope, self._seq)
