"""Tells a user's open pages that one of their threads has changed, on any node. It never polls a database."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.streaming.events import Event
from sika.runtime.streaming.log import StreamBridge

# A page reads again at each event, so a burst of changes gets one.
_PAUSE_SECONDS = 0.5
# A stream then ends, so that a guest is authenticated again.
_LIFETIME_SECONDS = 300


@dataclass(frozen=True)
class ChangeFeed:
    _dispatcher: Dispatcher
    _bridge: StreamBridge

    def announce(self, owner_id: str) -> None:
        self._bridge.thread_changed(_topic(owner_id))

    async def events(self, owner_id: str) -> AsyncIterator[list[Event]]:
        """Yields an event at once, since its reader may have missed some, and then one after each change."""
        changed, end = None, time.monotonic() + _LIFETIME_SECONDS
        while not self._dispatcher.is_draining and time.monotonic() < end:
            if changed is None or changed.is_set():
                changed = self._bridge.next_change(_topic(owner_id))
                yield [Event.of("changed", {})]
                await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(end - time.monotonic()):
                    await changed.wait()


def _topic(owner_id: str) -> str:
    """Names all of a user's threads to the bridge. No thread's id has a space."""
    return f"of {owner_id}"
