"""Threads that short blocking calls are handed to.

A turn makes a dozen such calls. A thread and a busy event loop take the GIL from each other at every system
call, which costs more than the calls do. So while more calls wait, a lane keeps its results back: the loop
runs out of work, the lane has the interpreter to itself, and then the loop has.

Ends asyncio tasks.

Work that is done again and again, for as long as the server runs.
"""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sika.errors import UnavailableError

T = TypeVar("T")

# The longest that a result waits for the calls behind it.
HOLD_SECONDS = 0.02


class _Results:
    """Those of one event loop's calls. Only `run` is called from a thread."""

    def __init__(self) -> None:
        self._ready: deque[tuple[asyncio.Future[Any], Callable[[Any], None], Any]] = deque()
        self._expected = 0
        self._timer: asyncio.TimerHandle | None = None

    def expect_one(self) -> None:
        self._expected += 1
        self._timer = self._timer or self._start_timer()

    def run(self, future: asyncio.Future[T], function: Callable[[], T]) -> None:
        try:
            self._ready.append((future, future.set_result, function()))
        except Exception as error:
            self._ready.append((future, future.set_exception, error))

    def hand_out(self) -> None:
        while self._ready:
            future, settle, value = self._ready.popleft()
            self._expected -= 1
            if not future.cancelled():
                settle(value)
        if self._timer:
            self._timer.cancel()
        self._timer = self._start_timer() if self._expected else None

    def _start_timer(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(HOLD_SECONDS, self.hand_out)


class BatchingExecutor:
    """With one thread, calls run in the order in which they were made, even if the caller is cancelled."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any], _Results] | None] = (
            SimpleQueue()
        )
        self._results: WeakKeyDictionary[asyncio.AbstractEventLoop, _Results] = WeakKeyDictionary()
        self._threads = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        results = self._results.get(loop) or self._results.setdefault(loop, _Results())
        results.expect_one()
        self._jobs.put((function, future, results))
        return future

    def close(self) -> None:
        """Blocks until the calls already made are done."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        for function, future, results in iter(self._jobs.get, None):
            results.run(future, function)
            if self._jobs.empty():
                future.get_loop().call_soon_threadsafe(results.hand_out)


def run_on_loop(loop: asyncio.AbstractEventLoop, call: Coroutine[Any, Any, T]) -> T:
    """The other way round: lets a thread make an async call."""
    if asyncio._get_running_loop() is loop:
        call.close()
        raise RuntimeError(
            "A blocking call was made in an async function. Await its twin, such as `aput` for `put`."
        )
    return asyncio.run_coroutine_threadsafe(call, loop).result()


RECANCEL_SECONDS = 0.5


async def cancel_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """Insists, since network clients can swallow a cancellation, as Python 3.11's `wait_for` does."""
    while tasks := [task for task in tasks if not task.done()]:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=RECANCEL_SECONDS)


logger = logging.getLogger(__name__)

PeriodicTask = Callable[[], Awaitable[object]]
# A block that one node is in at a time. It raises UnavailableError if the node loses its turn.
AdvisoryLock = Callable[[str], AbstractAsyncContextManager[None]]


@asynccontextmanager
async def every(
    seconds: Callable[[], float],
    chores: Sequence[PeriodicTask],
    within: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            with suppress(UnavailableError):
                async with within():
                    while True:
                        await asyncio.sleep(seconds())
                        await _do(chores)
            await asyncio.sleep(seconds())

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        await cancel_all([repeating])


async def _do(chores: Sequence[PeriodicTask]) -> None:
    for chore in chores:
        try:
            await chore()
        except UnavailableError as error:
            logger.debug("A chore has to wait: %s", error)
        except Exception:
            logger.exception("A chore failed, and will be tried again.")
