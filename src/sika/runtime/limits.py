"""What one user may use of the server."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from sika.config.auth import LimitSettings
from sika.config.live import LiveConfig
from sika.errors import ForbiddenError, LimitError
from sika.storage import daily_usage, runs
from sika.storage.records import Run, RunStatus


class BudgetSpentError(LimitError):
    def __init__(self) -> None:
        super().__init__(
            "You have used today's tokens (limits.daily_tokens). The count starts again at 00:00 UTC."
        )


def require_room_for(db: Connection, run: Run, limits: LimitSettings) -> None:
    kind, limit = (
        ("active", limits.active_runs) if run.status is RunStatus.RUNNING else ("queued", limits.queued_runs)
    )
    if (load := runs.load_of(db, run.owner_id, run.status)) is None:
        raise ForbiddenError("This account is disabled.")
    if load >= limit:
        raise LimitError(
            f"You have {limit} {kind} runs, which is the limit (limits.{kind}_runs). Wait, or cancel one."
        )


def tokens_left(db: Connection, owner_id: str, limits: LimitSettings) -> int | None:
    return limits.daily_tokens and limits.daily_tokens - daily_usage.spent_today(db, owner_id)


def require_tokens(db: Connection, owner_id: str, limits: LimitSettings) -> int | None:
    if (left := tokens_left(db, owner_id, limits)) is not None and left <= 0:
        raise BudgetSpentError
    return left


class OpenStreams:
    """Counts the responses that stay open: streams, waits and joins."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._open: Counter[str] = Counter()

    @contextmanager
    def one_more(self, owner_id: str) -> Iterator[None]:
        if self._open[owner_id] >= (limit := self._config.settings.limits.open_streams):
            raise LimitError(
                f"You have {limit} streams open, which is the limit (limits.open_streams). Close one."
            )
        self._open[owner_id] += 1
        try:
            yield
        finally:
            self._open[owner_id] -= 1
