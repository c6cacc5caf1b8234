"""Helpers for asyncio: blocking calls in OS threads, fair queues, periodic tasks, and ending tasks."""

import asyncio
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sika.errors import UnavailableError

logger = logging.getLogger(__name__)

T = TypeVar("T")
PeriodicTask = Callable[[], Awaitable[object]]
# Takes a name, and gives a block that one node is in at a time. Losing the lock raises UnavailableError.
AdvisoryLock = Callable[[str], AbstractAsyncContextManager[None]]

# The longest that a result waits for the calls behind it.
HOLD_SECONDS = 0.02
# How long a cancelled task has before it is cancelled again.
RECANCEL_SECONDS = 0.5

_contains_exits = ContextVar("sika_contains_exits", default=False)


class BatchingExecutor:
    """Runs short blocking calls in OS threads, and hands their results to the event loop in batches.

    An OS thread and a busy event loop take the GIL from each other at every system call, which costs more
    than the calls do. So while more calls wait, results are held back: the loop runs out of work, and the OS
    thread has the interpreter to itself. With one worker, calls run in order, even if a caller is cancelled.
    """

    def __init__(self, name: str, workers: int = 1) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._results: WeakKeyDictionary[asyncio.AbstractEventLoop, _Results] = WeakKeyDictionary()
        self._workers = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(workers)]
        for worker in self._workers:
            worker.start()

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        results = self._results.get(loop) or self._results.setdefault(loop, _Results())
        results.expect_one()
        self._jobs.put(partial(self._run, function, future, results))
        return future

    def call_blocking(self, function: Callable[[], T]) -> T:
        """Like `call`, for a caller that cannot await."""
        future: Future[T] = Future()
        self._jobs.put(lambda: _outcome(future, function)())
        return future.result()

    def close(self) -> None:
        """Blocks until the calls already made are done, and ends the OS threads."""
        for _ in self._workers:
            self._jobs.put(None)
        for worker in self._workers:
            worker.join()

    def _work(self) -> None:
        for job in iter(self._jobs.get, None):
            job()

    def _run(self, function: Callable[[], T], future: asyncio.Future[T], results: "_Results") -> None:
        results.ready.append((future, _outcome(future, function)))
        if self._jobs.empty():
            future.get_loop().call_soon_threadsafe(results.deliver)


