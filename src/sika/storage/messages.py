"""An index of each thread's transcript, so that a page of it is read without loading the rest."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, bindparam, func, literal, select

from sika.storage.records import Json, MessageRow, Thread
from sika.storage.sql import all_as, columns_of, select_as
from sika.storage.tables import messages

_OF_THREAD = messages.c.thread_id == bindparam("thread")
_FINGERPRINTS = select(messages.c.fingerprint).where(_OF_THREAD).order_by(messages.c.seq)
_PRIME = 2**31 - 1
_CHECKSUM = select(func.count(), func.sum(messages.c.fingerprint * messages.c.seq % _PRIME)).where(_OF_THREAD)
_CUT = (
    messages.delete()
    .where(_OF_THREAD, messages.c.seq > bindparam("keep"))
    .returning(messages.c.message_id, messages.c.run_id, messages.c.created_at)
)
_INSERT = messages.insert()


def shared_length(db: Connection, thread_id: str, fingerprints: Sequence[int]) -> tuple[int, int]:
    """Counts the rows at the start that have these fingerprints, and all of the thread's rows.

    Mostly a transcript has only grown. A checksum tells that, without a row being sent for each message.
    """
    count, checksum = db.execute(_CHECKSUM, {"thread": thread_id}).one()
    own = sum(each * seq % _PRIME for seq, each in enumerate(fingerprints[:count], start=1))
    if count <= len(fingerprints) and own == (checksum or 0):
        return count, count
    return common_prefix_length(db.scalars(_FINGERPRINTS, {"thread": thread_id}).all(), fingerprints), count


def common_prefix_length(first: Sequence[object], second: Sequence[object]) -> int:
    differences = (i for i, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


def outline(db: Connection, thread_id: str) -> list[Json]:
    """Lists the `id`, `run_id` and `created_at` of a thread's messages, in their order."""
    query = select(messages.c.message_id, messages.c.run_id, messages.c.created_at).where(_OF_THREAD)
    return [
        {"id": message_id, "run_id": run_id, "created_at": created_at.isoformat()}
        for message_id, run_id, created_at in db.execute(
            query.order_by(messages.c.seq), {"thread": thread_id}
        )
    ]


def last(db: Connection, thread: Thread) -> MessageRow | None:
    rows = page(db, thread.owner_id, thread.thread_id, run_id=None, before=None, after=None, limit=1)
    return rows[0] if rows else None


def whole(db: Connection, thread: Thread) -> list[MessageRow]:
    return page(db, thread.owner_id, thread.thread_id, run_id=None, before=None, after=0, limit=sys.maxsize)


def cut_after(db: Connection, thread_id: str, keep: int, tail: list[MessageRow]) -> list[MessageRow]:
    """Drop all but the first `keep` rows. Returns `tail`, where a dropped message keeps its run and time."""
    dropped = {row.message_id: row for row in db.execute(_CUT, {"thread": thread_id, "keep": keep})}
    return [
        replace(row, run_id=old.run_id, created_at=old.created_at)
        if (old := dropped.get(row.message_id))
        else row
        for row in tail
    ]


def append(db: Connection, rows: list[MessageRow]) -> None:
    if rows:
        db.execute(_INSERT, [columns_of(row) for row in rows])


def copy(db: Connection, source_id: str, target: Thread) -> None:
    """Copies a thread's index, without the ids of its runs."""
    kept = [column for column in messages.c if column.name not in ("thread_id", "owner_id", "run_id")]
    rows = select(literal(target.thread_id), literal(target.owner_id), *kept).where(
        messages.c.thread_id == source_id
    )
    db.execute(messages.insert().from_select([messages.c.thread_id, messages.c.owner_id, *kept], rows))


def last_reply_id(db: Connection, thread_id: str, run_id: str) -> str | None:
    query = select(messages.c.message_id, messages.c.content).where(
        messages.c.thread_id == thread_id, messages.c.run_id == run_id
    )
    with db.execute(query.order_by(messages.c.seq.desc())) as rows:
        return next((row.message_id for row in rows if row.content["type"] == "ai"), None)


def page(
    db: Connection,
    owner_id: str,
    thread_id: str,
    *,
    run_id: str | None,
    before: int | None,
    after: int | None,
    limit: int,
) -> list[MessageRow]:
    """Reads rows, oldest first: with `after` the first that match, and otherwise the last."""
    query = select_as(MessageRow, messages).where(
        messages.c.owner_id == owner_id, messages.c.thread_id == thread_id
    )
    if run_id is not None:
        query = query.where(messages.c.run_id == run_id)
    if before is not None:
        query = query.where(messages.c.seq < before)
    if after is not None:
        query = query.where(messages.c.seq > after).order_by(messages.c.seq)
    else:
        query = query.order_by(messages.c.seq.desc())
    return sorted(all_as(MessageRow, db.execute(query.limit(limit))), key=lambda row: row.seq)
