"""Keeps the message index equal to a thread's `messages`, through runs, forks and rollbacks.

Tools' results are most of what an agent stores, and the checkpoints have them already. So for the lead agent,
whose graph is always there to read them, the row of a long result has no `content`.
"""

import weakref
import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from sqlalchemy import Connection

from sika.runtime import wire
from sika.runtime.threads import branches
from sika.runtime.threads.branches import Departure
from sika.storage import messages as index
from sika.storage import runs
from sika.storage.records import LEAD_GRAPH_ID, MAX_TITLE_CHARS, MessageRow, Thread, now

# A shorter result is not worth the reading of a whole state.
_LONG_RESULT_CHARS = 2000

# By the `id()` of a message, for as long as it lives.
_fingerprints: dict[int, int] = {}


def messages_in(values: Any) -> list[BaseMessage]:
    found = values.get("messages") if isinstance(values, dict) else None
    return (
        [message for message in found if isinstance(message, BaseMessage)] if isinstance(found, list) else []
    )


def ids_of(transcript: Sequence[BaseMessage]) -> list[str]:
    return [message.id or "" for message in transcript]


def title_in(values: Any) -> str | None:
    title = values.get("title") if isinstance(values, dict) else None
    return title[:MAX_TITLE_CHARS] if isinstance(title, str) else None


def page(
    db: Connection,
    thread: Thread,
    live: Sequence[BaseMessage] | None,
    *,
    run_id: str | None,
    before: int | None,
    after: int | None,
    limit: int,
) -> tuple[list[MessageRow], bool]:
    """Reads the messages that follow `after`, or else the latest, oldest first. Also says if there are more.

    A run's messages are indexed when it ends. Until then they come from `live`, which is the state's.
    """
    indexed_before, unindexed = before, []
    if live is not None and (active := runs.active(db, thread.thread_id)):
        same, _ = index.shared_length(db, thread.thread_id, [*map(_fingerprint, live)])
        indexed_before = min(before or same + 1, same + 1)
        if run_id in (None, active[0].run_id):
            wanted = live[: before and before - 1]
            unindexed = _rows_from(thread, active[0].run_id, wanted, skip=max(same, after or 0))
    window = {"before": indexed_before, "after": after}
    rows = (
        index.page(db, thread.owner_id, thread.thread_id, run_id=run_id, limit=limit + 1, **window)
        + unindexed
    )
    return rows[-limit:] if after is None else rows[:limit], len(rows) > limit


def _rows_from(
    thread: Thread, run_id: str | None, transcript: Sequence[BaseMessage], skip: int
) -> list[MessageRow]:
    return [
        MessageRow(
            thread_id=thread.thread_id,
            owner_id=thread.owner_id,
            seq=seq,
            run_id=run_id,
            fingerprint=_fingerprint(message),
            message_id=message.id or "",
            content=wire.plain(message),
            created_at=now(),
        )
        for seq, message in enumerate(transcript[skip:], start=skip + 1)
    ]


def reindex(
    db: Connection,
    thread: Thread,
    run_id: str | None,
    transcript: Sequence[BaseMessage],
    left: Departure | None,
) -> None:
    """Makes the index equal to `transcript`, rewriting it only from the first message that differs."""
    same, stored = index.shared_length(db, thread.thread_id, [*map(_fingerprint, transcript)])
    rows = _rows_from(thread, run_id, transcript, skip=same)
    if thread.graph_id == LEAD_GRAPH_ID:
        rows = [*map(_without_long_result, rows, transcript[same:])]
    if left and left.may_leave_a_branch(thread):
        known = {each["id"]: each for each in branches.leave(db, thread, left, ids_of(transcript))}
        rows = [
            replace(row, run_id=old["run_id"], created_at=datetime.fromisoformat(old["created_at"]))
            if (old := known.get(row.message_id))
            else row
            for row in rows
        ]
    if same < stored:
        rows = index.cut_after(db, thread.thread_id, same, rows)
    index.append(db, rows)


def _without_long_result(row: MessageRow, message: BaseMessage) -> MessageRow:
    if (
        not (isinstance(message, ToolMessage) and message.id)
        or len(str(message.content)) < _LONG_RESULT_CHARS
    ):
        return row
    return replace(row, content={key: value for key, value in row.content.items() if key != "content"})


def lacks_result(row: MessageRow) -> bool:
    return "content" not in row.content


def with_results(rows: Sequence[MessageRow], transcript: Sequence[BaseMessage]) -> list[MessageRow]:
    """Puts the long results back into the rows whose messages are in `transcript`."""
    by_id = {message.id: message for message in transcript}
    return [
        replace(row, content=wire.plain(by_id[row.message_id]))
        if lacks_result(row) and row.message_id in by_id
        else row
        for row in rows
    ]


def _fingerprint(message: BaseMessage) -> int:
    """Is worked out once for each object. A long thread's stay in memory from one run to the next."""
    if (known := _fingerprints.get(key := id(message))) is None:
        parts = message.id, message.content, message.additional_kwargs, message.__dict__.get("tool_calls")
        known = _fingerprints[key] = zlib.crc32(wire.encode(parts))
        weakref.finalize(message, _fingerprints.pop, key, None)
    return known
