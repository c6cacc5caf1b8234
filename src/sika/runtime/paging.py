"""Pages of a thread's messages."""

from dataclasses import dataclass

from sqlalchemy import Connection

from sika.runtime.threads import transcript
from sika.runtime.threads.state import ThreadStates
from sika.storage import feedback, messages, runs, threads
from sika.storage.database import Database
from sika.storage.records import Feedback, MessageRow, ThreadStatus, User


@dataclass(frozen=True)
class MessagePage:
    rows: list[MessageRow]
    has_more: bool
    feedback: dict[int, Feedback]  # by `seq`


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
        thread = await self._database.read(threads.get, user.user_id, thread_id)
        # A run's messages are indexed when it ends, so until then they come from the state.
        is_busy = thread.status is ThreadStatus.BUSY
        current = transcript.messages_in(await self._states.values(user, thread)) if is_busy else None

        def read(db: Connection) -> list[MessageRow]:
            indexed_before, live = before, []
            if current is not None and (active := runs.active(db, thread_id)):
                same = transcript.shared_length(messages.fingerprints(db, thread_id), current)
                indexed_before = min(before or same + 1, same + 1)
                if run_id in (None, active[0].run_id):
                    wanted = current[: before and before - 1]
                    live = transcript.rows_from(thread, active[0].run_id, wanted, skip=max(same, after or 0))
            window = {"before": indexed_before, "after": after}
            return messages.page(db, user.user_id, thread_id, run_id=run_id, limit=limit + 1, **window) + live

        rows = await self._database.read(read)
        shown = rows[-limit:] if after is None else rows[:limit]
        return MessagePage(shown, len(rows) > limit, await self._database.read(_feedback, user, shown))


def _feedback(db: Connection, user: User, rows: list[MessageRow]) -> dict[int, Feedback]:
    """Feedback goes with the message that it names, or else with its run's last reply."""
    seqs = {row.message_id: row.seq for row in rows}
    placed = {}
    for given in feedback.of_runs(db, user.user_id, {row.run_id for row in rows if row.run_id}):
        message_id = given.message_id or messages.last_reply_id(db, given.thread_id, given.run_id)
        if message_id in seqs:
            placed[seqs[message_id]] = given
    return placed
