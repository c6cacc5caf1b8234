"""Queries on links to chats. None finds a link whose thread has been deleted."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import Connection, select

from sika.errors import NotFoundError
from sika.storage.access import AccessFilter
from sika.storage.records import Share, SharedMessage, Visibility
from sika.storage.sql import all_as, first_as
from sika.storage.tables import branches, messages, runs, threads
from sika.storage.tables.shares import shares

_SHARES = (
    select(
        shares.c.share_id,
        shares.c.thread_id,
        threads.c.owner_id,
        shares.c.title,
        shares.c.is_public,
        shares.c.files,
        shares.c.created_at,
    )
    .join_from(shares, threads)
    .where(threads.c.visibility == Visibility.LISTED)
)


def add(db: Connection, share: Share, said: Sequence[SharedMessage]) -> None:
    row = asdict(share) | {"messages": [*map(asdict, said)]}
    db.execute(shares.insert(), {name: row[name] for name in shares.c.keys()})  # noqa: SIM118


def find(db: Connection, share_id: str) -> Share | None:
    return first_as(Share, db.execute(_SHARES.where(shares.c.share_id == share_id)))


def messages_of(db: Connection, share_id: str) -> list[SharedMessage]:
    if (stored := db.scalar(select(shares.c.messages).where(shares.c.share_id == share_id))) is None:
        raise NotFoundError("Share", share_id)
    return [SharedMessage(**message) for message in stored]


def matching(db: Connection, access: AccessFilter, thread_id: str | None = None) -> list[Share]:
    """Lists the links to the threads that the filter lets through, or to one of them, the newest first."""
    query = _SHARES.where(access.over(threads)).order_by(shares.c.created_at.desc())
    return all_as(Share, db.execute(query.where(shares.c.thread_id == thread_id) if thread_id else query))


def shared_thread_ids(db: Connection, owner_id: str) -> list[str]:
    """Lists those of a user's threads that have a link."""
    query = _SHARES.with_only_columns(shares.c.thread_id).where(threads.c.owner_id == owner_id)
    return list(db.scalars(query.distinct()))


def runs_of_other_branches(db: Connection, thread_id: str) -> list[tuple[datetime, datetime]]:
    """Gives the start and the end of each run whose messages are not in the branch that a thread shows."""
    left = db.scalars(select(branches.c.messages).where(branches.c.thread_id == thread_id))
    others = {message["run_id"] for outline in left for message in outline}
    others -= {*db.scalars(select(messages.c.run_id).where(messages.c.thread_id == thread_id))}
    query = select(runs.c.run_id, runs.c.started_at, runs.c.ended_at).where(runs.c.thread_id == thread_id)
    return [(start, end) for run_id, start, end in db.execute(query) if run_id in others and start and end]


def move(db: Connection, from_thread_id: str, to_thread_id: str) -> None:
    db.execute(shares.update().where(shares.c.thread_id == from_thread_id).values(thread_id=to_thread_id))


def delete(db: Connection, share_id: str) -> None:
    db.execute(shares.delete().where(shares.c.share_id == share_id))
