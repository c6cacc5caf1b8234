"""Pages of a thread's messages."""

from dataclasses import dataclass

from sqlalchemy import Connection

from sika.runtime import transcript
from sika.runtime.states import ThreadStates
from sika.storage import messages, runs, threads
from sika.storage.database import Database
from sika.storage.records import MessageRow, Thread, ThreadStatus, User


@dataclass(frozen=True)
class MessagePage:
    rows: list[MessageRow]
    has_more: bool


class MessagePager:
    def __init__(self, database: Database, states: ThreadStates) -> None:
        self._database = database
        self._states = states

    async def page(
        self,
        user: User,
        thread_id: str,
        *,
        run_id: str | None,
        before: int | None,
        after: int | None,
        limit: int,
    ) -> MessagePage:
        """Oldest first. With `after`, the messages that follow it; otherwise the latest."""

        def read(db: Connection) -> tuple[Thread, list[MessageRow], str | None, int]:
            thread = threads.get(db, user.user_id, thread_id)
            active = runs.active(db, thread_id) if thread.status is ThreadStatus.BUSY else []
            indexed = len(messages.fingerprints(db, thread_id)) if active else 0
            rows = messages.page(
                db, user.user_id, thread_id, run_id=run_id, before=before, after=after, limit=limit + 1
            )
            return thread, rows, active[0].run_id if active else None, indexed

        thread, rows, running_id, indexed = await self._database.read(read)
        if running_id and run_id in (None, running_id):
            # A run's messages are indexed when it ends.
            current = transcript.messages_in(await self._states.values(thread))
            skip = max(indexed, after or 0, rows[-1].seq if rows else 0)
            rows += transcript.rows_from(thread, running_id, current[: before and before - 1], skip)
        return MessagePage(rows[-limit:] if after is None else rows[:limit], has_more=len(rows) > limit)
