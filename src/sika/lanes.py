"""Threads that short blocking calls are handed to.

A turn makes some twenty such calls. This does a third of the work that `run_in_executor` does for each.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Lane:
    """With one thread, calls run in the order in which they were made, even if the caller is cancelled."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((function, future))
        return future

    def close(self) -> None:
        """Blocks until the calls already made are done."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        for function, future in iter(self._jobs.get, None):
            try:
                outcome: tuple[Callable[[Any], None], Any] = future.set_result, function()
            except Exception as error:
                outcome = future.set_exception, error
            future.get_loop().call_soon_threadsafe(_settle, future, *outcome)


def _settle(future: asyncio.Future[Any], settle: Callable[[Any], None], value: Any) -> None:
    if not future.cancelled():
        settle(value)


def wait_on(loop: asyncio.AbstractEventLoop, call: Coroutine[Any, Any, T]) -> T:
    """The other way round: lets a thread make an async call."""
    if asyncio._get_running_loop() is loop:
        call.close()
        raise RuntimeError(
            "A blocking call was made in an async function. Await its twin, such as `aput` for `put`."
        )
    return asyncio.run_coroutine_threadsafe(call, loop).result()
