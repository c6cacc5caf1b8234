"""What one user may use of the server. Every limit follows a run's actor."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from sika.config.live import LiveConfig
from sika.config.settings import LimitSettings
from sika.errors import ForbiddenError, LimitError
from sika.storage import runs
from sika.storage.records import RunStatus
from sika.storage.sql import lock_name


class BudgetSpentError(LimitError):
    """`limits.daily_tokens` is reached."""

    code = "budget_spent"


class OverBudgetError(LimitError):
    """A budget that an admin has set is reached."""

    code = "over_budget"


def lock_limits(db: Connection, actor_id: str) -> None:
    """Keeps other transactions from using the same share of a limit. It comes before a thread's lock."""
    lock_name(db, f"limits of {actor_id}")


def require_room(db: Connection, actor_id: str, status: RunStatus, limits: LimitSettings) -> None:
    """Raises unless the user may have one more run that is running, or one more that is pending."""
    kind, limit = (
        ("active", limits.active_runs) if status is RunStatus.RUNNING else ("queued", limits.queued_runs)
    )
    if (load := runs.load_of(db, actor_id, status)) is None:
        raise ForbiddenError("This account is disabled.").coded("account_disabled")
    if load >= limit:
        raise LimitError(
            f"You have {limit} {kind} runs, which is the limit (limits.{kind}_runs). Wait, or cancel one."
        ).coded("too_many_runs", limit=limit)


class OpenStreams:
    """Counts each user's responses that stay open: streams, waits and joins."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._open: Counter[str] = Counter()

    @contextmanager
    def one_more(self, user_id: str) -> Iterator[None]:
        if self._open[user_id] >= (limit := self._config.settings.limits.open_streams):
            raise LimitError(
                f"You have {limit} streams open, which is the limit (limits.open_streams). Close one."
            ).coded("too_many_streams")
        self._open[user_id] += 1
        try:
            yield
        finally:
            self._open[user_id] -= 1
