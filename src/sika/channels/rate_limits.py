"""Keeps a bot's calls within its platform's rate limits."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice
from typing import TypeVar

from tenacity import RetryCallState

from sika.channels.platform import RateLimits, SlowDownError

T = TypeVar("T")

_LONGEST_BACKOFF_SECONDS = 60


def backoff() -> Iterator[float]:
    """Yields the seconds to wait between tries, without end: doubling up to a minute, with jitter."""
    seconds = 1
    while True:
        yield seconds * random.uniform(0.75, 1)
        seconds = min(seconds * 2, _LONGEST_BACKOFF_SECONDS)


def wait_as_asked(state: RetryCallState) -> float:
    """A wait for tenacity: the back-off, or longer if the platform asked for that."""
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
    return max(asked, next(islice(backoff(), state.attempt_number - 1, None)))


class RateLimiter:
    """Spaces calls out, by keeping for each limit the time at which it allows the next.

    It begins as if a call had just been made, since the bot that this one replaces may have made one.
    """

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._blocked_until: dict[str, float] = {}

    def seconds_until_allowed(self, rate_limits: RateLimits) -> float:
        """Returns the seconds until all of these limits allow a call."""
        ends = (self._blocked_until.get(limit, self._began + gap) for limit, gap in rate_limits.items())
        return max(0, max(ends) - time.monotonic())

    async def call(self, rate_limits: RateLimits, request: Callable[[], Awaitable[T]]) -> T:
        """Makes the request when it is its turn, and again after each wait that the platform asks for."""
        while True:
            if seconds := self.seconds_until_allowed(rate_limits):
                await asyncio.sleep(seconds)
                continue
            self._block(rate_limits)
            try:
                return await request()
            except SlowDownError as error:
                self._block({next(iter(rate_limits)): error.retry_after})
            finally:
                # The platform may have counted it at any moment up to now.
                self._block(rate_limits)

    def _block(self, rate_limits: RateLimits) -> None:
        now = time.monotonic()
        self._blocked_until = {limit: end for limit, end in self._blocked_until.items() if end > now}
        for limit, seconds in rate_limits.items():
            self._blocked_until[limit] = max(self._blocked_until.get(limit, 0), now + seconds)
