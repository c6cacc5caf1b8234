"""Fences what a node of a cluster writes while it holds a thread outside a run.

A hold is an advisory lock, which a node loses when it is silent for too long. If that node was only paused,
it wakes in the middle of its edit. So each transaction that it makes first checks that the hold still stands.
The hold travels in a context variable, since LangGraph makes most of those writes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from sika.errors import OutageError

_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(current_schema || ?, 1))"
_IS_FREE = "SELECT pg_try_advisory_xact_lock_shared(hashtextextended(current_schema || ?, 1))"

_current: ContextVar[tuple["Hold", ...]] = ContextVar("sika_holds", default=())


@dataclass
class Hold:
    """The names of two advisory locks."""

    token: str  # Only this hold ever takes it, so it is free once the hold is lost.
    writing: str  # Each write takes it, and whoever has the thread next waits for it.
    is_over: bool = False

    def require(self, query: Callable[[str, str], Sequence[Any]]) -> None:
        """Raises if the hold is lost. `query` runs SQL with one `?` in the transaction that is to write."""
        query(_LOCK, self.writing)
        if query(_IS_FREE, self.token)[0][0]:
            raise OutageError("The server lost its hold on the thread, and stopped. Try again.")


@contextmanager
def fencing(hold: Hold) -> Iterator[None]:
    """Makes every write within the block depend on the hold."""
    before = _current.set((*current(), hold))
    try:
        yield
    finally:
        hold.is_over = True  # A task that began within the block keeps its context.
        _current.reset(before)


def current() -> list[Hold]:
    return [hold for hold in _current.get() if not hold.is_over]