class _Results:
    """The results that one event loop has yet to be given. OS threads only append to `ready`."""

    def __init__(self) -> None:
        self.ready: deque[tuple[asyncio.Future[Any], Callable[[], None]]] = deque()
        self._expected = 0
        self._timer: asyncio.TimerHandle | None = None

    def expect_one(self) -> None:
        self._expected += 1
        self._timer = self._timer or self._start_timer()

    def deliver(self) -> None:
        while self.ready:
            future, settle = self.ready.popleft()
            self._expected -= 1
            if not future.cancelled():
                settle()
        if self._timer:
            self._timer.cancel()
        self._timer = self._start_timer() if self._expected else None

    def _start_timer(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(HOLD_SECONDS, self.deliver)


def _outcome(future: asyncio.Future[T] | Future[T], function: Callable[[], T]) -> Callable[[], None]:
    """Calls `function`, and returns the call that settles `future` with its result or its error."""
    try:
        return partial(future.set_result, function())
    except Exception as error:
        return partial(future.set_exception, error)


class FairSlots:
    """A semaphore that serves users in turn, and not in order of arrival.

    A free slot goes to the waiting user who holds the fewest. The last quarter is kept for users who hold
    none, so that a newcomer need not wait for someone's long job to end.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._held = Counter[str]()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def slot(self, user_id: str) -> AsyncIterator[None]:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(user_id, deque()).append(granted)
        self._grant()
        try:
            await granted
            yield
        finally:
            if not granted.cancelled():
                self._held -= Counter([user_id])
            self._grant()

    def _grant(self) -> None:
        while self._waiting:
            user_id = min(self._waiting, key=self._held.__getitem__)
            kept_back = (self.size + 1) // 4 if self._held[user_id] else 0
            if self.size - self._held.total() <= kept_back:
                return
            queue = self._waiting.pop(user_id)
            if not (granted := queue.popleft()).cancelled():
                self._held[user_id] += 1
                granted.set_result(None)
            if queue:
                self._waiting[user_id] = queue  # now behind the others


class IdleWaiter:
    """Holds background work back while this process is busy, for `patience` seconds in all.

    A process has one interpreter, so work in an OS thread takes its time from requests too.
    """

    BUSY_SHARE, SAMPLE_SECONDS = 0.3, 0.05

    def __init__(self, patience: float) -> None:
        self._patience = patience

    async def wait(self) -> None:
        while self._patience > 0:
            used, began = time.process_time(), time.monotonic()
            await asyncio.sleep(self.SAMPLE_SECONDS)
            passed = time.monotonic() - began
            if time.process_time() - used < passed * self.BUSY_SHARE:
                return
            self._patience -= passed


@asynccontextmanager
async def in_thread(manager: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enters and leaves a context manager that blocks, each in an OS thread."""
    stack = ExitStack()
    try:
        yield await asyncio.to_thread(stack.enter_context, manager)
    finally:
        await asyncio.to_thread(stack.close)


def is_running_on(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether the caller is in `loop`'s own OS thread."""
    with suppress(RuntimeError):
        return asyncio.get_running_loop() is loop
    return False


def run_on_loop(loop: asyncio.AbstractEventLoop, call: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on `loop` from another OS thread, and blocks until it is done."""
    if is_running_on(loop):
        call.close()
        raise RuntimeError(
            "A blocking call was made in an async function. Await its twin, such as `aput` for `put`."
        )
    return asyncio.run_coroutine_threadsafe(call, loop).result()


async def cancel_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancels tasks until they have ended. A network client may swallow the first cancellation."""
    while tasks := [task for task in tasks if not task.done()]:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=RECANCEL_SECONDS)


@asynccontextmanager
async def every(
    seconds: Callable[[], float],
    tasks: Sequence[PeriodicTask],
    lock: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
) -> AsyncIterator[None]:
    """Within the block, runs `tasks` in turn at an interval, for as long as it holds `lock`."""

    async def repeat() -> None:
        while True:
            with suppress(UnavailableError):
                async with lock():
                    while True:
                        await asyncio.sleep(seconds())
                        await _run_each(tasks)
            await asyncio.sleep(seconds())

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        await cancel_all([repeating])


async def _run_each(tasks: Sequence[PeriodicTask]) -> None:
    for task in tasks:
        try:
            await task()
        except UnavailableError as error:
            logger.debug("A periodic task has to wait: %s", error)
        except Exception:
            logger.exception("A periodic task failed, and will be tried again.")


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """Makes `sys.exit()` an ordinary error, within the block and in every task that is started from it.

    asyncio ends the event loop when a task raises SystemExit or KeyboardInterrupt, whoever awaits that task.
    So one node or tool could stop the server, and only a wrapper inside each task can prevent it.
    """
    loop, was_within = asyncio.get_running_loop(), _contains_exits.get()
    if not isinstance(factory := loop.get_task_factory(), _ContainingTaskFactory):
        loop.set_task_factory(_ContainingTaskFactory(factory))
    _contains_exits.set(True)
    try:
        yield
    except (SystemExit, KeyboardInterrupt) as error:
        raise _exit_error(error) from error
    finally:
        _contains_exits.set(was_within)


class _ContainingTaskFactory:
    def __init__(self, inner: Callable[..., Any] | None) -> None:
        self._inner = inner or (lambda loop, call, **options: asyncio.Task(call, loop=loop, **options))

    def __call__(self, loop: asyncio.AbstractEventLoop, call: Any, /, **options: Any) -> Any:
        if not _contains_exits.get():
            return self._inner(loop, call, **options)
        task = self._inner(loop, _without_exit(call), **options)
        task.add_done_callback(lambda _: call.close())  # A task that is cancelled at once never starts it.
        return task


async def _without_exit(call: Awaitable[T]) -> T:
    try:
        return await call
    except (SystemExit, KeyboardInterrupt) as error:
        raise _exit_error(error) from error


def _exit_error(error: BaseException) -> RuntimeError:
    return RuntimeError(f"The code tried to end the server's process, with {error!r}.")
